"""Every valid segment of a store, reduced to a few hundred bytes so that all can be scored after each answer."""

from collections.abc import Iterator

import numpy as np

from featstore import TOUCH_S, Store, UsageError, scan
from featstore.arrays import flat
from heads.models.fusions import join
from heads.models.model import prepare_branches
from heads.training.scaling import blocks, fit_scaling

WIDTH, LEAST_WIDTH = 384, 64  # bytes a segment
MOST_BYTES = 512 << 20  # a larger store gets narrower rows, not fewer
SAMPLE_ROWS, SAMPLE_RUNS = 4096, 128


class Pool:
    """Standardised rows of about unit length. Other modules name them by their index here, not by their store row."""

    def __init__(self, store: Store, entries: list[str], random: np.random.Generator) -> None:
        valid = store.valid(*entries)
        self.row = np.flatnonzero(valid)
        if not len(self.row):
            raise UsageError(f"'{store.name}' has no {' and '.join(entries)} features. Run `featstore extract`.")
        segments = store.segments
        self.recording = segments.recording[valid]
        # Identical files are one audio.
        self.audio = np.unique([r.content_hash for r in store.recordings], return_inverse=True)[1][self.recording]
        self.liveliness = _liveliness(segments.activity[valid], self.recording)
        # All audio on one time line, on which copies of a file coincide.
        offset_s = self.audio * (float(segments.end_s.max()) + 1)
        start_s, end_s = segments.start_s[valid] + offset_s, segments.end_s[valid] + offset_s
        self._by_time = np.argsort(start_s, kind="stable")
        self._first_overlap = np.searchsorted(end_s[self._by_time], start_s + TOUCH_S)
        self._stop_overlap = np.searchsorted(start_s[self._by_time], end_s - TOUCH_S)

        paths = [f"{entry}/features" for entry in entries]
        sample = [flat(values) for values in store.block(paths, _sample(self.row, random)).values()]
        scaling = fit_scaling(sample, np.zeros(len(sample[0]), int), np.full(len(paths), len(paths) ** -0.5))
        width = int(np.clip(MOST_BYTES // len(self.row), LEAST_WIDTH, WIDTH))
        projection = _fit_projection(join(prepare_branches(scaling, sample)), width, random)

        def reduce(block: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            x = join(prepare_branches(scaling, list(block.values()))) @ projection
            step = np.abs(x).max(axis=1, keepdims=True) / 127 + 1e-12
            return np.rint(x / step).astype(np.int8), step

        self._codes = np.empty((len(self), projection.shape[1]), np.int8)
        self._step = np.empty((len(self), 1), np.float32)
        for rows, (codes, step) in scan(store, paths, valid, reduce):
            place = slice(*np.searchsorted(self.row, [rows.start, rows.stop]))
            self._codes[place], self._step[place] = codes, step

    def __len__(self) -> int:
        return len(self.row)

    def find(self, rows: list[int]) -> np.ndarray:
        """The index of each store row, or -1 for one that is not valid."""
        index = np.searchsorted(self.row, rows).clip(max=len(self) - 1)
        return np.where(self.row[index] == rows, index, -1)

    def overlapping(self, which: np.ndarray) -> np.ndarray:
        """The segments that share audio with any of `which`, themselves included. Some may come twice."""
        spans = zip(self._first_overlap[which], self._stop_overlap[which], strict=True)
        return np.concatenate([which, *(self._by_time[first:stop] for first, stop in spans)])

    def vectors(self, which: np.ndarray) -> np.ndarray:
        return self._codes[which] * self._step[which]

    def times(self, matrix: np.ndarray) -> Iterator[np.ndarray]:
        """All vectors times `matrix`, a block at a time."""
        return (self._codes[rows].astype(np.float32) @ matrix * self._step[rows] for rows in blocks(len(self)))


def _liveliness(activity_db: np.ndarray, recording: np.ndarray) -> np.ndarray:
    """From 0 to 1: a segment's rank by activity in the store, times that in its recording."""

    def rank_within(part: np.ndarray) -> np.ndarray:
        order, sizes, place = np.lexsort((activity_db, part)), np.bincount(part), np.empty(len(part))
        place[order] = np.arange(len(part)) - np.searchsorted(part[order], part[order])
        return (place + 0.5) / sizes[part]

    return (rank_within(np.zeros_like(recording)) * rank_within(recording)).astype(np.float32)


def _sample(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Short runs from all over the store, as scattered rows would have every chunk read twice."""
    runs = np.array_split(rows, max(len(rows) * SAMPLE_RUNS // SAMPLE_ROWS, 1))
    return np.concatenate([runs[index] for index in np.sort(random.permutation(len(runs))[:SAMPLE_RUNS])])


def _fit_projection(x: np.ndarray, width: int, random: np.random.Generator) -> np.ndarray:
    """The main directions of `x`, and a random sketch of all others: a rare sound may lie wholly in those."""
    if x.shape[1] <= width:
        return np.eye(x.shape[1], dtype=np.float32)
    sketched = width // 3
    main = random.standard_normal((x.shape[1], width - sketched), np.float32)
    for _ in range(3):
        main = np.linalg.qr(x.T @ (x @ main))[0]
    sketch = random.standard_normal((x.shape[1], sketched), np.float32) / np.float32(sketched**0.5)
    return np.c_[main, sketch - main @ (main.T @ sketch)]
