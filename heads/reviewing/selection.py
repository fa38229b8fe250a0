"""Filling a page with segments that are wanted, that stand for many others, and that are unlike those already seen."""

import numpy as np

from heads.reviewing.pool import Pool
from heads.training.ridge import USUAL_STRENGTH, solve

SHORTLIST = 1280
MOST_REMEMBERED = 6000  # of the seen segments, for the variance
COPY_PRIORITY, COPY_COSINE = 0.01, 0.98  # what overlaps a seen segment, or sounds the same as a chosen one
JITTER = 0.1  # breaks near ties by the seed


class Selection:
    """One page. Segments are indices into the pool, and `seen` ones are never chosen."""

    def __init__(self, pool: Pool, seen: np.ndarray, random: np.random.Generator) -> None:
        self.chosen: list[int] = []
        self._pool, self._random = pool, random
        self._seen_in_audio = np.bincount(pool.audio[seen], minlength=pool.audio.max() + 1).astype(np.float32)
        self._openness = np.ones(len(pool), np.float32)
        self._openness[pool.overlapping(seen)] = COPY_PRIORITY
        self._openness[seen] = 0
        x = pool.vectors(random.permutation(seen)[:MOST_REMEMBERED])
        self._gram = x.T @ x

    def add(self, count: int, priority: np.ndarray, reach: np.ndarray | None = None) -> None:
        """Choose up to `count` more, by `priority` (segment,) and from recordings that have been heard little.

        With `reach` (segment,), also by how far an answer would lower ridge's variance on segments of these weights.
        That does not depend on what the answer is, so each choice can allow for those before it.
        """
        stop = len(self.chosen) + count
        while len(self.chosen) < stop and self._openness.any():
            shortlist = self._shortlist(priority)
            self._choose(stop, shortlist, priority[shortlist], None if reach is None else reach[shortlist])

    def _worth(self, which: np.ndarray | slice, priority: np.ndarray) -> np.ndarray:
        return (priority + 1e-12) * self._openness[which] / (1 + self._seen_in_audio[self._pool.audio[which]])

    def _shortlist(self, priority: np.ndarray) -> np.ndarray:
        """The best, and as many drawn by their worth: the best alone may all be one sound."""
        if np.count_nonzero(self._openness) <= SHORTLIST:
            return np.flatnonzero(self._openness)
        worth, half = self._worth(slice(None), priority), SHORTLIST // 2
        best = np.argpartition(-worth, half)[:half]
        worth[best] = 0
        worth /= self._random.standard_exponential(len(worth), np.float32) + 1e-9
        return np.r_[best, np.argpartition(-worth, half)[:half]]

    def _choose(self, stop: int, shortlist: np.ndarray, priority: np.ndarray, reach: np.ndarray | None) -> None:
        x = self._pool.vectors(shortlist)
        priority = priority * np.exp(JITTER * self._random.standard_normal(len(x)))
        priority[(x @ self._pool.vectors(np.array(self.chosen, int)).T > COPY_COSINE).any(axis=1)] *= COPY_PRIORITY
        if reach is not None:
            covariance = USUAL_STRENGTH * x @ solve(self._gram.copy(), USUAL_STRENGTH, x.T)
        while len(self.chosen) < stop and self._openness[shortlist].any():
            worth = self._worth(shortlist, priority)
            if reach is not None:
                worth *= np.square(covariance) @ reach / (covariance.diagonal() + USUAL_STRENGTH) + 1e-12
            best = int(worth.argmax())
            if reach is not None:
                covariance -= np.outer(covariance[best] / (covariance[best, best] + USUAL_STRENGTH), covariance[best])
            priority[x @ x[best] > COPY_COSINE] *= COPY_PRIORITY
            self._gram += np.outer(x[best], x[best])
            self._openness[self._pool.overlapping(shortlist[[best]])] = 0
            self._seen_in_audio[self._pool.audio[shortlist[best]]] += 1
            self.chosen.append(int(shortlist[best]))
