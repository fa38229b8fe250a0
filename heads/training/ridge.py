"""The ridge classifier, in closed form, and the inner validation that chooses its strength and the branch weights."""

from collections.abc import Iterator
from functools import cache, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
import scipy.linalg

from heads.data.dataset import Dataset
from heads.data.examples import Examples
from heads.data.splits import cross_validation, draw
from heads.models.fusions import join
from heads.models.kernel import KernelNetwork, likeness
from heads.models.model import Model, prepare_branches
from heads.models.network import Network, Parameters
from heads.models.scores import fit_gain
from heads.training.scaling import balancing_weights, blocks, fit_scaling

INNER_FOLDS = 3
MOST_VALIDATION_ROWS = 2000
STRENGTHS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # for rows of unit length
USUAL_STRENGTH = 0.5
ADDED_SHARES = (0.1, 0.25, 0.5)
MOST_KERNEL_VALUES = 4_500_000  # the head keeps its training rows
KERNEL_MARGIN = 0.98  # it is the larger head, so a tie is not enough


class Tuning(NamedTuple):
    strength: float
    shares: tuple[float, ...]  # of each branch in a row's squared length
    kernel: bool = False


def solve(matrix: np.ndarray, diagonal: np.ndarray | float, right: np.ndarray) -> np.ndarray:
    """Overwrites `matrix`, which is symmetric."""
    matrix[np.diag_indices_from(matrix)] += diagonal
    factor = scipy.linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, right, check_finite=False)


def _targets(examples: Examples) -> np.ndarray:
    return examples.truth() - np.float32(1 / len(examples.classes))


def _prepared(scaling: Parameters, features: list[np.ndarray], rows: slice | np.ndarray) -> list[np.ndarray]:
    return prepare_branches(scaling, [values[rows] for values in features])


def _all_rows(scaling: Parameters, data: Dataset) -> np.ndarray:
    """The examples, and then the absent ones."""
    parts = [data, data.absent] if data.absent else [data]
    return np.concatenate([join(prepare_branches(scaling, part.features)) for part in parts])


def _denials(data: Dataset) -> Iterator[tuple[int, np.ndarray, float]]:
    """Each class that has no rows, their indices, and the weight of each: together at most that of a class."""
    denied = data.absent.examples.label if data.absent else np.empty(0, int)
    for label in np.unique(denied).tolist():
        own = np.flatnonzero(denied == label)
        yield label, own, min(1.0, len(data) / len(np.unique(data.examples.label)) / len(own))


def _solve_over_rows(kernel: np.ndarray, data: Dataset, strength: float) -> np.ndarray:
    """A coefficient for each of `_all_rows` and each class. One factoring serves all classes, by block elimination."""
    count, classes = len(data), len(data.examples.classes)
    cross, solution = kernel[:count, count:], np.zeros((len(kernel), classes), np.float32, order="F")
    diagonal = strength / balancing_weights(data.examples.label)
    solved = solve(kernel[:count, :count], diagonal, np.c_[_targets(data.examples), cross])
    solution[:count] = solved[:, :classes]
    for label, own, weight in _denials(data):
        explained = solved[:, classes + own]
        rest = kernel[np.ix_(count + own, count + own)] - cross[:, own].T @ explained
        solution[count + own, label] = solve(rest, strength / weight, -1 / classes - solved[:, label] @ cross[:, own])
        solution[:count, label] -= explained @ solution[count + own, label]
    return solution


def _solve_over_features(data: Dataset, scaling: Parameters, strength: float, width: int) -> np.ndarray:
    classes, weights = len(data.examples.classes), balancing_weights(data.examples.label)
    gram, right = np.zeros((width, width)), np.zeros((width, classes))
    for rows in blocks(len(data)):
        root = np.sqrt(weights[rows])[:, None]
        x = join(_prepared(scaling, data.features, rows)) * root
        gram += x.T @ x
        right += x.T @ (_targets(data.examples[rows]) * root)
    solution = solve(gram.copy(), strength, right)
    for label, own, weight in _denials(data):
        assert data.absent
        own_gram = gram.copy()
        for rows in blocks(len(own)):
            x = join(_prepared(scaling, data.absent.features, own[rows]))
            own_gram += weight * (x.T @ x)
            right[:, label] -= weight / classes * x.sum(axis=0)
        solution[:, label] = solve(own_gram, strength, right[:, label])
    return solution.astype(np.float32)


def fit_ridge(data: Dataset, scaling: Parameters, strength: float) -> Model:
    """Class-balanced least squares, solved over rows or over features, whichever are fewer.

    A row of `data.absent` counts against its own class, and plays no part in the fit of any other.
    """
    widths, classes = tuple(values.shape[1] for values in data.features), len(data.examples.classes)
    if len(data) + len(data.absent or ()) <= sum(widths):
        x = _all_rows(scaling, data)
        solution = x.T @ _solve_over_rows(x @ x.T, data, strength)
    else:
        solution = _solve_over_features(data, scaling, strength, sum(widths))
    parameters = {"layer0.weight": solution, "layer0.bias": np.zeros((1, classes), np.float32)}
    return Model(scaling, Network(widths, classes, hidden=()), parameters, strength)


def fit_kernel_ridge(data: Dataset, scaling: Parameters, strength: float) -> Model:
    x, classes = _all_rows(scaling, data), len(data.examples.classes)
    solution = _solve_over_rows(likeness(x @ x.T), data, strength)
    parameters = {"rows": x.T, "layer0.weight": solution, "layer0.bias": np.zeros((1, classes), np.float32)}
    widths = tuple(values.shape[1] for values in data.features)
    return Model(scaling, KernelNetwork(widths, classes, hidden=()), parameters, strength)


def tune(data: Dataset, seed: int, *, try_kernel: bool = False) -> Tuning:
    """Cross-validate within `data`, by group: start from the best branch, and add others only as far as they help."""
    branches, classes = len(data.features), len(data.examples.classes)
    width = sum(values.shape[1] for values in data.features)
    try_kernel &= len(data) + len(data.absent or ()) <= min(
        MOST_VALIDATION_ROWS, MOST_KERNEL_VALUES // (width + classes)
    )
    if len(data) > MOST_VALIDATION_ROWS:
        data = data[draw(data.examples, np.arange(len(data)), max(3, MOST_VALIDATION_ROWS // classes), seed)]
    label, group = data.examples.label, data.examples.group
    splits = list(cross_validation(label, group, INNER_FOLDS, seed))
    if not splits:
        return Tuning(USUAL_STRENGTH, (1 / branches,) * branches)

    kernels = []  # for each split and branch: (training and test rows, training rows)
    for train, test in splits:
        scaling = fit_scaling([values[train] for values in data.features], label[train], np.ones(branches))
        kernels.append([x @ x[: len(train)].T for x in _prepared(scaling, data.features, np.r_[train, test])])
    tested = np.concatenate([split.test for split in splits])

    @cache
    def loss(tuning: Tuning) -> float:
        logits = []
        for (train, _), parts in zip(splits, kernels, strict=True):
            kernel = reduce(iadd, (share * part for share, part in zip(tuning.shares, parts, strict=True) if share))
            kernel = likeness(kernel) if tuning.kernel else kernel
            diagonal = tuning.strength / balancing_weights(label[train])
            logits.append(kernel[len(train) :] @ solve(kernel[: len(train)], diagonal, _targets(data.examples[train])))
        return fit_gain(np.concatenate(logits), label[tested], len(np.unique(group[tested])))[1]

    alone = [Tuning(USUAL_STRENGTH, tuple(row)) for row in np.eye(branches).tolist()]
    best, *others = sorted(alone, key=loss) if branches > 1 else alone
    for other in others:
        pairs = list(zip(best.shares, other.shares, strict=True))
        mixes = [best._replace(shares=tuple((1 - added) * a + added * b for a, b in pairs)) for added in ADDED_SHARES]
        best = min([best, *mixes], key=loss)
    for step in (1, -1):  # walk downhill from the usual strength
        index = STRENGTHS.index(best.strength) + step
        while 0 <= index < len(STRENGTHS) and loss(nearby := best._replace(strength=STRENGTHS[index])) < loss(best):
            best, index = nearby, index + step
    if try_kernel and loss(curved := best._replace(kernel=True)) < KERNEL_MARGIN * loss(best):
        return curved
    return best
