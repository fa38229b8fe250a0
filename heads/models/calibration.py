"""From a model's logits to calibrated scores, and from scores to answers."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from featstore import UsageError
from featstore.arrays import sigmoid
from heads.models.background import NONE
from heads.models.scores import probabilities

PRECISIONS = np.arange(1, 101) / 100
USUAL_THRESHOLD = 0.5


class Answers(NamedTuple):
    """Parallel arrays in row order, the best of a row first. Every row has one item or more."""

    row: np.ndarray
    label: np.ndarray  # an index into the classes, or -1 for "none of these"
    score: np.ndarray


@dataclass(frozen=True)
class Calibration:
    species: np.ndarray  # (class,) false for background
    gains: dict[str, float]  # on the logits of a "segment" and of a "recording"
    offsets: dict[str, np.ndarray] = field(default_factory=dict)  # likewise, (class,); only if multi-label
    thresholds: np.ndarray | None = None  # (`PRECISIONS`, class), for segments

    def presence(self, logits: np.ndarray) -> np.ndarray:
        """(row, 1) the chance that a row is not mere noise, from the column after the classes' if there is one."""
        extra = logits[:, len(self.species) :]
        return sigmoid(extra) if extra.shape[1] else np.ones((len(logits), 1), np.float32)

    def scores(self, logits: np.ndarray, per: str) -> np.ndarray:
        """(row, class). Those of a single-label head add up to 1, less the chance of mere noise."""
        own = logits[:, : len(self.species)]
        if self.offsets:
            scores = sigmoid(own * self.gains[per] + self.offsets[per])
        else:
            scores = probabilities(own, self.gains[per])
        presence = self.presence(logits)
        scores *= presence
        if not self.species.all():  # what is mere noise is background too
            scores[:, ~self.species] += (1 - presence) / (1 if self.offsets else int((~self.species).sum()))
        return scores

    def best(self, logits: np.ndarray, per: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best species, and its score."""
        scores = np.where(self.species, self.scores(logits, per), -1)
        # Scores may round to the same 0, where logits still differ.
        order = scores if self.offsets else np.where(self.species, logits[:, : len(self.species)], -np.inf)
        label = order.argmax(axis=1)
        return label, scores[np.arange(len(label)), label]

    def answers(
        self, logits: np.ndarray, per: str, *, min_score: float | None = None, precision: float | None = None
    ) -> Answers:
        least = self.least_scores(per, min_score, precision)
        label, score = self.best(logits, per)
        rows, scores = np.arange(len(logits)), self.scores(logits, per) * self.species
        nothing = scores.max(axis=1) if self.offsets else scores.sum(axis=1)
        nothing = np.clip(1 - nothing, 0, 1)
        if per == "recording" or not self.offsets:
            named = score >= least[label]
            if per == "segment" and min_score is None and precision is None:
                named = nothing <= USUAL_THRESHOLD
            return Answers(rows, np.where(named, label, NONE), np.where(named, score, nothing))
        hits = (scores >= least) & self.species
        row, column = np.nonzero(np.c_[hits, ~hits.any(axis=1)])
        score = np.c_[scores, nothing][row, column]
        order = np.lexsort((-score, row))
        return Answers(row[order], np.where(column < len(least), column, NONE)[order], score[order])

    def least_scores(self, per: str, min_score: float | None, precision: float | None) -> np.ndarray:
        """(class,) the score at which each is named. Where both options are given, both must be met."""
        if min_score is not None and not 0 <= min_score <= 1:
            raise UsageError(f"--min-score {min_score:g} is out of range. Give a fraction from 0 to 1, such as 0.5.")
        if precision is None:
            usual = USUAL_THRESHOLD if self.offsets and per == "segment" else 0.0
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
