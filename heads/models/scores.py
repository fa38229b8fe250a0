"""From logits to probabilities."""

import numpy as np

from featstore.arrays import Array

GAINS = np.geomspace(0.02, 200, 81)
MOST_CALIBRATION_CELLS = 500_000


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def softmax(logits: Array) -> Array:
    if not isinstance(logits, np.ndarray):
        return logits.softmax(dim=-1)
    odds = logits - logits.max(axis=-1, keepdims=True)
    odds /= np.exp(odds, out=odds).sum(axis=-1, keepdims=True)
    return odds


def fit_gain(
    logits: np.ndarray, label: np.ndarray, groups: int, offsets: np.ndarray | float = 0.0
) -> tuple[float, float]:
    """The factor on held-out logits that gives the least cross-entropy, and that cross-entropy.

    By the rule of succession, a few groups that are all right do not prove certainty, so targets are softened.
    """
    step = logits.size // MOST_CALIBRATION_CELLS + 1
    logits, label, doubt = logits[::step], label[::step], 1 / (groups + 2)

    def loss(index: int) -> float:
        log_p = log_softmax(logits * float(GAINS[index]) + offsets)
        return float(-(1 - doubt) * log_p[np.arange(len(label)), label].mean() - doubt * log_p.mean())

    low, high = 0, len(GAINS) - 1
    while low < high:  # the loss is convex in the gain
        middle = (low + high) // 2
        low, high = (low, middle) if loss(middle) <= loss(middle + 1) else (middle + 1, high)
    return float(GAINS[low]), loss(low)
