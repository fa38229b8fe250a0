"""How alike two rows of features are."""

import numpy as np

from featstore.arrays import widen


class Similarity:
    def __init__(self, sample: np.ndarray) -> None:
        self.centre = widen(sample).sum(axis=0) / (len(sample) + 10)

    def scores(self, query: np.ndarray, features: np.ndarray) -> np.ndarray:
        rows, query = widen(features.reshape(len(features), -1)) - self.centre, query - self.centre
        return rows @ query / np.maximum(np.linalg.norm(rows, axis=1) * np.linalg.norm(query), 1e-20)
