"""A review's answers as a data set, read as `heads train` reads them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from heads.data.dataset import Dataset
from heads.data.denials import are_background, background_class, sought
from heads.data.examples import Examples, other_labels
from heads.models.background import species_mask


class Answer(NamedTuple):
    row: int  # in the store
    label: str
    present: bool  # false for "not this species"


def with_background(answers: Sequence[Answer]) -> list[Answer]:
    """The same answers in the same order, but a yes for background in place of each no that counts as one."""
    sizes, named = Counter(a.label for a in answers if a.present), {a.row for a in answers if a.present}
    species, background = sought(sizes), background_class(sizes)
    bare = {a for a in answers if a.label in species and a.row not in named}
    if not are_background(len({a.row for a in bare}), (sizes[name] for name in species)):
        return list(answers)
    return [Answer(a.row, background, True) if a in bare else a for a in answers]


def as_dataset(answers: Sequence[Answer], features: list[np.ndarray]) -> Dataset:
    """`features` has an array for each branch, with a row for each answer. At least one answer must be a yes."""
    classes = sorted({answer.label for answer in answers if answer.present})
    number_of = {name: number for number, name in enumerate(classes)}

    def part(present: bool) -> Dataset:
        which = [i for i, answer in enumerate(answers) if answer.present == present and answer.label in number_of]
        row, label = np.array([(answers[i].row, number_of[answers[i].label]) for i in which], int).reshape(-1, 2).T
        unused = np.zeros(len(which), int)  # a ridge fit reads only the rows and their classes
        others = other_labels(row, label, species_mask(classes))
        examples = Examples(classes, [], row, label, unused, unused, unused, unused, unused, others)
        return Dataset(examples, [values[which] for values in features])

    return replace(part(True), absent=part(False) or None)
