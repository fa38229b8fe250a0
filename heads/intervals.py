"""Bootstrap intervals over whole groups: neither segments nor the recordings of a group are independent."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from heads.metrics import FIGURES, Scored

DRAWS = 1000
TAIL = 0.025  # on each side of a 95% interval


class Interval(NamedTuple):
    value: float
    low: float  # NaN if there is nothing to resample
    high: float


def resample(items: int, seed: int = 0) -> Iterator[np.ndarray]:
    """For each draw, how often each of the items was drawn."""
    random = np.random.default_rng(seed)
    for _ in range(DRAWS):
        yield np.bincount(random.integers(items, size=items), minlength=items).astype(float)


def number_from_zero(group: np.ndarray) -> tuple[np.ndarray, int]:
    """Each example's group, renumbered with no gaps, and how many groups there are."""
    names, numbers = np.unique(group, return_inverse=True)
    return numbers, len(names)


def around(value: float, draws: np.ndarray, groups: int, least: float = 0.0) -> Interval:
    """The middle 95% of the draws, moved so that their median lies on the value.

    A draw lacks a third of the groups, and with them some rare classes, which biases macro averages.
    """
    if groups < 2:
        return Interval(value, np.nan, np.nan)
    low, median, high = np.quantile(draws, [TAIL, 0.5, 1 - TAIL])
    return Interval(value, max(float(value + low - median), least), min(float(value + high - median), 1.0))


def fraction_around(value: float, draws: np.ndarray, groups: int) -> Interval:
    """All right, or all wrong, is so in every draw, but is no certainty: there the exact binomial bound stands in."""
    if groups < 2 or 1e-9 < value < 1 - 1e-9:
        return around(value, draws, groups)
    bound = TAIL ** (1 / groups)
    return Interval(1.0, bound, 1.0) if value > 0.5 else Interval(0.0, 0.0, 1 - bound)


def figure_intervals(scored: Scored) -> dict[str, Interval]:
    """Each of `FIGURES`, with its interval."""
    group, groups = number_from_zero(scored.examples.group)
    values, draws = scored.figures(), [scored.figures(counts[group]) for counts in resample(groups)]
    return {name: fraction_around(values[name], np.array([draw[name] for draw in draws]), groups) for name in FIGURES}
