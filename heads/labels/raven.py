"""Labels from a Raven selection table."""

from pathlib import Path

from featstore import UsageError
from heads.labels.cells import read_table, seconds, span_s, tidy
from heads.labels.columns import FILE, class_column, from_detector
from heads.labels.events import Event, Sheet
from heads.labels.yes_or_no import presence_column, read_presence


def _is_header(keys: set[str]) -> bool:
    return "begintimes" in keys and bool(keys & {"selection", "view", "beginfile", "beginpath", "lowfreqhz"})


def read_raven(path: Path, text: str, class_from: str | None) -> Sheet | None:
    if (table := read_table(path, text, _is_header)) is None:
        return None
    label = class_column(table, class_from)
    spellings = {
        "selection": ["selection"],
        "begin": ["begintimes"],
        "end": ["endtimes"],
        "offset": ["fileoffsets"],
        "path": ["beginpath"],
        "file": ["beginfile", *FILE],
    }
    columns = {name: table.find(keys) for name, keys in spellings.items()} | {"label": label}
    columns["present"] = presence_column(table, label)
    if columns["end"] is None:
        raise UsageError(f"'{path}' has no column 'End Time (s)'. Add that measurement in Raven and save again.")

    selections: dict[tuple[str, bool | None, Event], None] = {}  # a selection has a row for each view
    for where, cells in table.records(columns):
        start_s, end_s = span_s(cells["begin"], cells["end"], where)
        if "offset" in cells:  # Begin Time counts from the first of all the files that were open
            offset_s = seconds(cells["offset"], where)
            if abs(offset_s - start_s) > 1e-3:  # else the same time, with fewer decimals
                start_s, end_s = offset_s, offset_s + end_s - start_s
        file = (cells.get("path") or cells.get("file", "")).replace("\\", "/")
        event = Event(
            file, tidy(cells.get("label", "")), start_s, end_s, origin=where, present=read_presence(cells, where)
        )
        selections.setdefault((cells.get("selection", ""), event.present, event))
    events = [event for *_, event in selections]
    if columns["offset"] is None and len({event.file for event in events}) > 1:
        raise UsageError(
            f"'{path}' covers several files, and has no column 'File Offset (s)'. "
            "Add that measurement in Raven and save again."
        )
    return Sheet(path, "Raven", events, "label" if label is None else table.header[label], from_detector(table))
