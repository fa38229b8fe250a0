"""Timing whole commands, and making audio to time them on."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT), str(ROOT / "examples"), str(ROOT / "tests"), str(ROOT / "benchmarks" / "baselines")]

from synthetic_songs import SINGERS, sing  # noqa: E402


class Cost(NamedTuple):
    seconds: float
    peak_mb: float  # never less than this process's own, which the child starts from


def timed(line: str, folder: Path) -> Cost:
    """Run `featstore ...`, `heads ...` or `python ...` from a cold process."""
    program, *arguments = shlex.split(line)
    entry = [] if program == "python" else ["-c", f"import cli; cli.{program}()"]
    paths = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *entry, *arguments],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": paths},
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        if status:
            output.seek(0)
            raise SystemExit(f"{output.read().decode()[-3000:]}\nfailed: {line}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def write_songs(folder: Path, files: int, duration_s: float, rate_hz: int = 48_000, suffix: str = "wav") -> None:
    """Class folders of synthetic songs. A long file repeats its first minute."""
    for index in range(files):
        singer = list(SINGERS)[index % len(SINGERS)]
        (folder / singer).mkdir(parents=True, exist_ok=True)
        minute = sing(singer, min(duration_s, 60), index, rate_hz)
        with soundfile.SoundFile(folder / singer / f"{index}.{suffix}", "w", rate_hz, 1) as file:
            for _ in range(int(np.ceil(duration_s / 60))):
                file.write(minute)


def seeded_beats_file(folder: Path) -> Path:
    """A full-size checkpoint with seeded weights, which costs the same time as a real one."""
    import seeded_beats
    import torch

    torch.save(seeded_beats.checkpoint(), path := folder / "seeded_beats.pt")
    return path


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
