"""Ranking the rows of one entry, as of one commit of a store."""

import logging
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from featstore.cores import one_blas_thread
from featstore.errors import UsageError, name_some
from featstore.similar.exact import best_of_all
from featstore.similar.hits import overlapping, pick
from featstore.similar.rows import gather
from featstore.similar.similarity import Similarity, sample_rows
from featstore.store.read import Store

if TYPE_CHECKING:
    from featstore.similar.index import Index

log = logging.getLogger("featstore")
SAMPLE_ROWS = 2048
CANDIDATES_PER_HIT, SPARE_CANDIDATES = 4, 500


class Ranking:
    def __init__(self, store: Store, entry: str, index_from: int | None, progress: bool) -> None:
        self.store, self.entry, self._index_from, self._progress = store, entry, index_from, progress
        self._valid = store.valid(entry)
        if not self._valid.any():
            raise UsageError(f"'{store.name}' has no valid '{entry}' features. Run `featstore extract`.")
        lacking = [r.path for r in store.recordings if r.current and not self._valid[r.first_segment]]
        if lacking:
            log.warning("Not searched: %s lack %s features. Run `featstore extract`.", name_some(lacking, 3), entry)
        with one_blas_thread():
            self._similarity = Similarity.fit(store.features(entry, sample_rows(self._valid, SAMPLE_ROWS)))

    @cached_property
    def _index(self) -> "Index | None":
        if self._index_from is None or np.count_nonzero(self._valid) < self._index_from:
            return None
        from featstore.similar.cache import open_index  # which imports faiss

        try:
            return open_index(self.store, self.entry, self._valid, self._similarity, self._progress)
        except OSError as error:
            log.warning("No index can be kept (%s), so every segment is read. FEATSTORE_CACHE moves it.", error)
            return None

    def best(self, query: np.ndarray, top: int, per_recording: int | None) -> dict[int, float]:
        """Rows and their scores, which come from the store's own features with or without an index."""
        with one_blas_thread():
            target = self._similarity.unit(query[None])
            if (index := self._index) is None:
                return best_of_all(
                    self.store, self.entry, self._valid, self._similarity, target, top, per_recording, self._progress
                )
            rows = self._candidates(index, query, top, per_recording)
            scores = gather(self.store, self.entry, rows, self._similarity.against(target))
        return pick(self.store, rows, scores[:, 0], top, per_recording)

    def _candidates(self, index: "Index", query: np.ndarray, top: int, per_recording: int | None) -> np.ndarray:
        """A longer list by the index's estimates, with every window that overlaps one on it.

        A hit can overlap two on that list. So a recording's share at least doubles, but grows less than the list does,
        which leaves room for spare recordings.
        """
        factor = CANDIDATES_PER_HIT + SPARE_CANDIDATES // top
        for everywhere in (False, True):
            rows, estimates = index.estimates(query, everywhere=everywhere)
            valid, share = self._valid[rows], per_recording and per_recording * (factor // 2)
            found = pick(self.store, rows[valid], estimates[valid], factor * top, share)
            if len(found) == factor * top:
                break
        wanted = np.zeros_like(self._valid)
        for row in found:
            wanted[overlapping(self.store, row)] = True
        return np.flatnonzero(wanted & self._valid)
