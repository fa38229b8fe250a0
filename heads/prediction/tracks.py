"""Raven selection tables and Audacity label tracks. Their scores tell `heads.labels` that they are not truth."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from featstore import first_line, raven, tab_cell
from heads.prediction.rows import Prediction
from heads.prediction.tables import EXTRA_COLUMNS, extras

# Raven's seven come first. The rest are named as in BirdNET's tables, for the tools that read those.
RAVEN_COLUMNS = [*raven.BOX_COLUMNS, "Common Name", "Confidence", *raven.FILE_COLUMNS]
RAVEN_EXTRAS = {name: name.replace("_", " ").title() for name in EXTRA_COLUMNS}
AUDACITY_LINE = re.compile(rb"\d+\.\d{6}\t\d+\.\d{6}\t[^\t]*\t[01]\.\d{4}\r?\n")


def _write(lines: Iterable[Sequence[str]], stream: BinaryIO) -> None:
    stream.write("".join("\t".join(cells) + "\n" for cells in lines).encode())


def _hits(found: Prediction) -> Iterable[tuple[float, float, str, float]]:
    return zip(found.start_s.tolist(), found.end_s.tolist(), found.label, found.score.tolist(), strict=True)


def write_raven(predictions: Iterable[Prediction], _per: str, stream: BinaryIO) -> None:
    """Raven lays files end to end, so Begin Time counts from the first file, through those with no detections."""
    selections, elapsed_s, names = 0, 0.0, None
    for found in map(Prediction.detections, predictions):
        further, lines = extras(found), []
        if names is None:
            names = list(further)
            lines.append(RAVEN_COLUMNS + [RAVEN_EXTRAS[name] for name in names])
        origin = found.origin
        for row, (start_s, end_s, label, score) in enumerate(_hits(found)):
            times_s = (elapsed_s + start_s, elapsed_s + end_s)
            box = raven.box_cells(selections + row + 1, origin.channel, *times_s, origin.sample_rate_hz)
            rest = [tab_cell(further[name][row]) if name in further else "" for name in names]
            lines.append([*box, tab_cell(label), f"{score:.4f}", *raven.file_cells(origin.path, start_s), *rest])
        _write(lines, stream)
        selections, elapsed_s = selections + len(found.label), elapsed_s + found.duration_s
    if names is None:
        _write([RAVEN_COLUMNS], stream)


def is_our_raven(path: Path) -> bool:
    """Not once somebody has added a column of their own."""
    return [name for name in first_line(path).split("\t") if name not in RAVEN_EXTRAS.values()] == RAVEN_COLUMNS


def write_audacity(predictions: Iterable[Prediction], _per: str, stream: BinaryIO) -> None:
    """A track has no columns to spare, so with several heads the label names its head."""
    for found in map(Prediction.detections, predictions):
        heads = [f" ({head})" for head in found.head or []] or [""] * len(found.label)
        hits = zip(_hits(found), heads, strict=True)
        _write(
            ([f"{a:.6f}", f"{b:.6f}", tab_cell(label + by), f"{score:.4f}"] for (a, b, label, score), by in hits),
            stream,
        )


def is_our_audacity(path: Path) -> bool:
    """Audacity's own export has no scores, and BirdNET's has shorter times."""
    with path.open("rb") as file:
        return all(map(AUDACITY_LINE.fullmatch, iter(lambda: file.readline(2000), b"")))
