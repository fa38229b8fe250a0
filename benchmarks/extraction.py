"""`featstore extract`: each backbone, other shapes of input, several backbones at once, and what int8 costs."""

import argparse
import shlex
import shutil
from pathlib import Path

import limits
import numpy as np
from cases import Case, baseline_line, compare, header, typical_s
from timing import row, table, timed, write_songs

from featstore import Store
from featstore.signature import cosines

FIVE = ["denoised", "spectral", "leaf", "mel-high", "mel-low"]


def extracting(
    work: Path, title: str, audio: str, names: list[str], baseline: str | None, weights: str = "", hop_s: float = 3
) -> Case:
    """`baseline` has {} for the audio. Both sides first run on one file, which fills their caches."""
    options = f"--backbone {','.join(names)} --no-denoised --hop {hop_s} --device cpu"
    options += f" --weights {shlex.quote(f'{names[0]}={weights}')}" * bool(weights)
    files = {names[0]: weights} if weights else {}
    settings = f"backbones={names}, with_default=False, hop_s={hop_s}, device='cpu', weights={files}"

    def reset() -> None:
        shutil.rmtree(work / "features.zarr", ignore_errors=True)

    reset()
    timed(f"featstore extract one {options}", work)
    if baseline:
        timed(baseline_line(baseline.format("one")), work)
    return Case(
        title,
        f"featstore extract {audio} {options}",
        f"featstore.extract({audio!r}, {settings})",
        baseline and baseline.format(audio),
        lambda: limits.extraction(work / audio, Store(work / "features.zarr")),
        reset,
    )


def backbones(work: Path, arguments: argparse.Namespace) -> None:
    """Each backbone against the plain script that does its job."""
    cases = {
        "denoised": ("plain_extract.py spectral {}", ""),
        "spectral": ("plain_extract.py spectral {}", ""),
        "leaf": ("plain_extract.py leaf {}", ""),
        "beats": ("plain_extract.py beats {} --beats seeded_beats.pt", "seeded_beats.pt"),
    }
    if arguments.birdnet:
        cases["birdnet"] = (f"birdnet.py {{}} plain.npy {shlex.quote(arguments.birdnet)}", arguments.birdnet)
    header("backbone")
    for name, (baseline, weights) in cases.items():
        compare(extracting(work, f"`{name}`", "audio", [name], baseline, weights), work)


def inputs(work: Path, _arguments: argparse.Namespace) -> None:
    """The default backbone on other shapes of input."""
    cases = {
        "one 5 s clip": (3, 1, 5, 48_000, "wav"),
        "2,000 clips of 1 s": (3, 2000, 1, 22_050, "wav"),
        "an hour, WAV": (3, 1, 3600, 48_000, "wav"),
        "an hour, FLAC": (3, 1, 3600, 48_000, "flac"),
        "an hour, MP3": (3, 1, 3600, 44_100, "mp3"),
        "an hour at 192 kHz, WAV": (3, 1, 3600, 192_000, "wav"),
        "20 minutes, WAV, `--hop 1`": (1, 1, 1200, 48_000, "wav"),
    }
    header("input")
    for index, (title, (hop_s, *shape)) in enumerate(cases.items()):
        write_songs(folder := work / f"input{index}", *shape)
        baseline = f"plain_extract.py spectral {{}} --hop {hop_s}"
        compare(extracting(work, title, folder.name, ["denoised"], baseline, hop_s=hop_s), work)
        shutil.rmtree(folder)


def together(work: Path, _arguments: argparse.Namespace) -> None:
    """Five backbones in one pass, against their own work and one decode."""
    header("backbones")
    alone_s = sum(compare(extracting(work, f"`{name}`", "audio", [name], None), work) for name in FIVE)
    together_s = compare(extracting(work, "all five", "audio", FIVE, None), work)
    start_s, decode_s = typical_s(lambda: timed("featstore info", work).seconds), limits.decode_s(work / "audio")
    budget_s = alone_s - (len(FIVE) - 1) * (start_s + decode_s)
    print(
        f"\nOne pass takes {together_s:.1f} s. Five passes take {alone_s:.1f} s, which is {budget_s:.1f} s without "
        f"four of their decodes ({decode_s:.2f} s each) and start-ups ({start_s:.2f} s each)."
    )


def fidelity(work: Path, _arguments: argparse.Namespace) -> None:
    """int8 against float32, on every segment."""
    import heads

    options = "--backbone denoised,spectral,leaf,beats --weights beats=seeded_beats.pt --device cpu"
    for precision in ("fp32", "int8"):
        timed(f"featstore extract audio {options} --precision {precision} --store {precision}.zarr", work)
    stores = [Store(work / f"{precision}.zarr") for precision in ("fp32", "int8")]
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
