"""From a model's logits to calibrated scores, and from scores to answers."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from featstore import UsageError
from featstore.arrays import Array, namespace, sigmoid
from heads.models.background import NO_CLASS
from heads.models.scores import softmax

PRECISIONS = np.arange(1, 101) / 100
USUAL_THRESHOLD = 0.5


class Answers(NamedTuple):
    """Parallel arrays in row order, the best of a row first. Every row has one item or more."""

    row: np.ndarray
    label: np.ndarray  # an index into the classes, or -1 for "none of these"
    score: np.ndarray


def _like(x: Array, values: np.ndarray) -> Array:
    return namespace(x).asarray(values.astype(np.float32))


@dataclass(frozen=True)
class Calibration:
    species: np.ndarray  # (class,) false for background
    gains: dict[str, float]  # on the logits of a "segment" and of a "recording"
    offsets: dict[str, np.ndarray] = field(default_factory=dict)  # likewise, (class,)
    thresholds: np.ndarray | None = None  # (`PRECISIONS`, class), for segments
    multi_label: bool = False
    doubts: dict[str, float] = field(default_factory=dict)  # the share of a softmax that is spread evenly

    def _odds(self, logits: Array, per: str) -> Array:
        odds = logits[:, : len(self.species)] * self.gains[per]
        return odds + _like(logits, self.offsets[per]) if per in self.offsets else odds

    def scores(self, logits: Array, per: str) -> Array:
        """(row, class), in NumPy or in torch. Those of a single-label head add up to 1, less the chance of noise."""
        odds, doubt, classes = self._odds(logits, per), self.doubts.get(per, 0.0), len(self.species)
        scores = sigmoid(odds) if self.multi_label else softmax(odds) * (1 - doubt) + doubt / classes
        if logits.shape[1] == classes:
            return scores
        presence, background = sigmoid(logits[:, classes:]), ~self.species
        if not background.any():
            return scores * presence
        return scores * presence + (1 - presence) * _like(logits, background / background.sum())  # noise is background

    def best(self, logits: np.ndarray, per: str) -> np.ndarray:
        """Each row's best species. Scores may round to the same 0, where logits still differ."""
        odds = self._odds(logits, per)
        odds[:, ~self.species] = -np.inf
        return odds.argmax(axis=1)

    def answers(
        self, logits: np.ndarray, per: str, *, min_score: float | None = None, precision: float | None = None
    ) -> Answers:
        least, scores = self.least_scores(per, min_score, precision), self.scores(logits, per) * self.species
        nothing = np.clip(1 - (scores.max(axis=1) if self.multi_label else scores.sum(axis=1)), 0, 1)
        if per == "recording" or not self.multi_label:
            rows, label = np.arange(len(logits)), self.best(logits, per)
            score = scores[rows, label]
            named = score >= least[label]
            if per == "segment" and min_score is None and precision is None:
                named = nothing <= USUAL_THRESHOLD
            return Answers(rows, np.where(named, label, NO_CLASS), np.where(named, score, nothing))
        hits = (scores >= least) & self.species
        row, column = np.nonzero(np.c_[hits, ~hits.any(axis=1)])
        score = np.c_[scores, nothing][row, column]
        order = np.lexsort((-score, row))
        return Answers(row[order], np.where(column < len(least), column, NO_CLASS)[order], score[order])

    def least_scores(self, per: str, min_score: float | None, precision: float | None) -> np.ndarray:
        """(class,) the score at which each is named. Where both options are given, both must be met."""
        if min_score is not None and not 0 <= min_score <= 1:
            raise UsageError(f"--min-score {min_score:g} is out of range. Give a fraction from 0 to 1, such as 0.5.")
        if precision is None:
            usual = USUAL_THRESHOLD if self.multi_label and per == "segment" else 0.0
            return np.full(len(self.species), usual if min_score is None else min_score)
        if not 0 < precision <= 1:
            raise UsageError(f"--precision {precision:g} is out of range. Give a fraction up to 1, such as 0.9.")
        if per != "segment":
            raise UsageError("--precision has thresholds for segments only. Per recording, give --min-score.")
        if self.thresholds is None:
            raise UsageError(
                "this head has no thresholds for --precision, as no recording could be held out. "
                "Train it with a second recording of each class, or give --min-score."
            )
        return np.maximum(self.thresholds[np.searchsorted(PRECISIONS, precision - 1e-9)], min_score or 0)
