"""A head's detections in a store, recording by recording, and the few of them that are worth holding."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from featstore import Store, UsageError, name_some
from heads.head import Head
from heads.labels import class_key
from heads.prediction.sources import from_store
from heads.reviewing.learner import Suggestion

MOST_PER_CLASS = 1000


class Detections(NamedTuple):
    """Parallel arrays, for one recording."""

    recording: int  # an index into `store.recordings`
    row: np.ndarray
    label: np.ndarray  # an index into the head's classes
    score: np.ndarray


def species_of(head: Head) -> list[str]:
    return [name for name, bird in zip(head.classes, head.calibration.species, strict=True) if bird]


def class_index(head: Head, label: str) -> int:
    for name in species_of(head):
        if class_key(name) == class_key(label):
            return head.classes.index(name)
    raise UsageError(f"the head does not detect '{label}'. Choose from {name_some(species_of(head), 20)}.")


def detect(head: Head, store: Store, min_score: float | None = None) -> Iterator[Detections]:
    """What `heads predict` names in each recording."""
    index_of = {recording.path: index for index, recording in enumerate(store.recordings) if recording.current}
    for scored in from_store([head], store):
        found, index = head.answers(scored.logits, min_score=min_score), index_of[scored.file]
        named = found.label >= 0
        first_row = store.recordings[index].first_segment
        yield Detections(index, first_row + found.row[named], found.label[named], found.score[named])


class Shortlist:
    """Holds the `size` segments with the lowest keys, however many are added."""

    def __init__(self, size: int) -> None:
        self._size, self._items = size, list[tuple[float, int, float]]()
        self.added = 0

    def add(self, keys: np.ndarray, rows: np.ndarray, scores: np.ndarray) -> None:
        self._items += zip(keys.tolist(), rows.tolist(), scores.tolist(), strict=True)
        self.added += len(rows)
        if len(self._items) > 2 * self._size:
            self._items = sorted(self._items)[: self._size]

    def in_order(self, label: str) -> list[Suggestion]:
        return [Suggestion(row, label, score) for _, row, score in sorted(self._items)[: self._size]]


def best_detections(head: Head, store: Store) -> list[Suggestion]:
    """The classes take turns. In each, every recording's best detection comes before any recording's second."""
    shortlists = [Shortlist(MOST_PER_CLASS) for _ in head.classes]
    for found in detect(head, store):
        for label in np.unique(found.label):
            own = np.flatnonzero(found.label == label)
            own = own[np.argsort(-found.score[own])]
            shortlists[label].add(np.arange(len(own)) - found.score[own] / 2, found.row[own], found.score[own])
    by_class = [shortlist.in_order(name) for shortlist, name in zip(shortlists, head.classes, strict=True)]
    return [offers[turn] for turn in range(max(map(len, by_class))) for offers in by_class if turn < len(offers)]
