"""From a recording's segments to the recording: which of them speak for it, and how loudly."""

import numpy as np

FEWEST_ACTIVE, MOST_ACTIVE = 5, 50


def most_active(activity_db: np.ndarray) -> np.ndarray:
    """The segments that a label on the whole file most likely holds for: its most active quarter, within limits."""
    count = min(max(len(activity_db) // 4, FEWEST_ACTIVE), MOST_ACTIVE)
    return np.argsort(-activity_db, kind="stable")[:count]


def pool_logits(logits: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A mean for each run of rows that begins at one of `starts`. Its rows come most active first, and fade with rank.

    Rank is safer than the activity itself, which is enormous beside an edit or a gap in a recording.
    """
    lengths = np.diff(starts, append=len(logits))
    pooled = np.empty((len(starts), logits.shape[1]), logits.dtype)
    for length in np.unique(lengths).tolist():  # runs of one length share their weights
        weights, runs = np.exp(-2 * np.arange(length) / max(length, FEWEST_ACTIVE)), np.flatnonzero(lengths == length)
        pooled[runs] = (weights / weights.sum()).astype(logits.dtype) @ logits[starts[runs, None] + np.arange(length)]
    return pooled
