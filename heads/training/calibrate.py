"""Fitting a calibration, and each class's thresholds, to held-out logits."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from heads.data.splits import assign_folds
from heads.metrics import Scored
from heads.models.background import species_mask
from heads.models.calibration import PRECISIONS, Calibration
from heads.models.scores import MOST_CALIBRATION_CELLS, fit_gain, softmax

FOLDS = 5
CLASS_OFFSET_PRIOR = 2.0  # the inverse variance of a class's own offset around the common one
PRIOR_DETECTIONS = 2
SHARPENINGS, DOUBTS = np.geomspace(0.8, 2.5, 13), np.linspace(0, 0.3, 16)


def uncalibrated(classes: list[str]) -> Calibration:
    return Calibration(species_mask(classes), {"segment": 1.0, "recording": 1.0})


def fit_calibration(scored: Scored) -> Calibration:
    segments = scored.each_segment_once()
    calibration = _fit_levels({"segment": segments, "recording": scored.per_recording()})
    return replace(calibration, thresholds=_fit_thresholds(calibration, segments))


def cross_fit(scored: Scored, seed: int) -> list[tuple[np.ndarray, Calibration]]:
    """Sets of groups, each with a calibration of segments that was fitted without them."""
    scored = scored.each_segment_once()
    group = scored.examples.group
    fold_of = assign_folds(scored.examples.label, group, FOLDS, seed)
    if len(folds := np.unique(fold_of)) < 2:
        return [(group, uncalibrated(scored.examples.classes))]
    return [(np.unique(group[fold_of == fold]), _fit_levels({"segment": scored[fold_of != fold]})) for fold in folds]


def _fit_levels(levels: dict[str, Scored]) -> Calibration:
    examples = levels["segment"].examples
    species, gains, offsets, doubts = species_mask(examples.classes), {}, {}, {}
    for level, scored in levels.items():
        groups = len(np.unique(scored.examples.group))
        if examples.multi_label:
            gains[level], offsets[level] = _fit_sigmoids(scored, groups)
            continue
        step = scored.logits.size // MOST_CALIBRATION_CELLS + 1
        logits, label = scored.logits[::step, : len(species)], scored.examples.label[::step]
        gain = fit_gain(logits, label, groups)[0]
        if not species.all():
            gain, offsets[level] = _fit_background(logits, label, groups, gain, species)
        gains[level], doubts[level] = _fit_doubt(logits, label, groups, gain, offsets.get(level, 0.0))
    return Calibration(species, gains, offsets, None, examples.multi_label, doubts)


def _fit_background(
    logits: np.ndarray, label: np.ndarray, groups: int, gain: float, species: np.ndarray
) -> tuple[float, np.ndarray]:
    """The gain again, and an offset for background: training gives it one class's weight, however common it is."""
    quiet, offsets = ~species[label], np.zeros(len(species), np.float32)
    for _ in range(8 if quiet.any() and not quiet.all() else 0):
        chance = softmax(logits * gain + offsets)[:, ~species].sum(axis=1)
        offsets[~species] += np.clip((quiet - chance).sum() / ((chance * (1 - chance)).sum() + 1), -1, 1)
        gain = fit_gain(logits, label, groups, offsets)[0]
    return gain, offsets


def _fit_doubt(
    logits: np.ndarray, label: np.ndarray, groups: int, gain: float, offsets: np.ndarray | float
) -> tuple[float, float]:
    """A sharper gain, and a share of the score to spread evenly, such that the best class's score is right.

    Some segments hold another species than their label. A gain alone allows for them by making every answer timid.
    """
    classes, softening, losses = logits.shape[1], 1 / (groups + 2), {}
    for sharper in (gain * SHARPENINGS).tolist():
        chances = softmax(logits * sharper + offsets)
        right = (1 - softening) * (chances.argmax(axis=1) == label) + softening / classes
        score = np.clip(chances.max(axis=1) * (1 - DOUBTS[:, None]) + DOUBTS[:, None] / classes, 1e-6, 1 - 1e-6)
        loss = -(np.log(score) @ right + np.log(1 - score) @ (1 - right))
        losses[sharper, float(DOUBTS[loss.argmin()])] = loss.min()
    return min(losses, key=losses.__getitem__)


def _fit_sigmoids(scored: Scored, groups: int) -> tuple[float, np.ndarray]:
    """Platt scaling by Newton's method: one gain, and for each class an offset that is drawn to their mean."""
    scored = scored[np.arange(0, len(scored.logits), scored.logits.size // (4 * MOST_CALIBRATION_CELLS) + 1)]
    truth, doubt = scored.examples.truth(), 1 / (groups + 2)
    logits, target = scored.logits[:, : truth.shape[1]].astype(float), (1 - doubt) * truth + doubt * truth.mean()

    def loss(gain: float, offsets: np.ndarray) -> float:
        odds = gain * logits + offsets
        return (np.logaddexp(0, odds) - target * odds).sum() + CLASS_OFFSET_PRIOR / 2 * offsets.var() * len(offsets)

    gain, offsets = 0.0, np.full(truth.shape[1], np.log(target.mean() / (1 - target.mean() + 1e-9)))
    least, spread = loss(gain, offsets), CLASS_OFFSET_PRIOR * (np.eye(len(offsets)) - 1 / len(offsets))
    for _ in range(30):
        chance = expit(gain * logits + offsets)
        error, curve = chance - target, chance * (1 - chance)
        mixed = (curve * logits).sum(axis=0)
        hessian = np.block([[(curve * logits**2).sum(), mixed], [mixed[:, None], np.diag(curve.sum(axis=0)) + spread]])
        slope = np.r_[(error * logits).sum(), error.sum(axis=0) + spread @ offsets]
        step = np.linalg.solve(hessian + 1e-6 * np.eye(len(slope)), slope)
        while (reached := loss(gain - step[0], offsets - step[1:])) > least + 1e-6:
            step /= 2
        gain, offsets, gained, least = gain - step[0], offsets - step[1:], least - reached, reached
        if gained < 1e-3:
            break
    return max(float(gain), 1e-3), offsets.astype(np.float32)  # a negative gain would reverse the order


def _fit_thresholds(calibration: Calibration, scored: Scored) -> np.ndarray:
    """(`PRECISIONS`, class): the lowest score from which a class's held-out detections are that often right.

    A few detections prove little, so some are added that are right as often as the threshold itself says.
    """
    scores, truth = calibration.scores(scored.logits, "segment"), scored.examples.truth()
    best = calibration.best(scored.logits, "segment")
    thresholds = np.empty((len(PRECISIONS), truth.shape[1]), np.float32)
    for index in range(truth.shape[1]):
        rows = slice(None) if calibration.multi_label else best == index
        order = np.argsort(-scores[rows, index], kind="stable")
        score, right = scores[rows, index][order], truth[rows, index][order]
        detections = np.searchsorted(-score, -score[right], "right")  # a threshold takes all that tie with it
        precision = (np.cumsum(right)[detections - 1] + PRIOR_DETECTIONS * score[right]) / (
            detections + PRIOR_DETECTIONS
        )
        reached = np.where(precision >= PRECISIONS[:, None], score[right], np.inf).min(axis=1, initial=np.inf)
        above_all = np.maximum(PRECISIONS, score.max(initial=0) + 1e-6)
        thresholds[:, index] = np.minimum(reached, above_all)
    return thresholds
