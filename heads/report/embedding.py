"""t-SNE maps of each branch, and of the branches fused."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from heads.data.dataset import Dataset
from heads.data.examples import Examples
from heads.data.splits import draw
from heads.models.model import Model
from heads.plot_style import RULE
from heads.report.labels import shorten
from heads.report.plots import Plot, PlotFolder, add_legend, series_style
from heads.report.tsne import tsne

MOST_POINTS, MOST_CLASSES = 600, 24  # beyond that many classes, nobody can tell the markers apart
WIDTH_IN, GAP_IN = 8.6, 0.12


class Embedding(NamedTuple):
    plot: Plot
    shown: np.ndarray  # indices into the data set
    classes: int  # how many are shown
    fused: bool


def choose_points(examples: Examples, among: np.ndarray) -> np.ndarray:
    """An equal number from each of the classes with the most recordings, spread over those recordings."""
    recordings = np.array([count["recordings"] for count in examples[among].counts().values()])
    classes = np.argsort(-recordings, kind="stable")[: min(MOST_CLASSES, np.count_nonzero(recordings))]
    return draw(examples, among[np.isin(examples.label[among], classes)], MOST_POINTS // len(classes), seed=0)


def describe_embedding(
    plots: PlotFolder, model: Model, entries: list[str], data: Dataset, among: np.ndarray
) -> Embedding:
    shown = choose_points(data.examples, among)
    part = data[shown]
    spaces = list(zip(shorten(entries, 24), model.branches(part.features), strict=True))
    if fused := len(spaces) > 1:
        spaces = [(f"Before fusion: {name}", values) for name, values in spaces]
        spaces.append((f"After {model.network.fusion} fusion", model.fused(part.features)))
    figure = _draw([(title, tsne(values)) for title, values in spaces], part.examples)
    return Embedding(plots.save("tsne", figure), shown, len(np.unique(part.examples.label)), fused)


def _draw(maps: list[tuple[str, np.ndarray]], examples: Examples) -> Figure:
    rows = math.ceil(len(maps) / 4)
    columns = math.ceil(len(maps) / rows)
    side_in = min(WIDTH_IN / columns, 4.6)
    figure = Figure((side_in * columns, side_in * rows))
    grid = figure.add_gridspec(rows, columns, left=0, right=1, bottom=0, top=1, wspace=GAP_IN / side_in, hspace=0.16)
    labels = np.unique(examples.label)
    size_pt = side_in**0.5 * (2.0 if len(examples) > 150 else 3.2)
    for index, (title, position) in enumerate(maps):
        axes = figure.add_subplot(grid[index], xticks=[], yticks=[])
        axes.set_title(title, loc="left", y=1)
        axes.spines[:].set(visible=True, color=RULE)
        for series, label in enumerate(labels):
            x, y = position[examples.label == label].T
            axes.plot(x, y, linestyle="", markersize=size_pt, markeredgewidth=0, alpha=0.85, **series_style(series))
    names, beside = shorten([examples.classes[label] for label in labels]), len(maps) == 1
    place = {"bbox_to_anchor": (1, 1)} if beside else {"bbox_to_anchor": (0, 0), "ncols": 4}
    add_legend(figure, list(axes.lines), names, markerscale=6 / size_pt, handletextpad=0.1, **place)
    return figure
