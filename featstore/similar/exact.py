"""Scoring every valid row, in one pass over the store."""

import numpy as np

from featstore.similar.hits import pick
from featstore.similar.rows import progress_bar, stream
from featstore.similar.similarity import Similarity
from featstore.store.read import Store

SCREEN_FROM = 100_000  # rows; fewer are scored in less time than faiss takes to import


def best_of_all(
    store: Store,
    entry: str,
    valid: np.ndarray,
    similarity: Similarity,
    target: np.ndarray,
    top: int,
    per_recording: int | None,
    progress: bool,
) -> dict[int, float]:
    """Rows that cannot beat the list so far are dropped as they go by."""
    score, least_score = similarity.against(target), -1.0
    if screens := np.count_nonzero(valid) >= SCREEN_FROM:
        from featstore.similar.screen import may_reach

    def scored(features: np.ndarray) -> np.ndarray:
        if not (screens and least_score > 0):
            return score(features)[:, 0]
        scores = np.full(len(features), -np.inf, np.float32)
        passed = may_reach(least_score, similarity, target, features)
        scores[passed] = score(features[passed])[:, 0]
        return scores

    kept_rows, kept_scores, next_look = [], [], 1
    with progress_bar("Searching", valid, progress) as bar:
        for count, (block, scores) in enumerate(stream(store, entry, valid, scored, bar), 1):
            kept = np.flatnonzero(scores >= least_score)
            kept_rows.append(block.start + kept)
            kept_scores.append(scores[kept])
            if count == next_look:
                # Only whole recordings count: in the last, a row still to come could overlap two hits and oust both.
                rows, last = np.concatenate(kept_rows), store.recordings[store.segments.recording[block.stop - 1]]
                whole, next_look = rows < last.first_segment, count + 1 + count // 4
                found = pick(store, rows[whole], np.concatenate(kept_scores)[whole], top, per_recording)
                least_score = min(found.values()) if len(found) == top else least_score
    return pick(store, np.concatenate(kept_rows), np.concatenate(kept_scores), top, per_recording)
