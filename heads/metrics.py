"""Figures from held-out logits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from heads.data.examples import Examples
from heads.models.recordings import pool_logits

FIGURES = ("accuracy", "macro_precision", "macro_recall", "macro_f1", "top3_accuracy", "top5_accuracy")


@dataclass(frozen=True)
class Scored:
    """Examples with the logits of a model that never saw their groups."""

    examples: Examples
    logits: np.ndarray  # (example, class), and perhaps a last column for mere noise

    @cached_property
    def _rivals(self) -> np.ndarray:
        """The classes' logits, less those of a segment's other species: to put one of them first is no error."""
        examples, logits = self.examples, self.logits[:, : len(self.examples.classes)]
        if not examples.multi_label:
            return logits
        return np.where(examples.truth() & (np.arange(logits.shape[1]) != examples.label[:, None]), -np.inf, logits)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self._rivals.argmax(axis=1)

    @cached_property
    def rank(self) -> np.ndarray:
        """0 where the true class comes first. Ties go to the earlier class, as they do in `predicted`."""
        label, logits = self.examples.label[:, None], self._rivals
        true = np.take_along_axis(logits, label, axis=1)
        return ((logits > true) | ((logits == true) & (np.arange(logits.shape[1]) < label))).sum(axis=1)

    def __getitem__(self, which: np.ndarray) -> "Scored":
        return Scored(self.examples[which], self.logits[which])

    def each_segment_once(self) -> "Scored":
        once = np.sort(np.unique(self.examples.row, return_index=True)[1])
        return self if len(once) == len(self.examples) else self[once]

    def per_recording(self) -> "Scored":
        """One row for each recording and class, which stands as its most active example."""
        examples = self.examples
        starts = np.flatnonzero(np.r_[True, (np.diff(examples.recording) != 0) | (np.diff(examples.label) != 0)])
        return Scored(examples[starts], pool_logits(self.logits, starts))

    def per_class(self, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Support, precision, recall and F1 for each class. `weights` counts examples several times, or not at all."""
        weights = np.ones(len(self.examples)) if weights is None else weights
        label, classes = self.examples.label, len(self.examples.classes)
        support, claimed = np.bincount(label, weights, classes), np.bincount(self.predicted, weights, classes)
        right = np.bincount(label, weights * (self.rank == 0), classes)
        totals = {"precision": claimed, "recall": support, "f1": (claimed + support) / 2}
        return {"support": support} | {name: right / np.maximum(total, 1e-12) for name, total in totals.items()}

    def figures(self, weights: np.ndarray | None = None) -> dict[str, float]:
        """`FIGURES`, as fractions. Macro averages are over the classes that were tested."""
        per_class = self.per_class(weights)
        macro = [per_class[name][per_class["support"] > 0].mean() for name in ("precision", "recall", "f1")]
        top1, top3, top5 = (np.average(self.rank < k, weights=weights) for k in (1, 3, 5))
        return dict(zip(FIGURES, map(float, [top1, *macro, top3, top5]), strict=True))


def all_figures(scored: Scored) -> dict[str, Any]:
    """Overall and per-class figures, per segment and per recording, for JSON."""
    summary: dict[str, Any] = {}
    for level, rows in (("segment", scored), ("recording", scored.per_recording())):
        per_class = rows.per_class()
        classes = {
            name: {figure: float(values[index]) for figure, values in per_class.items()}
            for index, name in enumerate(scored.examples.classes)
            if per_class["support"][index]
        }
        summary[level] = {"count": len(rows.examples), **rows.figures(), "classes": classes}
    return summary
