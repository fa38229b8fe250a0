"""Filling a template. Every value is escaped."""

import math
from pathlib import Path
from typing import Any

import jinja2

from featstore import name_some, printable, replacing
from heads.intervals import DRAWS
from heads.report.files import FORMATS, PLOTS_FOLDER, REPORT_FILE
from heads.text import FIGURE_TITLES, SEGMENT_TITLES


def percent(fraction: float, sign: str = "") -> str:
    return "\N{EN DASH}" if math.isnan(fraction) else f"{100 * fraction:{sign}.1f}".replace("-", "\N{MINUS SIGN}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def write_page(folder: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("heads.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,  # not the markup of a macro
    )
    environment.filters |= {"percent": percent, "counted": counted, "thousands": "{:,}".format, "some": name_some}
    environment.globals |= {"DRAWS": DRAWS, "TITLES": FIGURE_TITLES, "FORMATS": FORMATS, "PLOTS": PLOTS_FOLDER}
    environment.globals["SEGMENT_TITLES"] = SEGMENT_TITLES
    with replacing(folder / REPORT_FILE) as scratch:
        scratch.write_text(environment.get_template(template).render(values), encoding="utf-8")
