"""Output formats. A new one is a function and a line in `WRITERS`."""

import csv
import itertools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from featstore import StrPath, UsageError, replacing
from heads.outputs import as_text
from heads.prediction.predict import Prediction

CSV_COLUMNS = {"segment": ["file", "start_s", "end_s", "label", "score"], "recording": ["file", "label", "score"]}


def write_csv(predictions: Iterable[Prediction], per: str, stream: TextIO) -> None:
    table = csv.writer(stream, lineterminator="\n")
    table.writerow(CSV_COLUMNS[per])
    for prediction in predictions:
        times = [prediction.start_s.tolist(), prediction.end_s.tolist()] if per == "segment" else []
        scores = prediction.score.astype(float).round(4).tolist()
        table.writerows(zip(itertools.repeat(as_text(prediction.file)), *times, map(as_text, prediction.label), scores))


WRITERS = {"csv": write_csv}


def write_predictions(
    predictions: Iterable[Prediction], out: StrPath | None = None, *, per: str = "segment", format: str = "csv"
) -> None:
    """Write to the file `out`, which appears only once it is whole, or to standard output."""
    if format not in WRITERS:
        raise UsageError(f"there is no format '{format}'. Choose from {', '.join(WRITERS)}.")
    if out is not None and Path(out).exists():
        _check_is_ours(Path(out))
    remaining = iter(predictions)
    predictions = itertools.chain(list(itertools.islice(remaining, 1)), remaining)  # errors come before any output
    if out is None:
        return WRITERS[format](predictions, per, sys.stdout)
    with replacing(Path(out)) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        WRITERS[format](predictions, per, stream)


def _check_is_ours(path: Path) -> None:
    """Earlier predictions may be replaced; a label file or a recording, named by mistake, may not."""
    if path.is_file():
        with path.open("rb") as file:
            first_line = file.readline(200).decode("utf-8-sig", "replace").strip()
        if not first_line or first_line.split(",") in CSV_COLUMNS.values():
            return
    raise UsageError(f"'{path}' exists and does not hold predictions. Give --out a new file's name.")
