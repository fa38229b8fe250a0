"""The model behind a review: it learns from the answers so far, and chooses what to ask next."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from featstore import Store
from heads.reviewing.pool import Pool
from heads.training.ridge import USUAL_STRENGTH, solve


class Answer(NamedTuple):
    row: int  # in the store
    label: str
    present: bool  # false for "not this species"


class Suggestion(NamedTuple):
    row: int
    label: str | None  # the model's guess
    score: float | None


class Learner:
    def __init__(self, store: Store, entries: list[str], seed: int = 0) -> None:
        self._seed, self._pool = seed, Pool(store, entries, np.random.default_rng(seed))
        self.fit([])

    def fit(self, answers: Sequence[Answer]) -> None:
        """Retrain from all the answers."""
        self._answers = [a for a in answers if self._pool.find(np.array(a.row)) >= 0]
        self._classes = sorted({a.label for a in self._answers if a.present})
        if self._classes:
            x = self._pool.vectors(self._pool.find(np.array([a.row for a in self._answers])))
            truth = np.array([[a.present and a.label == name for name in self._classes] for a in self._answers])
            self._weights = solve(x.T @ x, USUAL_STRENGTH, x.T @ truth)

    def suggest(self, count: int, exclude: Collection[int], label: str | None = None) -> list[Suggestion]:
        """The unanswered segments that teach most, about `label` if it is given."""
        pool = self._pool
        free = np.flatnonzero(~np.isin(pool.row, [*exclude, *(a.row for a in self._answers)]))
        if not self._classes:
            chosen = np.random.default_rng(self._seed).permutation(free)[:count]
            return [Suggestion(int(pool.row[i]), None, None) for i in chosen]
        scores = pool.times(self._weights).clip(0, 1)
        best = np.full(len(pool), self._classes.index(label)) if label in self._classes else scores.argmax(axis=1)
        chosen = free[np.argsort(np.abs(scores[free, best[free]] - 0.5))[:count]]
        return [Suggestion(int(pool.row[i]), self._classes[best[i]], float(scores[i, best[i]])) for i in chosen]

    def figures(self) -> dict[str, Any] | None:
        """Held-out figures, for JSON."""
        if not self._answers:
            return None
        classes = {a.label: {"yes": 0, "no": 0, "precision": None, "recall": None} for a in self._answers}
        for a in self._answers:
            classes[a.label]["yes" if a.present else "no"] += 1  # type: ignore[operator]
        recordings = len(set(self._pool.recording[self._pool.find(np.array([a.row for a in self._answers]))]))
        return {"answers": len(self._answers), "recordings": recordings, "accuracy": None, "classes": classes}
