"""Dividing the examples three ways, by whole groups."""

import logging
from typing import NamedTuple

import numpy as np

from featstore import UsageError, name_some
from heads.data.examples import Examples
from heads.data.splits import Split, cross_validation, draw, fixed_split

log = logging.getLogger("heads")
VALIDATION_FOLDS = 5
NOTHING = np.empty(0, int)


class Division(NamedTuple):
    """Indices into the examples."""

    train: np.ndarray
    validation: np.ndarray  # sets the rate, the best epoch and the calibration
    test: np.ndarray  # gives the figures, and nothing else
    allowed: np.ndarray  # what `train` and `validation` were drawn from
    method: str


def divide(examples: Examples, n_per_class: int | None, seed: int) -> Division:
    split = fixed_split(examples) or Split(np.arange(len(examples)), NOTHING)
    tested, groups = (len(np.unique(group)) for group in (examples.group[split.test], examples.group))
    given = (examples.split == "test").any()
    method = "the labels' test split" if given else f"a test split of {tested} of {groups} groups"
    if untrained := [name for name, count in examples[split.train].counts().items() if not count["segments"]]:
        raise UsageError(f"{name_some(untrained)} is only in the test groups. Label it in another group, or drop it.")

    sample = draw(examples, split.train, n_per_class, seed)
    label = examples.label[sample]
    for train, validation in cross_validation(label, examples.group[sample], VALIDATION_FOLDS, seed):
        if np.isin(label, label[train]).all():
            return Division(sample[train], sample[validation], split.test, split.train, method)
    log.warning("No group can be spared for validation: the training loss stands in, and scores are not calibrated.")
    return Division(sample, NOTHING, split.test, split.train, method)
