"""Making any label or file name short enough for a plot."""

import unicodedata
from collections import Counter

from featstore import printable

MOST_COLUMNS = 32


def shorten(names: list[str], most_columns: int = MOST_COLUMNS) -> list[str]:
    """Cut the middle out of long names, and number those that then look alike."""
    short = [_cut(printable(name), most_columns) for name in names]
    uses = Counter(short)
    return [f"{name} ({index + 1})" if uses[name] > 1 else name for index, name in enumerate(short)]


def _cut(name: str, most_columns: int) -> str:
    wide = any(unicodedata.east_asian_width(c) in "WF" for c in name)
    most = most_columns // 2 if wide else most_columns
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
