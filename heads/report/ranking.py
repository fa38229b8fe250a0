"""Configurations in order of accuracy, and which of their differences are more than noise."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from heads.intervals import Interval, around, fraction_around, number_from_zero, resample
from heads.plot_style import ACCENT, GREY, INK
from heads.report.labels import shorten
from heads.report.plots import add_legend
from heads.sweeps.results import Run

MOST_PLOTTED = 30
BEST, TIED, BEHIND, UNKNOWN = "best", "within noise", "behind", "cannot tell"


class Place(NamedTuple):
    runs: list[Run]  # one for each seed
    accuracy: Interval
    difference: Interval  # from the best
    verdict: str
    ahead_of: str  # the places that it leads by more than noise, such as "3, 5-7"


def rank(configurations: list[list[Run]]) -> list[Place]:
    """Best first. Each draw takes the same groups and the same seeds for all, so their shared luck cancels."""
    group, groups = number_from_zero(configurations[0][0].scored.examples.group)
    group_draws = np.array(list(resample(groups)))
    tested = group_draws @ np.bincount(group)
    seed_draws = {seeds: np.array(list(resample(seeds, seed=1))) for seeds in set(map(len, configurations))}

    def accuracy(runs: list[Run]) -> float:
        return float(np.mean([run.scored.rank == 0 for run in runs]))

    def accuracy_draws(runs: list[Run]) -> np.ndarray:
        right = np.array([np.bincount(group, run.scored.rank == 0) for run in runs])
        return (group_draws @ right.T * seed_draws[len(runs)]).mean(axis=1) / tested

    ordered = sorted(configurations, key=accuracy, reverse=True)
    values, draws = [accuracy(runs) for runs in ordered], [accuracy_draws(runs) for runs in ordered]

    def difference(later: int, earlier: int) -> Interval:
        return around(values[later] - values[earlier], draws[later] - draws[earlier], groups, least=-1.0)

    places = []
    for index, runs in enumerate(ordered):
        from_best = difference(index, 0)
        verdict = BEST if index == 0 else UNKNOWN if groups < 2 else BEHIND if from_best.high < 0 else TIED
        beaten = [later + 1 for later in range(index + 1, len(ordered)) if difference(later, index).high < 0]
        interval = fraction_around(values[index], draws[index], groups)
        places.append(Place(runs, interval, from_best, verdict, _as_ranges(beaten)))
    return places


def _as_ranges(numbers: list[int]) -> str:
    spans = [[number for _, number in span] for _, span in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{span[0]}\N{EN DASH}{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def draw_ranking(places: list[Place]) -> Figure:
    places = places[:MOST_PLOTTED]
    figure = Figure((6.2, 0.26 * len(places) + 0.2))
    left, right = figure.subplots(1, 2, gridspec_kw={"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0.08})
    lines = {}
    for row, place in enumerate(places):
        colour, fill = (GREY, "white") if place.verdict in (BEHIND, UNKNOWN) else (ACCENT, ACCENT)
        marker = "D" if place.verdict == BEST else "o"
        for axes, interval in ((left, place.accuracy), (right, place.difference)):
            axes.plot([100 * interval.low, 100 * interval.high], [row, row], color=colour, linewidth=1.4)
            (lines[place.verdict],) = axes.plot(100 * interval.value, row, marker, color=colour, mfc=fill, ms=5.5)
    right.axvline(0, color=INK, linewidth=0.7, zorder=1)
    for axes, title in ((left, "Accuracy per segment (%)"), (right, "Paired difference from the best (points)")):
        axes.set(xlabel=title, ylim=(len(places) - 0.4, -0.6), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")
    left.set_yticks(range(len(places)), shorten([place.runs[0].name for place in places], 48))
    left.tick_params(axis="y", length=0)
    add_legend(figure, list(lines.values()), list(lines), bbox_to_anchor=(1, 1), handletextpad=0.1)
    return figure
