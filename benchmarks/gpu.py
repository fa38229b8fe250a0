"""Whole commands on a CUDA GPU, as Markdown tables. `make gpu` runs the GPU tests and then this.

usage: python benchmarks/gpu.py [PART...] [--audio REAL_RECORDINGS] [--resnet18 FILE]

Timings use generated 48 kHz WAV files, read from the page cache, and seeded BEATs and ResNet50 weights: no accuracy
is reported.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file
from timing import row, seeded_beats_file, table, timed, write_songs

import featstore
from featstore.backbones.beats import filter_bank
from featstore.signature import cosines


def weight_options(arguments: argparse.Namespace, *names: str) -> str:
    files = {"beats": "seeded_beats.pt", "resnet50": "resnet50.safetensors", "resnet18": arguments.resnet18}
    return " ".join(f"--weights {name}={files[name]}" for name in names if files[name])


def literal_beats_rate(work: Path) -> tuple[float, int]:
    """Audio seconds per second at the best batch size, in float32, with the samples already on the GPU."""
    import literal

    checkpoint = torch.load(work / "seeded_beats.pt", "cuda", weights_only=True)
    resnet, rates = timm.create_model("resnet18").cuda().eval(), []
    for batch in (64, 256, 1024):
        waves = torch.randn(batch, 48_000, device="cuda") / 10
        for repeats in (1, 4):  # the first warms up
            start = time.perf_counter()
            with torch.inference_mode():
                for _ in range(repeats):
                    literal.beats_features(checkpoint, resnet, filter_bank(waves)).cpu()
        rates.append((3 * batch * repeats / (time.perf_counter() - start), batch))
    torch.cuda.empty_cache()
    return max(rates)


def extraction(work: Path, arguments: argparse.Namespace) -> None:
    write_songs(work / "distinct", 10, 600)
    distinct = sorted((work / "distinct").rglob("*.wav"))
    table("backbone", "hours", "seconds", "audio s/s", "start-up, seconds", "audio s/s after it")
    for name, files in (("denoised", 3000), ("beats", 1500)):
        weights = weight_options(arguments, "resnet18", *["beats"] * (name == "beats"))
        seconds = []
        for count in (1, files):
            (folder := work / "links").mkdir()
            for index in range(count):
                os.link(distinct[index % len(distinct)], folder / f"{index}.wav")
            line = f"featstore extract links --store links/f.zarr --backbone {name} --no-denoised {weights}"
            seconds.append(timed(line, work).seconds)
            shutil.rmtree(folder)
        rates = 600 * files / seconds[1], 600 * (files - 1) / (seconds[1] - seconds[0])
        row(name, files // 6, f"{seconds[1]:.1f}", f"{rates[0]:,.0f}", f"{seconds[0]:.1f}", f"{rates[1]:,.0f}")
    print("\nLiteral float32 BEATs: {:,.0f} audio s/s at batch {}, the model alone.".format(*literal_beats_rate(work)))


def fidelity(work: Path, arguments: argparse.Namespace) -> None:
    audio = arguments.audio or write_songs(work / "few", 10, 30) or work / "few"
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
    write_songs(work / "songs", 300, 15)
    names = (
        "mel@resnet50,mel,stft,mfcc,spectral,leaf,beats,dualstack,mel-high,mel-low,mel-high@resnet50,mel-low@resnet50"
    )
    weights = weight_options(arguments, "resnet18", "resnet50", "beats")
    lines = [
        f"featstore extract songs --backbone {names} --images {weights}",
        "heads sweep --preset sslnet",
        *(
            f"heads finetune --features {features} --epochs 10 --out head{index}"
            for index, features in enumerate(["dualstack", "mel-high,mel-low", "mel-high@resnet50", "mel-low@resnet50"])
        ),
    ]
    table("command", "seconds")
    for line in lines:
        row(f"`{line.split(' --weights')[0].split(' --out')[0]}`", f"{timed(line, work).seconds:.1f}")


PARTS = {part.__name__: part for part in (extraction, fidelity, training)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--audio", type=os.path.abspath, help="real recordings for the comparison with the CPU")
    parser.add_argument("--resnet18", type=os.path.abspath, help="its weights, on a machine with no network")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("There is no CUDA GPU here.")
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        seeded_beats_file(work := Path(folder))
        torch.manual_seed(0)
        save_file(timm.create_model("resnet50").state_dict(), work / "resnet50.safetensors")
        for name in arguments.parts or PARTS:
            PARTS[name](work, arguments)


if __name__ == "__main__":
    main()
