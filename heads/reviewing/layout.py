"""A review's CSV as cells, so that whatever a person or a spreadsheet added to it is written back."""

import codecs
import csv
import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from featstore import UsageError, as_text
from heads.labels import Event
from heads.labels.cells import HEADER_SEARCH_LINES, column_key, place
from heads.labels.table import read_csv

COLUMNS = ("file", "start_s", "end_s", "label", "present")
Cells = tuple[str, ...]


class Line(NamedTuple):
    cells: Cells
    event: Event | None  # what `heads train` reads in them


@dataclass(frozen=True)
class Layout:
    top: tuple[Cells, ...] = (COLUMNS,)  # the header, after any title rows
    separator: str = ","
    line_end: str = "\n"
    encoding: str = "utf-8"
    decimal_mark: str = "."

    @property
    def keys(self) -> list[str]:
        return list(map(column_key, self.top[-1]))

    def cells(self, event: Event, others: Mapping[str, str] | None = None) -> Cells:
        """A new row. `others` are cells for the user's own columns, by their keys."""
        start, end = (
            "" if time_s is None else f"{time_s:.6f}".rstrip("0").rstrip(".").replace(".", self.decimal_mark)
            for time_s in (event.start_s, event.end_s)
        )
        present = {True: "yes", False: "no", None: ""}[event.present]
        own = dict(
            zip(map(column_key, COLUMNS), (as_text(event.file), start, end, as_text(event.label), present), strict=True)
        )
        known = {"group": event.group, "split": event.split or "train", **(others or {}), **own}
        return tuple(known.get(key, "") for key in self.keys)

    def with_answer(self, line: Line, present: bool) -> Line:
        assert line.event
        column = self.keys.index("present")
        cells = (*line.cells[:column], "yes" if present else "no", *line.cells[column + 1 :])
        return Line(cells, replace(line.event, present=present))

    def encode(self, rows: Iterable[Cells]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator, lineterminator=self.line_end).writerows([*self.top, *rows])
        return text.getvalue().encode(self.encoding)


def relative_name(audio: Path, folder: Path) -> str:
    """On Windows, no relative path leads to another drive."""
    return (Path(os.path.relpath(audio, folder)) if audio.anchor == folder.anchor else audio).as_posix()


def parse_answers(path: Path, content: bytes) -> tuple[Layout, list[Line]] | None:
    """None if the file does not have a review's columns."""
    encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        raise UsageError(f"'{path}' is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from None
    lines, wanted = io.StringIO(text, newline="").readlines(), set(map(column_key, COLUMNS))
    headers = (
        (count, separator)
        for separator in ",;\t|"
        for count, line in enumerate(lines[:HEADER_SEARCH_LINES], 1)
        if wanted <= set(map(column_key, line.split(separator)))
    )
    count, separator = next(headers, (0, ""))
    if not count or not (sheet := read_csv(path, io.StringIO(text, newline=None).read(), None)):
        return None

    # Strictly: after an unclosed quote, later rows would be written back as one cell.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, tuple(cells)) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{place(path, reader.line_num)} cannot be read ({error}). Check its quotes.") from error
    top = tuple(cells for number, cells in rows if number <= count)
    layout = Layout(top, separator, "\r\n" if lines[count - 1].endswith("\r\n") else "\n", encoding)
    events = {event.origin: event for event in sheet.events}
    body = [Line(cells, events.get(place(path, number))) for number, cells in rows if number > count]
    times = [layout.keys.index(column_key(name)) for name in ("start_s", "end_s")]
    commas = any("," in cell for line in body for column in times for cell in line.cells[column : column + 1])
    return replace(layout, decimal_mark="," if commas else "."), body
