"""How alike two segments are: the cosine of their centred features, with the strongest directions turned down."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from featstore.arrays import flat

LEAST_ROWS = 20  # fewer say too little about what is usual, and get the plain cosine
DAMPED_DIRECTIONS = 6
MOST_DAMPING = 0.5  # in a store of only a few species, those directions are what tells them apart
PIECE_VALUES = 1 << 17  # as float32 these stay in a core's own cache
TINY = 1e-12


def sample_rows(valid: np.ndarray, count: int) -> np.ndarray:
    """Valid rows from all over a store. Chosen by a hash of their numbers, most stay chosen when the store grows."""
    rows = np.flatnonzero(valid)
    if len(rows) <= count:
        return rows
    return np.sort(rows[np.argpartition(rows.astype(np.uint32) * np.uint32(0x9E3779B1), count)[:count]])


def principal_axes(rows: np.ndarray, count: int, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """(axis, feature) and the energy along each, strongest first, by subspace iteration from a fixed start."""
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], count + 16), np.float32)
    for _ in range(rounds):
        basis = np.linalg.qr(rows.T @ (rows @ basis)).Q
    along = rows @ basis
    energy, turn = np.linalg.eigh(along.T @ along)
    return (basis @ turn).T[::-1][:count], energy[::-1][:count]


class Similarity(NamedTuple):
    """A linear map of features, after which they are compared by their cosine."""

    centre: np.ndarray  # (feature,)
    directions: np.ndarray  # (direction, feature), orthonormal
    damping: np.ndarray  # (direction,) the share of its energy that each loses

    @classmethod
    def fit(cls, sample: np.ndarray) -> "Similarity":
        rows = flat(sample)
        centre = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        if len(rows := rows - centre) < LEAST_ROWS or not rows.any():
            return cls(np.zeros_like(centre), rows[:0], centre[:0])
        # A few directions, shared by all kinds of sound, would decide every cosine. They shrink towards the next.
        axes, energy = principal_axes(rows, DAMPED_DIRECTIONS + 1, rounds=4)
        damping = 1 - energy[-1] / np.maximum(energy[:-1], TINY)
        return cls(centre, axes[:-1], np.clip(damping, 0, MOST_DAMPING))

    def damp(self, rows: np.ndarray) -> np.ndarray:
        return rows - (rows @ self.directions.T * (1 - np.sqrt(1 - self.damping))) @ self.directions

    def unit(self, features: np.ndarray) -> np.ndarray:
        """(row, feature) mapped, and of length 1: the product of two is their score."""
        rows = self.damp(flat(features) - self.centre)
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), TINY)

    def against(self, targets: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function that gives `unit(features) @ targets.T`, several times faster.

        The map is folded into the targets, and a row's length after it follows from a few more products with the row.
        """
        lost = self.directions * np.sqrt(self.damping)[:, None]
        weights = np.vstack([self.damp(targets), lost, self.centre]).T.copy()
        offsets = self.centre @ weights
        count, step = len(targets), max(PIECE_VALUES // len(self.centre), len(targets))

        def cosines(features: np.ndarray) -> np.ndarray:
            products = np.empty((len(features), len(offsets)), np.float32)
            squares = np.empty(len(features), np.float32)
            for first in range(0, len(features), step):
                rows = flat(features[piece := slice(first, first + step)])
                np.matmul(rows, weights, out=products[piece])
                np.vecdot(rows, rows, out=squares[piece])
            products -= offsets
            centred = squares - 2 * products[:, -1] - offsets[-1]
            squared_length = centred - np.square(products[:, count:-1]).sum(axis=1)
            # What is left of a row at the very centre is rounding error, which must not pass for a direction.
            length = np.sqrt(np.maximum(squared_length, 1e-6 * squares + TINY))
            return np.clip(products[:, :count] / length[:, None], -1, 1)

        return cosines
