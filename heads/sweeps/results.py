"""What a sweep gives."""

from dataclasses import dataclass
from typing import NamedTuple

from heads.data.dataset import Dataset
from heads.metrics import Scored
from heads.models.model import Model


@dataclass(frozen=True)
class Run:
    """One head. All runs of a sweep are scored on the same examples, in the same order."""

    name: str  # of its configuration, which it shares with the runs of other sample sizes and seeds
    features: str
    fusion: str  # "none" for a single branch
    classifier: str
    n_per_class: int | None  # None: every label allowed
    seed: int
    train_segments: int  # all that it saw, for validation too
    train_recordings: int
    parameters: int
    ms_per_sample: float
    scored: Scored


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str


class Showcase(NamedTuple):
    """A run with its model and its test data, to look inside."""

    run: Run
    model: Model
    test: Dataset


@dataclass(frozen=True)
class Sweep:
    labels: str  # where they came from
    split: str  # how the test examples were chosen, in words
    optimistic: bool  # true if segments of one recording lie on both sides
    runs: list[Run]
    tables: list[Table]
    showcases: list[Showcase]  # the best configuration first, then the best fusion if that is another
    not_evaluated: list[str]  # classes
