"""Whole commands on the CPU, each beside its plain baseline, as Markdown tables.

usage: python benchmarks/run.py [PART...] [--audio CLASS_FOLDERS] [--birdnet FILE.tflite]

Without --audio, an hour of synthetic songs is used. Every command first runs once on one file, so that downloads,
ONNX graphs and librosa's compiled functions are cached.
"""

import argparse
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy as np
from timing import ROOT, row, seeded_beats_file, table, timed, write_songs

import featstore
from featstore.audio.find import find_audio
from featstore.signature import cosines

BASELINES = shlex.quote(str(ROOT / "benchmarks" / "baselines"))


def extract_s(work: Path, audio: str, options: str, store: str = "features.zarr", repeats: int = 1) -> float:
    seconds = []
    for source in ["one", *[audio] * repeats]:
        shutil.rmtree(work / store, ignore_errors=True)
        seconds.append(timed(f"featstore extract {source} --store {store} --device cpu {options}", work).seconds)
    return float(np.median(seconds[1:]))


def baseline_s(work: Path, audio: str, line: str) -> float:
    return [timed(f"python {BASELINES}/{line.format(source)}", work).seconds for source in ("one", audio)][1]


def backbones(work: Path, arguments: argparse.Namespace) -> None:
    """Each backbone against the plain script that does its job."""
    usual = "plain_extract.py spectral {} plain.npy"
    cases = {
        "denoised": ("", usual),
        "spectral": ("", usual),
        "leaf": ("", "plain_extract.py leaf {} plain.npy"),
        "beats": ("--weights beats=seeded_beats.pt", "plain_extract.py beats {} plain.npy seeded_beats.pt"),
    }
    if model := arguments.birdnet and shlex.quote(str(arguments.birdnet.resolve())):
        cases["birdnet"] = (f"--weights birdnet={model}", f"birdnet.py {{}} plain.npy {model}")
    table("backbone", "precision", "seconds", "audio s/s", "baseline, seconds", "faster by")
    plain_s: dict[str, float] = {}
    for name, (options, baseline) in cases.items():
        seconds = extract_s(
            work, "audio", f"--backbone {name} --no-denoised {options}", repeats=3 if baseline == usual else 1
        )
        if baseline not in plain_s:
            plain_s[baseline] = baseline_s(work, "audio", baseline)
        facts = featstore.Store(work / "features.zarr").info()
        rate, gain = facts["duration_s"] / seconds, plain_s[baseline] / seconds
        row(
            name,
            facts["backbones"][name]["precision"],
            f"{seconds:.1f}",
            f"{rate:,.0f}",
            f"{plain_s[baseline]:.1f}",
            f"{gain:.1f}x",
        )


def fidelity(work: Path, _arguments: argparse.Namespace) -> None:
    """int8 against float32, on every segment."""
    options = "--backbone denoised,spectral,leaf,beats --weights beats=seeded_beats.pt"
    for precision in ("fp32", "int8"):
        extract_s(work, "audio", f"{options} --precision {precision}", f"{precision}.zarr")
    import heads

    stores = [featstore.Store(work / f"{precision}.zarr") for precision in ("fp32", "int8")]
    table("entry", "mean cosine", "lowest cosine", "segment accuracy, float32", "int8")
    for entry in stores[0].entries:
        agreement = cosines(*(store.features(entry) for store in stores))
        accuracies = ["seeded weights"] * 2
        if not entry.startswith("beats"):
            trainings = [
                [heads.train(s.path, features=entry, seed=seed, out=None) for seed in range(3)] for s in stores
            ]
            accuracies = [f"{100 * np.mean([t.metrics['segment']['accuracy'] for t in ts]):.1f}" for ts in trainings]
        row(entry, f"{agreement.mean():.4f}", f"{agreement.min():.4f}", *accuracies)


def inputs(work: Path, _arguments: argparse.Namespace) -> None:
    """The default backbone on other shapes of input."""
    cases = {
        "one 5 s clip": (1, 5, 48_000, "wav"),
        "2,000 clips of 1 s": (2000, 1, 22_050, "wav"),
        "an hour, WAV": (1, 3600, 48_000, "wav"),
        "an hour, FLAC": (1, 3600, 48_000, "flac"),
        "an hour, MP3": (1, 3600, 44_100, "mp3"),
        "20 minutes at 192 kHz": (1, 1200, 192_000, "wav"),
    }
    table("input", "seconds", "baseline, seconds", "faster by")
    for name, shape in cases.items():
        write_songs(work / "shaped", *shape)
        seconds, plain_s = (
            extract_s(work, "shaped", ""),
            baseline_s(work, "shaped", "plain_extract.py spectral {} plain.npy"),
        )
        row(name, f"{seconds:.1f}", f"{plain_s:.1f}", f"{plain_s / seconds:.1f}x")
        shutil.rmtree(work / "shaped")


def commands(work: Path, _arguments: argparse.Namespace) -> None:
    """The other commands, on a store with `denoised` and `beats`."""
    extract_s(work, "audio", "--backbone beats --weights beats=seeded_beats.pt")
    write_songs(work / "clip", 1, 5)
    table("command", "seconds")
    for line in [
        "featstore --help",
        "heads train --help",
        "featstore extract",
        "featstore info",
        "heads train --fusion sampling --n-per-class 50",
        "heads sweep --fusion fixed,shared,sampling --n-per-class 5,10,20,35,50 --seeds 3 --device cpu",
        "heads train --features denoised",
        "heads predict --store features.zarr",
        "heads predict clip --device cpu",
    ]:
        row(f"`{line}`", f"{timed(line, work).seconds:.2f}")


PARTS = {part.__name__: part for part in (backbones, fidelity, inputs, commands)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--audio", type=Path)
    parser.add_argument("--birdnet", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if arguments.audio:
            (work / "audio").symlink_to(arguments.audio.resolve())
        else:
            write_songs(work / "audio", 120, 30, 44_100, "mp3")
        (work / "one").mkdir()
        shutil.copy(find_audio([work / "audio"])[0], work / "one")
        seeded_beats_file(work)
        for name in arguments.parts or PARTS:
            PARTS[name](work, arguments)


if __name__ == "__main__":
    main()
