"""Ruling rows out of an exact search without widening them.

NumPy takes longer to turn float16 into float32 than the store takes to read it. faiss computes on float16 as it is, but
gives only products and distances. Those bound a row's score from above, and few rows get past the bound.
"""

import faiss
import numpy as np

from featstore.similar.index import one_faiss_thread
from featstore.similar.similarity import Similarity

PIECE_BYTES = 1 << 19  # stays in a core's own cache for the second pass
ROUNDING = 1e-3  # of a score; far more than float32 loses


def may_reach(least_score: float, similarity: Similarity, target: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(row,) false only where the score against `target`, a result of `unit`, is under the positive `least_score`."""
    codes = features.reshape(len(features), -1).view(np.uint8)
    centre, weights = similarity.centre, similarity.damp(target)
    products, squared_distances = np.empty((2, len(codes)), np.float32)
    passes = ((faiss.METRIC_INNER_PRODUCT, weights, products), (faiss.METRIC_L2, centre[None], squared_distances))
    piece = faiss.IndexScalarQuantizer(len(centre), faiss.ScalarQuantizer.QT_fp16)
    step = 1 + PIECE_BYTES // codes.shape[1]
    with one_faiss_thread():
        for first in range(0, len(codes), step):
            piece.reset()
            piece.add_sa_codes(codes[first : first + step])
            for metric, vector, results in passes:
                piece.metric_type = metric
                values, order = piece.search(vector, piece.ntotal)
                results[first + order[0]] = values[0]
    least_length = np.sqrt(squared_distances * (1 - similarity.damping.max(initial=0)))
    return products - weights @ centre >= (least_score - ROUNDING) * least_length
