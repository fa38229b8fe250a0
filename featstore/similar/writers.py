"""Hits as a table, a Raven table or a folder of clips. Each has a score column, which marks it as no one's labels."""

import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from featstore import raven
from featstore.errors import UsageError
from featstore.files import StrPath, replacing
from featstore.similar.clips import write_clips
from featstore.similar.hits import CSV_HEADER, Hit, csv_line
from featstore.text import first_line

RAVEN_HEADER = "\t".join([*raven.BOX_COLUMNS, "Score", *raven.FILE_COLUMNS])


def _csv_lines(hits: Sequence[Hit]) -> Iterator[str]:
    yield CSV_HEADER
    yield from itertools.starmap(csv_line, enumerate(hits, 1))


def _raven_lines(hits: Sequence[Hit]) -> Iterator[str]:
    """A selection's number is its rank. The files that have hits lie end to end, in the order of their paths."""
    yield RAVEN_HEADER
    durations_s = dict(sorted({hit.path: hit.recording.duration_s for hit in hits}.items()))
    begins_s = dict(zip(durations_s, itertools.accumulate(durations_s.values(), initial=0.0), strict=False))
    for rank, hit in enumerate(hits, 1):
        times_s = (begins_s[hit.path] + hit.start_s, begins_s[hit.path] + hit.end_s)
        box = raven.box_cells(rank, hit.channel, *times_s, hit.recording.sample_rate_hz)
        yield "\t".join([*box, f"{hit.score:.4f}", *raven.file_cells(str(hit.path), hit.start_s)])


TABLES = {"csv": _csv_lines, "raven": _raven_lines}


def write_hits(hits: Sequence[Hit], out: StrPath | None = None, *, format: str | None = None) -> None:
    """Write to `out`, or to standard output. A file appears only once it is whole, and replaces only a search's.

    Args:
        format: "csv", "raven" or "clips". By default clips for a folder, which exists or ends in a slash;
            Raven for a name that ends in .txt; else CSV.
    """
    is_folder = out is not None and (Path(out).is_dir() or os.fspath(out).endswith(("/", os.sep)))
    format = format or ("clips" if is_folder else "raven" if str(out).lower().endswith(".txt") else "csv")
    if format not in (*TABLES, "clips"):
        raise UsageError(f"there is no format '{format}'. Choose from {', '.join(TABLES)}, clips.")
    if format == "clips":
        if out is None:
            raise UsageError("clips need a folder. Give --out FOLDER/.")
        write_clips(hits, Path(out))
    elif is_folder:
        raise UsageError(f"'{out}' is a folder, and a {format} table is one file. Give --out a file's name.")
    else:
        _write_table("".join(f"{line}\n" for line in TABLES[format](hits)), out)


def _write_table(text: str, out: StrPath | None) -> None:
    if out is None:
        sys.stdout.write(text)
    elif (path := Path(out)).exists() and not _is_replaceable(path):
        raise UsageError(f"'{out}' exists and does not hold a search's hits. Give --out a new file's name.")
    else:
        with replacing(path) as scratch:
            scratch.write_bytes(text.encode())


def _is_replaceable(path: Path) -> bool:
    """Not once somebody has added a column of their own."""
    return path.is_file() and (path.stat().st_size == 0 or first_line(path) in (CSV_HEADER, RAVEN_HEADER))
