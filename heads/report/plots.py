"""Saving each of a report's plots as SVG and PDF."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from featstore import replacing
from heads.plot_style import AMBER, COLOURS, MARKERS, our_style
from heads.report.files import FORMATS, PLOT_NAMES, PLOTS_FOLDER, remove_report

PIXELS_PER_INCH = 112  # on the page, where 9-point text then matches the tables


class Plot(NamedTuple):
    name: str
    uri: str
    width_px: int
    lacks_glyphs: bool  # in the PDF, for want of a font


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def series_style(index: int) -> dict[str, Any]:
    """Neighbours differ in both colour and shape, and no pair repeats among the first 33."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def add_legend(figure: Figure, lines: list[Line2D], names: list[str], **options: Any) -> None:
    """The names are set afterwards, because matplotlib before 3.10 drops those that start with an underscore."""
    legend = figure.legend(lines, ["-"] * len(names), loc="upper left", fontsize=8, **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


@dataclass(frozen=True)
class PlotFolder:
    path: Path
    mark: str  # printed on every plot, so that a warning travels with the file

    def save(self, name: str, figure: Figure) -> Plot:
        assert name in PLOT_NAMES, "or it would never be removed"
        svg, pdf = io.BytesIO(), io.BytesIO()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            box = figure.get_tightbbox()
            if self.mark:
                figure.text(box.x0 / figure.get_figwidth(), (box.y1 + 0.1) / figure.get_figheight(), self.mark, c=AMBER)
                box = figure.get_tightbbox()
            box = box.padded(0.08)
            figure.savefig(svg, format="svg", bbox_inches=box, metadata={"Date": None})
            figure.savefig(pdf, format="pdf", bbox_inches=box, metadata={"CreationDate": None})
        for suffix, content in zip(FORMATS, (svg, pdf), strict=True):
            with replacing(self.path / f"{name}.{suffix}") as scratch:
                scratch.write_bytes(content.getvalue())
        lacks_glyphs = any("missing from" in str(warning.message) for warning in caught)
        return Plot(name, data_uri("image/svg+xml", svg.getvalue()), round(box.width * PIXELS_PER_INCH), lacks_glyphs)


@contextmanager
def plotting(folder: Path, mark: str = "") -> Iterator[PlotFolder]:
    """Remove an earlier report's plots, and draw in our style."""
    plots = PlotFolder(folder / PLOTS_FOLDER, mark)
    remove_report(folder)
    with our_style():
        yield plots
