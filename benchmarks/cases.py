"""A row of the speed tables: a command, its Python call, a plain script for the same job, and the machine's limit."""

import shlex
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import limits
import numpy as np
from timing import ROOT, row, table, timed

SHORT_S, SHORT_REPEATS = 7.0, 3


class Case(NamedTuple):
    title: str
    line: str
    call: str | None
    baseline: str | None  # a script in baselines/, with its arguments
    limit: Callable[[], limits.Limit] = dict  # asked for once the job is done
    reset: Callable[[], object] = lambda: None


def header(first: str) -> None:
    table(first, "command, s", "Python call, s", "baseline, s", "faster by", "limit, s", "set by")


def typical_s(measure: Callable[[], float]) -> float:
    """One run, or the median of a few if it is short."""
    seconds = [measure()]
    while seconds[0] < SHORT_S and len(seconds) < SHORT_REPEATS:
        seconds.append(measure())
    return float(np.median(seconds))


def call_s(call: str, work: Path) -> float:
    """In a new process, once both packages are imported."""
    lines = ["import time, featstore, heads", "start = time.perf_counter()", call]
    script = "\n".join([*lines, "print(time.perf_counter() - start, file=open('seconds', 'w'), flush=True)"])
    timed(f"python -c {shlex.quote(script)}", work)
    return float((work / "seconds").read_text())


def baseline_line(baseline: str) -> str:
    return f"python {shlex.quote(str(ROOT / 'benchmarks' / 'baselines'))}/{baseline}"


@cache
def baseline_s(baseline: str, work: Path) -> float:
    return typical_s(lambda: timed(baseline_line(baseline), work).seconds)


def compare(case: Case, work: Path) -> float:
    """Print the case's row, and give the command's seconds."""

    def afresh(measure: Callable[[], float]) -> float:
        case.reset()
        return measure()

    in_python = _shown(typical_s(lambda: afresh(lambda: call_s(case.call, work)))) if case.call else ""
    command_s = typical_s(lambda: afresh(lambda: timed(case.line, work).seconds))
    limit, plain_s = {"start-up": limits.start_s()} | case.limit(), case.baseline and baseline_s(case.baseline, work)
    against = [_shown(plain_s), f"{plain_s / command_s:.1f}x"] if plain_s else ["", ""]
    largest = max(limit, key=limit.__getitem__)
    row(case.title, _shown(command_s), in_python, *against, _shown(sum(limit.values())), largest)
    return command_s


def _shown(seconds: float) -> str:
    return f"{seconds:.2f}" if seconds < 10 else f"{seconds:.1f}"
