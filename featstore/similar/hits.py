"""From a score for each row to a list of distinct sounds."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featstore.audio.cut import TOUCH_S
from featstore.store.format import Recording
from featstore.store.read import Store
from featstore.text import csv_cell

CSV_HEADER = "file,start_s,end_s,score,rank"


@dataclass(frozen=True)
class Hit:
    """A segment that sounds like the query."""

    row: int
    file: str  # as the store names it
    start_s: float
    end_s: float
    score: float  # from -1 to 1
    path: Path  # where the audio should be now
    channel: int | None  # the store's
    recording: Recording


def csv_line(rank: int, hit: Hit) -> str:
    return f"{csv_cell(hit.file)},{hit.start_s},{hit.end_s},{hit.score:.4f},{rank}"


def hit_at(store: Store, row: int, score: float) -> Hit:
    segments = store.segments
    recording = store.recordings[segments.recording[row]]
    times_s = float(segments.start_s[row]), float(segments.end_s[row])
    return Hit(row, recording.path, *times_s, score, store.audio_path(recording), store.grid.channel, recording)


def overlapping(store: Store, row: int) -> slice:
    """The rows that share audio with this one, itself included."""
    segments = store.segments
    rows = store.recordings[segments.recording[row]].rows
    first = rows.start + int(segments.end_s[rows].searchsorted(segments.start_s[row] + TOUCH_S))
    stop = rows.start + int(segments.start_s[rows].searchsorted(segments.end_s[row] - TOUCH_S))
    return slice(min(first, row), max(stop, row + 1))


def pick(store: Store, rows: np.ndarray, scores: np.ndarray, top: int, per_recording: int | None) -> dict[int, float]:
    """Take `rows` from the best down, but none that overlaps a taken one or whose recording has had its share."""
    taken: dict[int, float] = {}
    counts, barred, batch = Counter[int](), np.zeros(len(store.segments.recording), bool), 32 * top
    while len(rows):
        # Only the best few are sorted. If they do not fill the list, what they bar is dropped before the next few.
        best = np.flatnonzero(scores >= np.partition(scores, last := max(0, len(rows) - batch))[last])
        best = best[np.lexsort((rows[best], -scores[best]))]
        for row, score in zip(rows[best].tolist(), scores[best].tolist(), strict=True):
            if barred[row]:
                continue
            taken[row] = score
            if len(taken) == top:
                return taken
            counts[recording := int(store.segments.recording[row])] += 1
            is_full = counts[recording] == per_recording
            barred[store.recordings[recording].rows if is_full else overlapping(store, row)] = True
        left = ~barred[rows]
        rows, scores, batch = rows[left], scores[left], 4 * batch
    return taken
