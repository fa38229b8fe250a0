"""Which classes are taken for which."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure

from heads.metrics import Scored
from heads.plot_style import ACCENT, INK, RULE
from heads.report.labels import shorten
from heads.report.plots import Plot, PlotFolder

MOST_NAMED, CLOSEST_CLASSES, MOST_PAIRS = 32, 20, 8
SHADES = LinearSegmentedColormap.from_list("shades", ["#ffffff", "#8fd0c4", ACCENT, "#073b3f"])
PERCENT_TO_SHADE = PowerNorm(0.7, 0, 100)  # errors are small shares, and would be too pale on a linear scale


class Pair(NamedTuple):
    true: str
    predicted: str
    segments: int
    recordings: int
    share: float  # of the true class's segments


class Confusion(NamedTuple):
    whole: Plot
    named: bool  # false if its classes are numbered
    closest: Plot | None  # the most confused classes, if there are too many to name them all
    pairs: list[Pair]


def confusion_counts(scored: Scored) -> np.ndarray:
    """(true, predicted) segments."""
    classes = len(scored.examples.classes)
    return np.bincount(scored.examples.label * classes + scored.predicted, minlength=classes**2).reshape(classes, -1)


def describe_confusion(plots: PlotFolder, scored: Scored) -> Confusion:
    examples, counts = scored.examples, confusion_counts(scored)
    percent = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    errors = np.argwhere(counts * ~np.eye(len(counts), dtype=bool))
    errors = errors[np.argsort(-counts[tuple(errors.T)], kind="stable")]
    pairs = []
    for true, predicted in errors[:MOST_PAIRS]:
        recordings = np.unique(examples.recording[(examples.label == true) & (scored.predicted == predicted)])
        names = examples.classes[true], examples.classes[predicted]
        pairs.append(Pair(*names, int(counts[true, predicted]), len(recordings), percent[true, predicted] / 100))

    def named(name: str, which: list[int]) -> Plot:
        cells, names = np.ix_(which, which), shorten(examples.classes)
        return plots.save(name, _named_matrix(counts[cells], percent[cells], [names[i] for i in which]))

    if len(counts) <= MOST_NAMED:
        return Confusion(named("confusion", list(range(len(counts)))), True, None, pairs)
    closest = list(dict.fromkeys(errors[: CLOSEST_CLASSES**2].ravel().tolist()))[:CLOSEST_CLASSES]
    whole = plots.save("confusion", _overview(percent))
    return Confusion(whole, False, named("confusion-closest", closest) if closest else None, pairs)


def _named_matrix(counts: np.ndarray, percent: np.ndarray, names: list[str]) -> Figure:
    side_in = float(np.clip(0.25 * len(names), 2.0, 6.4))
    figure, axes = _frame(side_in)
    edges = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, percent, cmap=SHADES, norm=PERCENT_TO_SHADE, edgecolors="#f0f4f3", linewidth=0.4)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", size=8)
    axes.set_yticks(range(len(names)), names, size=8)
    axes.tick_params(length=0)
    axes.invert_yaxis()
    size_pt = min(11, 72 * side_in / len(names) / (0.62 * max(len(str(counts.max())), 3.5)))
    for row, column in np.argwhere(counts):
        colour = "white" if percent[row, column] > 40 else INK
        text = str(counts[row, column])
        axes.text(column, row, text, ha="center", va="center_baseline", size=size_pt, color=colour, in_layout=False)
    return figure


def _overview(percent: np.ndarray) -> Figure:
    """As dots of a least size, since a cell may be smaller than a pixel."""
    side_in, classes = 4.6, len(percent)
    figure, axes = _frame(side_in)
    cells = np.argwhere(percent)
    rows, columns = cells[np.argsort(percent[tuple(cells.T)], kind="stable")].T
    colours, area_pt2 = SHADES(PERCENT_TO_SHADE(percent[rows, columns])), max(72 * side_in / classes, 1.2) ** 2
    axes.scatter(columns + 1, rows + 1, area_pt2, colours, marker="s", linewidths=0, rasterized=True)
    axes.set(xlim=(0.5, classes + 0.5), ylim=(classes + 0.5, 0.5))
    return figure


def _frame(side_in: float) -> tuple[Figure, Axes]:
    figure = Figure((side_in, side_in))
    axes = figure.add_axes((0, 0, 1, 1), xlabel="Predicted class", ylabel="True class")
    axes.spines[:].set(visible=True, color=RULE)
    bar_axes = figure.add_axes((1 + 0.15 / side_in, 1 - 2 / side_in, 0.1 / side_in, 2 / side_in))
    bar = figure.colorbar(ScalarMappable(PERCENT_TO_SHADE, SHADES), bar_axes, ticks=[0, 10, 25, 50, 100])
    bar.set_label("% of the true class")
    bar_axes.spines[:].set_visible(False)
    return figure, axes
