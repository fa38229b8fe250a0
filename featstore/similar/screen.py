"""Ruling rows out of an exact search without widening them.

NumPy takes longer to turn float16 into float32 than the store takes to read it. faiss computes on float16 as it is, but
gives only products and distances. Those bound a row's score from above, and few rows get past the bound.
"""

from collections import defaultdict
from typing import Any, cast

import faiss
import numpy as np

from featstore.similar.similarity import TINY, Similarity

_faiss = cast(Any, faiss)  # its type stubs lack the scanner and the short form of the selector
ROUNDING = 1e-3  # of a score; far more than float32 loses
_idle: dict[int, list[tuple["Kernel", "Kernel"]]] = defaultdict(list)  # by width. Python cannot free faiss's scanners


class Kernel:
    """faiss's scanner reads rows where they lie. An index would first copy them, which takes as long again."""

    def __init__(self, width: int, metric: int) -> None:
        self._quantizer = _faiss.ScalarQuantizer(width, faiss.ScalarQuantizer.QT_fp16)
        self._scanner = self._quantizer.select_InvertedListScanner(metric, None, False, None, False)

    def __call__(
        self, vector: np.ndarray, codes: np.ndarray, limit: float, chosen: np.ndarray | None = None
    ) -> np.ndarray:
        """The metric between a float32 vector and each row of `codes`, the bytes of float16 rows.

        A row gets `limit` if it does no better than that, or is not `chosen`.
        """
        count, pointer = len(codes), faiss.swig_ptr
        heap, labels, rows = np.full(count, limit, np.float32), np.full(count, -1, np.int64), np.arange(count)
        selector = None if chosen is None else _faiss.IDSelectorBitmap(np.packbits(chosen, bitorder="little"))
        self._scanner.sel = selector
        self._scanner.set_query(pointer(vector))
        self._scanner.set_list(0, 0)
        self._scanner.scan_codes(count, pointer(codes), pointer(rows), pointer(heap), pointer(labels), count)
        results = np.full(count + 1, limit, np.float32)  # the last takes the heap's unused places
        results[labels] = heap
        return results[:-1]


def may_reach(least_score: float, similarity: Similarity, target: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(row,) false only where the score against `target`, a result of `unit`, is under the positive `least_score`."""
    centre, weights, width = similarity.centre, similarity.damp(target)[0], len(similarity.centre)
    codes, offset = np.ascontiguousarray(features, np.float16).reshape(-1, width).view(np.uint8), weights @ centre
    try:
        multiply, measure = _idle[width].pop()
    except IndexError:
        multiply, measure = Kernel(width, faiss.METRIC_INNER_PRODUCT), Kernel(width, faiss.METRIC_L2)
    products = multiply(weights, codes, offset) - offset
    squared_distances = measure(centre, codes, np.inf, chosen=products > 0)
    _idle[width].append((multiply, measure))
    least_length = np.sqrt(squared_distances * (1 - similarity.damping.max(initial=0)))
    return products >= max(least_score - ROUNDING, TINY) * least_length
