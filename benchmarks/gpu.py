"""Whole commands on a CUDA GPU, as Markdown tables. `make gpu` runs the GPU tests and then this.

usage: python benchmarks/gpu.py [PART...] [--audio REAL_RECORDINGS] [--resnet18 FILE] [--rehearse]

Timings use generated 48 kHz WAV files, read from the page cache, and seeded BEATs and ResNet50 weights: no accuracy
is reported. --rehearse runs the same steps, tiny, on a CPU: it checks this script, and its figures mean nothing.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import limits
import timm
import torch
from safetensors.torch import save_file
from timing import row, seeded_beats_file, table, timed, write_songs

import featstore
from featstore.audio import signals
from featstore.audio.windows import windows_of
from featstore.backbones import build_backbone
from featstore.backbones.beats import filter_bank
from featstore.backbones.weights import WeightFiles
from featstore.networks.stem import with_packed_stem
from featstore.signature import cosines


def weight_options(arguments: argparse.Namespace, *names: str) -> str:
    files = {"beats": "seeded_beats.pt", "resnet50": "resnet50.safetensors", "resnet18": arguments.resnet18}
    return " ".join(f"--weights {name}={files[name]}" for name in names if files[name])


def calls_per_s(call: Callable[[], torch.Tensor]) -> float:
    """Copying a result to the host waits for the device."""
    for repeats in (2, 5):  # the first round warms up
        start = time.perf_counter()
        with torch.inference_mode():
            for _ in range(repeats):
                call().flatten()[0].cpu()
    return repeats / (time.perf_counter() - start)


def literal_beats_rate(work: Path, arguments: argparse.Namespace) -> tuple[float, int]:
    """Audio seconds per second at the best batch size, in float32, with the samples already on the GPU."""
    import literal

    checkpoint = torch.load(work / "seeded_beats.pt", arguments.device, weights_only=True)
    resnet, rates = timm.create_model("resnet18").to(arguments.device).eval(), []

    def encode(waves: torch.Tensor) -> torch.Tensor:
        return literal.beats_features(checkpoint, resnet, filter_bank(waves))

    for batch in [1] if arguments.rehearse else [64, 256, 1024]:
        waves = torch.randn(batch, 48_000, device=arguments.device) / 10
        rates.append((3 * batch * calls_per_s(partial(encode, waves)), batch))
    torch.cuda.empty_cache()
    return max(rates)


def extraction(work: Path, arguments: argparse.Namespace) -> None:
    length_s, counts = (6, (20, 5)) if arguments.rehearse else (600, (3000, 1500))
    write_songs(work / "distinct", 10, length_s)
    distinct = sorted((work / "distinct").rglob("*.wav"))
    table("backbone", "hours", "seconds", "audio s/s", "start-up, seconds", "audio s/s after it")
    for name, files in zip(("denoised", "beats"), counts, strict=True):
        weights = weight_options(arguments, "resnet18", *["beats"] * (name == "beats"))
        seconds = []
        for count in (1, files):
            (folder := work / "links").mkdir()
            for index in range(count):
                os.link(distinct[index % len(distinct)], folder / f"{index}.wav")
            line = f"featstore extract links --store links/f.zarr --backbone {name} --no-denoised {weights}"
            seconds.append(timed(line, work).seconds)
            shutil.rmtree(folder)
        audio_s = length_s * files
        rates = audio_s / seconds[1], (audio_s - length_s) / (seconds[1] - seconds[0])
        row(
            name,
            f"{audio_s / 3600:.0f}",
            f"{seconds[1]:.1f}",
            f"{rates[0]:,.0f}",
            f"{seconds[0]:.1f}",
            f"{rates[1]:,.0f}",
        )
    print(f"\nThe cores can decode {len(distinct) * length_s / limits.decode_s(work / 'distinct'):,.0f} audio s/s.")
    literal_rate, batch = literal_beats_rate(work, arguments)
    print(f"Literal float32 BEATs: {literal_rate:,.0f} audio s/s at batch {batch}, the model alone.")


def compilers(work: Path, arguments: argparse.Namespace) -> None:
    """Whether torch.compile or its CUDA graphs would repay their start-up. The engine uses neither."""
    batch, files = 1 if arguments.rehearse else 256, {"beats": work / "seeded_beats.pt", "resnet18": arguments.resnet18}
    modes = {"eager": None, "compiled": "default", "compiled, CUDA graphs": "reduce-overhead"}
    table("network", "form", "first calls, seconds", "audio s/s")

    def run(network, inputs):
        module, one = with_packed_stem(network.build(), inputs.shape[1]), torch.tensor(inputs)
        outputs, many = module(one).detach().numpy(), one.repeat_interleave(batch, 0).to(arguments.device)
        module = with_packed_stem(network.build(), inputs.shape[1]).to(arguments.device)
        for form, mode in modes.items():
            call = partial(torch.compile(module, mode=mode, disable=arguments.rehearse) if mode else module, many)
            with torch.autocast(arguments.device, torch.float16, enabled=not arguments.rehearse):
                first_s = limits.seconds_of(partial(calls_per_s, call))
                row(network.recipe["model"], form, f"{first_s:.1f}", f"{3 * batch * calls_per_s(call):,.0f}")
        return outputs

    for name in ("denoised", "beats"):
        backbone = build_backbone(name, 3.0, WeightFiles({key: file for key, file in files.items() if file}))
        backbone.encode(windows_of(signals.probe(3.0), 3.0, backbone.views)[:1], run)


def fidelity(work: Path, arguments: argparse.Namespace) -> None:
    audio = arguments.audio or write_songs(work / "few", 10, 3 if arguments.rehearse else 30) or work / "few"
    options = f"{audio} --backbone denoised,spectral,leaf,beats {weight_options(arguments, 'beats', 'resnet18')}"
    timed(f"featstore extract {options} --store gpu.zarr", work)
    timed(f"featstore extract {options} --store cpu.zarr --device cpu --precision fp32", work)
    gpu, cpu = (featstore.Store(work / f"{name}.zarr") for name in ("gpu", "cpu"))
    table("entry", "precision", "segments", "lowest cosine to CPU float32")
    for entry in gpu.entries:
        agreement = cosines(gpu.features(entry), cpu.features(entry))
        row(entry, gpu.signature(entry).precision, len(agreement), f"{agreement.min():.5f}")


def training(work: Path, arguments: argparse.Namespace) -> None:
    """On 1,500 segments in 5 classes, so that each class has the paper's 200 to train on."""
    files, length_s, epochs, seeds = (15, 3, 1, 1) if arguments.rehearse else (300, 15, 10, 5)
    write_songs(work / "songs", files, length_s)
    names = (
        "mel@resnet50,mel,stft,mfcc,spectral,leaf,beats,dualstack,mel-high,mel-low,mel-high@resnet50,mel-low@resnet50"
    )
    weights = weight_options(arguments, "resnet18", "resnet50", "beats")
    lines = [
        f"featstore extract songs --backbone {names} --images {weights}",
        f"heads sweep --preset sslnet --seeds {seeds}",
        *(
            f"heads finetune --features {features} --epochs {epochs} --out head{index}"
            for index, features in enumerate(["dualstack", "mel-high,mel-low", "mel-high@resnet50", "mel-low@resnet50"])
        ),
    ]
    table("command", "seconds")
    for line in lines:
        row(f"`{line.split(' --weights')[0].split(' --out')[0]}`", f"{timed(line, work).seconds:.1f}")


PARTS = {part.__name__: part for part in (extraction, fidelity, training, compilers)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--audio", type=os.path.abspath, help="real recordings for the comparison with the CPU")
    parser.add_argument("--resnet18", type=os.path.abspath, help="its weights, on a machine with no network")
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    if not (arguments.rehearse or torch.cuda.is_available()):
        raise SystemExit("There is no CUDA GPU here.")
    arguments.device = "cpu" if arguments.rehearse else "cuda"
    name = "A rehearsal" if arguments.rehearse else torch.cuda.get_device_name()
    print(f"{name}, {limits.usable_cpus()} cores, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        seeded_beats_file(work := Path(folder))
        torch.manual_seed(0)
        save_file(timm.create_model("resnet50").state_dict(), work / "resnet50.safetensors")
        for name in arguments.parts or PARTS:
            PARTS[name](work, arguments)


if __name__ == "__main__":
    main()
