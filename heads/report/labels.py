"""Making any label or file name safe to show, and short enough for a plot."""

import unicodedata
from collections import Counter

MOST_COLUMNS = 32


def printable(text: str) -> str:
    """Replace what XML or UTF-8 cannot hold: control characters, and the stray bytes of a file name."""
    if text.isprintable():
        return text
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" else c for c in text)


def shorten(names: list[str], most_columns: int = MOST_COLUMNS) -> list[str]:
    """Cut the middle out of long names, and number those that then look alike."""
    short = [_cut(printable(name), most_columns) for name in names]
    uses = Counter(short)
    return [f"{name} ({index + 1})" if uses[name] > 1 else name for index, name in enumerate(short)]


def _cut(name: str, most_columns: int) -> str:
    wide = any(unicodedata.east_asian_width(c) in "WF" for c in name)
    most = most_columns // 2 if wide else most_columns
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
