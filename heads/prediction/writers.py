"""Where predictions go, and in which format. A new format is two functions and a line in `FORMATS`."""

import itertools
import logging
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from featstore import StrPath, UsageError, replacing
from heads.prediction import tables, tracks
from heads.prediction.rows import Prediction

log = logging.getLogger("heads")


class Format(NamedTuple):
    write: Callable[[Iterable[Prediction], str, BinaryIO], None]
    is_ours: Callable[[Path], bool]
    ending: str  # of a recording's own file in a folder
    named_by: tuple[str, ...]  # the endings of `out` that mean this format


FORMATS = {
    "csv": Format(tables.write_csv, tables.is_our_csv, ".detections.csv", (".csv",)),
    "parquet": Format(tables.write_parquet, tables.is_our_parquet, ".detections.parquet", (".parquet", ".pq")),
    "raven": Format(
        tracks.write_raven, tracks.is_our_raven, ".detections.selections.txt", ("selections.txt", "raven.txt")
    ),
    "audacity": Format(tracks.write_audacity, tracks.is_our_audacity, ".detections.txt", ("audacity.txt",)),
}


def write_predictions(
    predictions: Iterable[Prediction], out: StrPath | None = None, *, per: str = "segment", format: str | None = None
) -> None:
    """Write to `out`, or to standard output. A file appears only once it is whole, and replaces only our own.

    Args:
        out: A file for all recordings; or a folder, which exists or ends in a slash, for a file for each.
        format: "csv", "parquet", "raven" or "audacity". By default what the ending of `out` says, else CSV.
    """
    format = format or _format_of("" if out is None else os.fspath(out))
    if format not in FORMATS:
        raise UsageError(f"there is no format '{format}'. Choose from {', '.join(FORMATS)}.")
    if out is None:
        if format == "parquet" and sys.stdout.isatty():
            raise UsageError("Parquet is not text. Give --out FILE.parquet.")
        return FORMATS[format].write(_begun(predictions, format), per, sys.stdout.buffer)
    if Path(out).is_dir() or os.fspath(out).endswith(("/", os.sep)):
        return _write_each(predictions, Path(out), per, format)
    _check_is_ours(Path(out))
    _write_file(_begun(predictions, format), Path(out), per, format)


def _format_of(out: str) -> str:
    named = next((name for name, format in FORMATS.items() if out.lower().endswith(format.named_by)), None)
    if named is None and out.lower().endswith(".txt"):
        raise UsageError(f"'{out}' could be for Raven or for Audacity. Give --format raven, audacity or csv.")
    return named or "csv"


def _begun(predictions: Iterable[Prediction], format: str) -> Iterable[Prediction]:
    """The same predictions, once the first has been made, so that errors come before any output."""
    remaining = iter(predictions)
    first = list(itertools.islice(remaining, 2 if format == "audacity" else 1))
    if len(first) > 1:
        raise UsageError(
            "an Audacity track holds one recording, and there are several. Give --out FOLDER/ for one each."
        )
    return first if format == "audacity" else itertools.chain(first, remaining)


def _write_file(predictions: Iterable[Prediction], path: Path, per: str, format: str) -> None:
    if format == "audacity" and any(_would_pass_for_truth(found, path) for found in predictions):
        log.warning("Nothing detected, so '%s' is not written: an empty track would read as a reviewed file.", path)
        return path.unlink(missing_ok=True)
    with replacing(path) as scratch, scratch.open("wb") as stream:
        FORMATS[format].write(predictions, per, stream)


def _would_pass_for_truth(found: Prediction, track: Path) -> bool:
    """An empty track has no scores to mark it as a detector's, and is paired with a recording by its name."""
    return not found.series() and track.name.casefold().startswith(Path(found.file).stem.casefold())


def _write_each(predictions: Iterable[Prediction], folder: Path, per: str, format: str) -> None:
    """The folder mirrors the recordings' paths, since recorders at different sites give their files the same names."""
    if folder.is_file():
        raise UsageError(f"'{folder}' is a file. Give --out a folder, or drop the slash.")
    taken: set[str] = set()
    for found in predictions:
        file = Path(found.file)
        inside = folder / file.relative_to(file.anchor)
        path = inside.with_name(file.stem + FORMATS[format].ending)
        if str(path).casefold() in taken:  # dawn.wav beside dawn.flac
            path = inside.with_name(file.name + FORMATS[format].ending)
        taken.add(str(path).casefold())
        _check_is_ours(path)
        _write_file([found], path, per, format)


def _check_is_ours(path: Path) -> None:
    """Earlier predictions may be replaced; a label file or a recording, named by mistake, may not."""
    if not path.exists():
        return
    if not (path.is_file() and (path.stat().st_size == 0 or any(form.is_ours(path) for form in FORMATS.values()))):
        raise UsageError(f"'{path}' exists and does not hold predictions. Give --out a new file's name.")
