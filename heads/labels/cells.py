"""Reading delimited text as people and spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from featstore import UsageError

MOST_BYTES = 500_000_000
HEADER_SEARCH_LINES = 30
TIME = r"-?\d[\d.,:]*(?:[eE][-+]?\d+)?"
Row = tuple[int, list[str]]  # with its line number


def read_text(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise UsageError(f"'{path}' is larger than the limit for a label file, {MOST_BYTES // 10**6} MB. Split it.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"'{path}' is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from None


def tidy(cell: str) -> str:
    """One spelling for text that looks the same: composed accents and single, plain spaces."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def column_key(name: str) -> str:
    """A column's name without case, spaces or punctuation: "Start (s)" and "start_s" are one column."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass
class Table:
    path: Path
    header: list[str]
    rows: list[Row]  # none is blank, and each is as long as the header

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.header]

    def find(self, spellings: Iterable[str]) -> int | None:
        """The column of the first spelling that the header has."""
        key = next((key for key in spellings if key in self.keys), None)
        if key is not None and self.keys.count(key) > 1:
            raise UsageError(f"'{self.path}' has two columns called '{self.header[self.keys.index(key)]}'. Rename one.")
        return None if key is None else self.keys.index(key)

    def records(self, columns: dict[str, int | None]) -> Iterator[tuple[str, dict[str, str]]]:
        """For each row, where it is and its cells in those of `columns` that exist."""
        for line, row in self.rows:
            cells = {name: row[column] for name, column in columns.items() if column is not None}
            if any("\n" in cell for cell in cells.values()):
                raise _open_quote(self.path, line)
            yield place(self.path, line), cells


def place(path: Path, line: int) -> str:
    return f"'{path}' line {line}"


def read_table(path: Path, text: str, is_header: Callable[[set[str]], bool]) -> Table | None:
    """The header and the rows under it. The separator is the one that gives a header."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=False)
        try:
            for cells in reader:
                if len(cells) > 1 and all(re.fullmatch(TIME, cell) for cell in cells[:2]):
                    break  # rows of times have begun, whatever their labels say
                if is_header({column_key(cell) for cell in cells}):
                    header = [cell.strip() for cell in cells]
                    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
                    return Table(path, header, list(_checked(path, header, rows, separator)))
                if reader.line_num > HEADER_SEARCH_LINES:
                    break
        except csv.Error as error:
            raise UsageError(f"{place(path, reader.line_num)} cannot be read ({error}). Check its quotes.") from error
    return None


def _checked(path: Path, header: list[str], rows: Iterable[Row], separator: str) -> Iterator[Row]:
    keys = [column_key(name) for name in header]
    for line, row in rows:
        if any(row[len(header) :]):
            raise UsageError(
                f"{place(path, line)} has more cells than the header. Put quotes around cells that hold a separator."
            )
        # A note may run over lines, but not over what look like rows.
        if any(rest.count(separator) >= max(len(header) - 2, 1) for cell in row for rest in cell.split("\n")[1:]):
            raise _open_quote(path, line)
        row = (row + [""] * len(header))[: len(header)]
        if any(row) and not all(column_key(cell) == key for cell, key in zip(row, keys, strict=True)):  # pasted tables
            yield line, row


def _open_quote(path: Path, line: int) -> UsageError:
    return UsageError(f"{place(path, line)} ends a cell that runs over several lines. Look for an unclosed quote.")


def span_s(start: str, end: str, where: str) -> tuple[float, float]:
    start_s, end_s = seconds(start, where), seconds(end, where)
    if end_s < start_s:
        raise UsageError(f"{where} ends at {end_s:g} s, before its start at {start_s:g} s. Correct the times.")
    return start_s, end_s


def seconds(cell: str, where: str) -> float:
    """A time as seconds, with a decimal point or comma, or as M:SS or H:MM:SS."""
    parts = cell.replace(",", ".").split(":")
    try:
        values = [float(part) for part in parts]
    except ValueError:
        values = [math.nan]
    if len(values) > 3 or not all(0 <= value < math.inf for value in values):
        raise UsageError(f"{where}: '{cell}' is not a time. Give seconds from the start of the file, such as 1234.5.")
    return sum(value * 60**power for power, value in enumerate(reversed(values)))
