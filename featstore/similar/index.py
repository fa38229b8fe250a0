"""An approximate index of one entry: each row as 128 bytes, in faiss's inverted lists."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import faiss
import numpy as np

from featstore.similar.rows import gather
from featstore.similar.similarity import Similarity, principal_axes, sample_rows
from featstore.store.read import Store

AXES = 128
TRAINING_ROWS = 8192
MOST_LISTS, ROWS_PER_LIST = 256, 32
PROBED_SHARE = 0.25


@contextmanager
def one_faiss_thread() -> Iterator[None]:
    """For the calling thread. A scan has threads of its own, and faiss's would spin beside them."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)


class Model(NamedTuple):
    """What is learned from a sample of a store, once for all the parts of its index."""

    similarity: Similarity
    axes: np.ndarray  # (axis, feature): a row is kept as its cosines with these
    blank: np.ndarray  # the bytes of a trained faiss index with no rows
    rows: np.ndarray  # the sample

    @classmethod
    def train(cls, store: Store, entry: str, valid: np.ndarray, similarity: Similarity) -> "Model":
        sample = gather(store, entry, rows := sample_rows(valid, TRAINING_ROWS), similarity.unit)
        axes, _ = principal_axes(sample, AXES, rounds=2)
        lists = int(np.clip(len(rows) // ROWS_PER_LIST, 1, MOST_LISTS))
        blank = faiss.IndexIVFScalarQuantizer(
            faiss.IndexFlatIP(len(axes)), len(axes), lists, faiss.ScalarQuantizer.QT_8bit, faiss.METRIC_INNER_PRODUCT
        )
        blank.cp.min_points_per_centroid = 1  # else faiss prints a warning
        blank.train(sample @ axes.T)
        return cls(similarity, axes, faiss.serialize_index(blank), rows)

    def fits(self, valid: np.ndarray) -> bool:
        """Not once a third of the store is new to it, or a third of what it saw is gone."""
        now = sample_rows(valid, TRAINING_ROWS)
        return 3 * len(np.intersect1d(now, self.rows)) >= 2 * max(len(now), len(self.rows))


class Index(NamedTuple):
    model: Model
    parts: Sequence[faiss.Index]

    def estimates(self, query: np.ndarray, *, everywhere: bool) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the lists nearest to the query, or in all lists, and roughly their scores."""
        vector = self.model.similarity.unit(query[None]) @ self.model.axes.T
        lists, probing = faiss.extract_index_ivf(self.parts[0]).nlist, faiss.SearchParametersIVF()
        probing.nprobe = lists if everywhere else max(1, int(PROBED_SHARE * lists))
        # All of them, not the best k: any number of those can be one recording's, or no longer valid.
        _, scores, rows = zip(*(part.range_search(vector, -np.inf, params=probing) for part in self.parts), strict=True)
        return np.concatenate(rows), np.concatenate(scores)
