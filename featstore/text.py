"""Labels and file names as cells of a table."""

import unicodedata
from functools import lru_cache
from pathlib import Path

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    """Replace what XML or UTF-8 cannot hold: control characters, and the stray bytes of a file name."""
    if text.isprintable():
        return text
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" else c for c in text)


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a label or a file name as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`. Any other leading apostrophe is part of the name, as in 'I'iwi."""
    return cell[1:] if as_text(cell[1:]) == cell else cell


@lru_cache(maxsize=1 << 12)
def csv_cell(text: str) -> str:
    cell = as_text(printable(text))
    return '"{}"'.format(cell.replace('"', '""')) if '"' in cell or "," in cell else cell


@lru_cache(maxsize=1 << 12)
def tab_cell(text: str) -> str:
    """Raven and Audacity have no quoting, so a cell must not hold a tab, nor open a quotation in a spreadsheet."""
    return f"'{printable(text)}" if text.startswith('"') else as_text(printable(text))


def first_line(path: Path) -> str:
    """A table's header, by which an earlier result of ours is known."""
    with path.open("rb") as file:
        return file.readline(500).decode("utf-8-sig", "replace").strip()
