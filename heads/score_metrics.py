"""Figures that need calibrated scores: mAP, ROC-AUC and the expected calibration error."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from featstore import Store
from heads.data.examples import Examples
from heads.data.splits import thin
from heads.intervals import around, number_from_zero, resample
from heads.metrics import Scored
from heads.models.background import NO_CLASS, species_mask
from heads.models.calibration import Calibration

BINS = 10
CACHED_SCORES = 1 << 17  # at a time, so that each step finds them in the cache
Calibrations = Sequence[tuple[np.ndarray, Calibration]]  # groups, and a calibration that was not fitted on them


def average_precision_and_auc(score: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    positive, negative = np.sort(score[truth]), np.sort(score[~truth])
    below, up_to = np.searchsorted(negative, positive), np.searchsorted(negative, positive, "right")
    hits = len(positive) - np.searchsorted(positive, positive)
    return float(np.mean(hits / (hits + len(negative) - below))), float(np.mean(below + up_to) / 2 / len(negative))


def calibration_error(scores: np.ndarray, examples: Examples) -> dict[str, Any]:
    """The mean gap between the best class's score and how often it is right, over equal bins of that score."""
    rows, best = np.arange(len(scores)), scores.argmax(axis=1)
    score, right = scores[rows, best].astype(float), examples.truth()[rows, best]
    bin_of, (group, groups) = np.minimum((score * BINS).astype(int), BINS - 1), number_from_zero(examples.group)
    gaps = np.bincount(group * BINS + bin_of, score - right, groups * BINS).reshape(groups, BINS)
    sizes = np.bincount(group)
    draws = np.array([np.abs(counts @ gaps).sum() / (counts @ sizes) for counts in resample(groups)])
    value, low, high = around(float(np.abs(gaps.sum(axis=0)).sum() / len(score)), draws, groups)
    bins = [
        {"count": int(inside.sum()), "score": float(score[inside].mean()), "right": float(right[inside].mean())}
        for inside in (bin_of == index for index in np.unique(bin_of))
    ]
    return {"count": len(score), "ece": value, "interval": [low, high] if groups > 1 else None, "bins": bins}


def every_segment(store: Store, examples: Examples) -> Examples | None:
    """All segments of the recordings that have one species for the whole file, each as an example of it."""
    recording, first = np.unique(examples.recording, return_index=True)
    pairs = np.unique([examples.recording, examples.label], axis=1)[0]
    plain = (np.bincount(pairs)[recording] == 1) & examples.whole_file[first]
    first = first[plain & species_mask(examples.classes)[examples.label[first]]]
    if not len(first):
        return None
    spans = [store.recordings[index].rows for index in examples.recording[first]]
    row = np.concatenate([np.arange(span.start, span.stop) for span in spans])
    repeated = examples[np.repeat(first, [span.stop - span.start for span in spans])]
    whole = replace(repeated, row=row, activity=store.segments.activity[row])
    return whole[thin(whole, np.arange(len(whole)), seed=0)]


def _calibrated(scored: Scored, calibrations: Calibrations) -> tuple[np.ndarray, np.ndarray]:
    """The scores, and for each row whether the answer is none."""
    examples = scored.examples
    scores, none = np.empty((len(examples), len(examples.classes)), np.float32), np.zeros(len(examples), bool)
    for groups, calibration in calibrations:
        own = np.flatnonzero(np.isin(examples.group, groups))
        for rows in np.array_split(own, 1 + len(own) * len(examples.classes) // CACHED_SCORES):
            scores[rows] = calibration.scores(logits := scored.logits[rows], "segment")
            answers = calibration.answers(logits, "segment")
            none[rows[answers.row[answers.label == NO_CLASS]]] = True
    return scores, none


def score_figures(labelled: Scored, whole: Scored | None, calibrations: Calibrations) -> dict[str, Any]:
    """For JSON. `whole` holds `every_segment` of the same recordings. Means are over the species that were tested."""
    labelled = labelled.each_segment_once()
    examples, (scores, none) = labelled.examples, _calibrated(labelled, calibrations)
    truth, species = examples.truth(), species_mask(examples.classes)
    tested = np.flatnonzero(species & truth.any(axis=0) & ~truth.all(axis=0))
    pairs = {examples.classes[i]: average_precision_and_auc(scores[:, i].copy(), truth[:, i].copy()) for i in tested}
    means = np.mean(list(pairs.values()), axis=0).tolist() if pairs else [None, None]
    calibration = {"labelled_segments": calibration_error(scores, examples)}
    if whole:
        calibration["all_segments"] = calibration_error(_calibrated(whole, calibrations)[0], whole.examples)
    sides = {"species": species[examples.label], "background": ~species[examples.label]}
    return {
        "map": means[0],
        "roc_auc": means[1],
        "classes": {name: {"average_precision": ap, "roc_auc": auc} for name, (ap, auc) in pairs.items()},
        "answered_none": {name: float(none[rows].mean()) for name, rows in sides.items() if rows.any()},
        "calibration": calibration,
    }
