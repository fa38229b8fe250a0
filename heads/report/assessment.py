"""All that both reports say about one model's held-out predictions."""

from typing import NamedTuple

import numpy as np

from featstore import Store
from heads.data.examples import Examples
from heads.intervals import Interval, figure_intervals
from heads.metrics import Scored
from heads.models.background import species_mask
from heads.models.calibration import Calibration
from heads.report.confusion import Confusion, describe_confusion
from heads.report.mistakes import Mistake, describe_mistakes
from heads.report.plots import PlotFolder


class Size(NamedTuple):
    classes: int
    segments: int
    recordings: int
    groups: int


class Level(NamedTuple):
    """Figures per segment, or per recording."""

    tested: int
    figures: dict[str, Interval]
    per_class: dict[str, np.ndarray]
    commonest_share: float  # the accuracy of always naming the commonest class


class Assessment(NamedTuple):
    size: Size
    counts: dict[str, dict[str, int]]  # by class
    levels: dict[str, Level]
    confusion: Confusion
    wrong_segments: int
    mistakes: list[Mistake]


def size_of(examples: Examples) -> Size:
    classes, recordings, groups = (len(np.unique(v)) for v in (examples.label, examples.recording, examples.group))
    return Size(classes, len(examples), recordings, groups)


def assess(plots: PlotFolder, store: Store, scored: Scored, calibration: Calibration | float) -> Assessment:
    """A bare number is a gain on the logits."""
    if not isinstance(calibration, Calibration):
        species = species_mask(scored.examples.classes)
        calibration = Calibration(species, {"segment": calibration})
    return Assessment(
        size_of(scored.examples),
        scored.examples.counts(),
        {"recording": _level(scored.per_recording()), "segment": _level(scored)},
        describe_confusion(plots, scored),
        int(np.count_nonzero(scored.rank)),
        describe_mistakes(store, scored, calibration),
    )


def _level(scored: Scored) -> Level:
    per_class, count = scored.per_class(), len(scored.examples)
    return Level(count, figure_intervals(scored), per_class, per_class["support"].max() / count)
