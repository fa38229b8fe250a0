"""Fitting each branch's preparation, on training rows only."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from featstore.arrays import flat
from heads.models.model import BLOCK_ROWS, prepare
from heads.models.network import Parameters

# A feature that hardly varied in training must not be blown up when it does.
SPREAD_FLOOR = 0.05
MOST_PROJECTION_ROWS = 4000
WHITENING = 10  # directions with less energy than this many times the strength are hardly whitened


def balancing_weights(label: np.ndarray) -> np.ndarray:
    """Weights with a mean of 1 that make every class count the same."""
    weights = 1 / np.bincount(label)[label]
    return (weights / weights.mean()).astype(np.float32)


def blocks(count: int) -> Iterator[slice]:
    return (slice(first, first + BLOCK_ROWS) for first in range(0, count, BLOCK_ROWS))


def fit_scaling(features: list[np.ndarray], label: np.ndarray, branch_weights: np.ndarray) -> Parameters:
    """Standardise each branch, and give its rows the length of its weight."""
    share, preparation = balancing_weights(label) / len(label), {}
    for index, (values, weight) in enumerate(zip(features, branch_weights, strict=True)):
        mean = np.sum([share[rows] @ flat(values[rows]) for rows in blocks(len(label))], axis=0)
        spread = np.sum([share[rows] @ (flat(values[rows]) - mean) ** 2 for rows in blocks(len(label))], axis=0) ** 0.5
        preparation[f"branch{index}.mean"] = mean
        preparation[f"branch{index}.scale"] = 1 / (spread + SPREAD_FLOOR * spread.mean() + 1e-6)
        preparation[f"branch{index}.weight"] = np.array([weight], np.float32)
    return preparation


def fit_projection(scaling: Parameters, branch: int, features: np.ndarray, width: int, strength: float) -> Parameters:
    """The branch's first principal components, whitened as far as ridge at this `strength` would trust them."""
    x = prepare(scaling, branch, flat(features[:: len(features) // MOST_PROJECTION_ROWS + 1]))
    wide = x.shape[1] > len(x)
    energies, vectors = scipy.linalg.eigh(x @ x.T if wide else x.T @ x, driver="evd", check_finite=False)
    kept = min(width, int((energies > 1e-5 * energies[-1]).sum()))
    energies, vectors = energies[::-1][:kept], vectors[:, ::-1][:, :kept]
    directions = x.T @ vectors / np.sqrt(energies) if wide else vectors
    projection = np.zeros((x.shape[1], width), np.float32)
    projection[:, :kept] = directions * np.sqrt(len(x) / (energies + WHITENING * strength))
    return {f"branch{branch}.projection": projection, f"branch{branch}.offset": np.zeros(width, np.float32)}
