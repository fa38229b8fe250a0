"""Dividing examples between training and testing, by whole groups, and drawing samples of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from featstore import UsageError
from heads.data.examples import Examples
from heads.models.recordings import MOST_ACTIVE

TEST_FOLDS, TEST_SEED = 3, 0
MOST_TESTED, FEWEST_TESTED_PER_CLASS = 20_000, 20


class Split(NamedTuple):
    """Indices into the examples."""

    train: np.ndarray
    test: np.ndarray


def assign_folds(label: np.ndarray, group: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each example. Groups stay whole, and each class is spread as evenly as its groups allow."""
    group = np.unique(group, return_inverse=True)[1]
    pair, pair_size = np.unique(group * (label.max() + 1) + label, return_counts=True)
    pair_group, pair_label = np.divmod(pair, label.max() + 1)
    pair_share = pair_size / np.bincount(label)[pair_label]
    bounds = np.searchsorted(pair_group, np.arange(group.max() + 2))
    shares, fold_of = np.zeros((folds, label.max() + 1)), np.zeros(group.max() + 1, int)
    random = np.random.default_rng(seed)
    # Large groups go first, while there is room to balance them; the jitter makes seeds differ.
    weight = np.maximum.reduceat(pair_share, bounds[:-1]) * random.uniform(0.5, 1.5, len(fold_of))
    sizes = np.zeros(folds)
    for index in np.argsort(-weight):
        pairs = slice(bounds[index], bounds[index + 1])
        fold_of[index] = fold = np.lexsort((sizes, shares[:, pair_label[pairs]] @ pair_share[pairs]))[0]
        shares[fold, pair_label[pairs]] += pair_share[pairs]
        sizes[fold] += pair_size[pairs].sum()
    return fold_of[group]


def cross_validation(label: np.ndarray, group: np.ndarray, folds: int, seed: int) -> Iterator[Split]:
    """Each group is tested once. An example is not tested if no other fold has its class."""
    fold_of = assign_folds(label, group, folds, seed)
    for fold in range(folds):
        held_out = fold_of == fold
        testable = held_out & np.isin(label, label[~held_out])
        held_out &= np.isin(group, group[testable])  # a group with nothing to test is better trained on
        if testable.any():
            yield Split(np.flatnonzero(~held_out), np.flatnonzero(testable))


def given_split(examples: Examples) -> Split | None:
    """The split that the labels state, if they hold out anything."""
    test = examples.split == "test"
    if not test.any():
        return None
    if test.all():
        raise UsageError("every label is in the test split. Mark some as train, or use `heads evaluate`.")
    if len(shared := np.intersect1d(examples.group[test], examples.group[~test])):
        raise UsageError(
            f"{len(shared)} groups or identical recordings are in both the train and the test split. "
            "Keep each on one side, or drop the split column."
        )
    return Split(np.flatnonzero(~test), np.flatnonzero(test & np.isin(examples.label, examples.label[~test])))


def fixed_split(examples: Examples) -> Split | None:
    """The labels' own split, else a third of the groups. Sweeps and `finetune` share it, so their figures compare."""
    return given_split(examples) or next(cross_validation(examples.label, examples.group, TEST_FOLDS, TEST_SEED), None)


def thin(examples: Examples, among: np.ndarray, seed: int) -> np.ndarray:
    """Enough of `among` to test on. A class over its share keeps random recordings, and random segments of long ones.

    Unlike `draw` it ignores activity, which would flatter the figures.
    """
    if len(among) <= MOST_TESTED:
        return among
    most, random = max(MOST_TESTED // len(examples.classes), FEWEST_TESTED_PER_CLASS), np.random.default_rng(seed)
    among = random.permutation(among)
    label, recording = examples.label[among], examples.recording[among]
    turn = _count_before(label, recording) // MOST_ACTIVE
    order = np.lexsort((random.random(recording.max() + 1)[recording], turn))
    return np.sort(among[order[_count_before(label[order]) < most]])


def draw(examples: Examples, among: np.ndarray, n_per_class: int | None, seed: int) -> np.ndarray:
    """Up to `n_per_class` of `among` for each class, spread over recordings and groups, the most active first.

    With one seed, a smaller sample is part of every larger one.
    """
    if n_per_class is None:
        return among
    label, group, recording = examples.label[among], examples.group[among], examples.recording[among]
    random = np.random.default_rng(seed)
    turn = _count_before(label, recording)  # every recording gives one before any gives a second
    first_of_recording = np.maximum.accumulate(np.where(turn == 0, np.arange(len(among)), 0))
    luck = random.random(len(among))[first_of_recording]
    shuffled = np.argsort(luck, kind="stable")
    turn_in_group = np.empty(len(among), int)
    turn_in_group[shuffled] = _count_before(label[shuffled], turn[shuffled], group[shuffled])
    order = np.lexsort((random.random(group.max() + 1)[group], turn_in_group, turn))
    return np.sort(among[order[_count_before(label[order]) < n_per_class]])


def draw_absent(examples: Examples, split: Split, n_per_class: int | None = None, seed: int = 0) -> np.ndarray:
    """The indices into `examples.absent` that a fit for `split` may learn from: none of a tested group."""
    if not (absent := examples.absent):
        return np.empty(0, int)
    tested = np.r_[examples.group[split.test], *(part.group[part.split == "test"] for part in (examples, absent))]
    allowed = np.flatnonzero(~np.isin(absent.group, tested))
    return draw(absent, allowed, n_per_class, seed) if len(allowed) else allowed


def _count_before(*keys: np.ndarray) -> np.ndarray:
    """For each item, how many earlier items have the same keys."""
    order, place = np.lexsort(keys), np.arange(len(keys[0]))
    begins_kind = np.logical_or.reduce([np.diff(key[order], prepend=-1) != 0 for key in keys])
    counts = np.empty(len(order), int)
    counts[order] = place - np.maximum.accumulate(np.where(begins_kind, place, 0))
    return counts
