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
    rank = np.arange(len(logits)) - np.repeat(starts, lengths)
    weights = np.exp(-2 * rank / np.repeat(np.maximum(lengths, FEWEST_ACTIVE), lengths), dtype=np.float32)[:, None]
    return np.add.reduceat(logits * weights, starts) / np.add.reduceat(weights, starts)
