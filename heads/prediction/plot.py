"""The plot of detections over time."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib import dates
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure

from featstore import replacing
from heads.plot_style import ACCENT, INK, RULE, our_style
from heads.report.labels import shorten

MOST_SERIES = 40
UNITS_S = {"d": 86_400, "h": 3600, "min": 60, "s": 1}
SHADES = LinearSegmentedColormap.from_list("detected", ["white", "#6cc4b8", ACCENT, INK]).with_extremes(bad=RULE)


def _unit(seconds: float) -> tuple[str, int]:
    """The largest that fits into `seconds`."""
    return next(((name, size) for name, size in UNITS_S.items() if size <= seconds), ("s", 1))


def plot_detections(
    detected_s: dict[str, np.ndarray], recorded_s: np.ndarray, edges_s: np.ndarray, by_clock: bool, paths: list[Path]
) -> None:
    """A row for each series, shaded by the share of the recorded time in which it was detected."""
    names = list(detected_s)[:MOST_SERIES]
    seconds = np.array([detected_s[name] for name in names] or [0 * recorded_s])
    percent = 100 * seconds / np.where(recorded_s > 1e-3, recorded_s, np.nan)
    with our_style(), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(9, 1.5 + 0.24 * max(len(names), 3)), layout="constrained")
        axes = figure.subplots()
        if by_clock:
            edges = dates.date2num(edges_s.astype("datetime64[s]"))
            axes.xaxis.set_major_locator(locator := dates.AutoDateLocator())
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
            axes.set_xlabel("Time by the recorders' clocks" + "; grey was not recorded" * bool(np.isnan(percent).any()))
        else:
            unit, unit_s = _unit(edges_s[-1] / 3)
            edges = edges_s / unit_s
            axes.set_xlabel(f"Time, with the recordings end to end ({unit})")
        norm = PowerNorm(0.5, 0, max(np.nanmax(percent, initial=0), 1))  # so that a lone call shows beside a chorus
        mesh = axes.pcolormesh(edges, np.arange(len(percent) + 1), percent, cmap=SHADES, norm=norm, rasterized=True)
        axes.hlines(np.arange(1, len(percent)), edges[0], edges[-1], color=RULE, linewidth=0.6)
        axes.set_yticks(np.arange(len(percent)) + 0.5, shorten(names) or ["nothing detected"])
        axes.tick_params(axis="y", length=0)
        axes.invert_yaxis()
        unit, unit_s = _unit(bin_s := edges_s[1] - edges_s[0])
        cut = f": the {len(names)} commonest of {len(detected_s)}" * (len(names) < len(detected_s))
        axes.set_title(f"Detections in steps of {bin_s / unit_s:g} {unit}{cut}", loc="left")
        figure.colorbar(mesh, label="% of recorded time", pad=0.015, aspect=8 + len(names)).outline.set_linewidth(0.6)
        for path in paths:
            with replacing(path) as scratch:
                figure.savefig(scratch, metadata={"Date": None} if path.suffix == ".svg" else None)
