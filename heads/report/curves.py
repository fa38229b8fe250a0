"""Learning curves: figures against the number of labels, with their spread over seeds."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from heads.report.labels import shorten
from heads.report.plots import add_legend, series_style
from heads.sweeps.results import Run

MOST_CURVES, MOST_SIZES_BESIDE = 8, 5
AXIS_TITLES = {"accuracy": "Accuracy per segment (%)", "macro_f1": "Macro F1 per segment (%)"}

Grid = dict[int | None, dict[str, list[Run]]]  # size -> configuration -> a run for each seed


class Step(NamedTuple):
    """One sample size: what was asked for, and what the runs really had."""

    asked: str
    segments: str
    recordings: str
    figures: dict[str, dict[str, np.ndarray]]  # configuration -> figure -> a value for each seed


def arrange(runs: list[Run]) -> Grid:
    """Sizes ascend, with "every label" last. Configurations keep their order."""
    grid: Grid = {}
    for run in sorted(runs, key=lambda run: (run.n_per_class is None, run.n_per_class or 0, run.seed)):
        grid.setdefault(run.n_per_class, {}).setdefault(run.name, []).append(run)
    return grid


def describe_step(configurations: dict[str, list[Run]]) -> Step:
    runs, figures = [run for seeds in configurations.values() for run in seeds], {}
    for name, seeds in configurations.items():
        measured = [run.scored.figures() for run in seeds]
        figures[name] = {key: np.array([one[key] for one in measured]) for key in AXIS_TITLES}
    segments, recordings = _span([r.train_segments for r in runs]), _span([r.train_recordings for r in runs])
    return Step(str(runs[0].n_per_class or "all"), segments, recordings, figures)


def _span(counts: list[int]) -> str:
    return "\N{EN DASH}".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def draw_curves(steps: list[Step], names: list[str]) -> Figure:
    """Sizes are evenly spaced, since "all" has no place on a scale."""
    beside = len(steps) <= MOST_SIZES_BESIDE
    figure = Figure((8.2, 3.0) if beside else (8.2, 5.6))
    margins = {"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0.16, "hspace": 0.3}
    panels = figure.subplots(*((1, 2) if beside else (2, 1)), sharey=True, gridspec_kw=margins)
    for axes, (key, title) in zip(panels, AXIS_TITLES.items(), strict=True):
        lines = []
        for series, name in enumerate(names):
            x = np.array([index for index, step in enumerate(steps) if name in step.figures])
            seeds, style = [100 * steps[index].figures[name][key] for index in x], series_style(series)
            low, mean, high = ([measure(values) for values in seeds] for measure in (np.min, np.mean, np.max))
            axes.fill_between(x, low, high, color=style["color"], alpha=0.13, linewidth=0)
            lines += axes.plot(x, mean, linewidth=1.5, markersize=4.5, zorder=3 - series / 100, **style)
        axes.set(ylabel=title, xlim=(-0.4, len(steps) - 0.6))
        axes.set_xticks(range(len(steps)), [f"{s.asked}\n{s.segments}\n{s.recordings}" for s in steps], size=8)
        axes.tick_params(labelleft=True)
        axes.grid(axis="y")
    rows = "asked per class\nsegments used\nrecordings used"
    for axes in panels[:1] if beside else panels:
        axes.annotate(rows, (0, 0), (-4, -7), "axes fraction", "offset points", ha="right", va="top", size=8)
    below = -0.6 / figure.get_figheight()
    add_legend(figure, lines, shorten(names, 44), bbox_to_anchor=(0, below), ncols=3)
    return figure
