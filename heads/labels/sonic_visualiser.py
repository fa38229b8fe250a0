"""Labels from a Sonic Visualiser layer of boxes, regions or instants."""

import math
import re
from pathlib import Path
from xml.etree import ElementTree

from featstore import UsageError
from heads.labels.cells import tidy
from heads.labels.events import Event, Sheet
from heads.labels.names import check_only_column


def read_sonic_visualiser(path: Path, text: str, class_from: str | None) -> Sheet | None:
    if not re.search(r"<sv[\s>/]", text):
        return None
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise UsageError(f"'{path}' is not whole XML ({error}). Export the layer again.") from error
    models = {model.get("dataset"): model for model in root.iterfind(".//{*}model")}
    sheet = Sheet(path, "Sonic Visualiser", [])
    for dataset in root.iterfind(".//{*}dataset"):
        model = models.get(dataset.get("id"))
        sheet.rate_hz = rate_hz = 0 if model is None else _number(model, "sampleRate", f"'{path}'")
        if not rate_hz:
            raise UsageError(f"'{path}' gives no sample rate for its points. Export the layer again.")
        for point in dataset.iterfind("{*}point"):
            where = f"'{path}' point {len(sheet.events) + 1}"
            first = _number(point, "frame", where)
            stop = first + (_number(point, "duration", where) if "duration" in point.attrib else 0)
            sheet.events.append(Event("", tidy(point.get("label", "")), first / rate_hz, stop / rate_hz, origin=where))
    return check_only_column(sheet, class_from)


def _number(element: ElementTree.Element, name: str, where: str) -> float:
    try:
        value = float(element.get(name, ""))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise UsageError(f"{where} has the {name} '{element.get(name, '')}'. Make it a number from 0 up.")
    return value
