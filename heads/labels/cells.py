"""Reading delimited text as people and spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from featstore import UsageError

MOST_BYTES = 500_000_000
HEADER_SEARCH_LINES = 30
Row = tuple[int, list[str]]  # with its line number


def read_text(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise UsageError(f"'{path}' is larger than the limit for a label file, {MOST_BYTES // 10**6} MB. Split it.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"'{path}' is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def tidy(cell: str) -> str:
    """One spelling for text that looks the same: composed accents and single, plain spaces."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def column_key(name: str) -> str:
    """A column's name without case, spaces or punctuation: "Start (s)" and "start_s" are one column."""
    return re.sub(r"[\W_]+", "", name.casefold())


def read_table(path: Path, text: str, is_header: Callable[[list[str]], bool]) -> tuple[list[str], list[Row]] | None:
    """The header and the rows under it that are not blank. The separator is the one that gives a header."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=False)
        try:
            for cells in reader:
                if is_header([column_key(cell) for cell in cells]):
                    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
                    return [cell.strip() for cell in cells], [(line, row) for line, row in rows if any(row)]
                if reader.line_num > HEADER_SEARCH_LINES:
                    break
        except csv.Error as error:
            raise UsageError(f"'{path}' line {reader.line_num} cannot be read ({error}). Check its quotes.") from error
    return None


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
