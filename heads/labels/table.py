"""Labels from a CSV file."""

import re
from pathlib import Path

from featstore import UsageError, from_text, name_some
from heads.labels.cells import column_key, read_table, seconds, span_s, tidy
from heads.labels.columns import FILE, LABEL, class_column, from_detector
from heads.labels.events import SPLITS, Event, Sheet
from heads.labels.names import is_column
from heads.labels.yes_or_no import presence_column, read_presence

KIND = "CSV"
# A bare "offset" is the end beside an onset, and the start in Kaleidoscope's tables.
START = ["starts", "start", "starttime", "starttimes", "startsec", "onsets", "onset", "begin", "begintimes", "offset"]
END = ["ends", "end", "endtime", "endtimes", "endsec", "offsets", "stop", "offset"]
START += ["startseconds", "startsecs", "starttimesec", "starttimeseconds", "begintime", "tstart", "tmin"]
END += ["endseconds", "endsecs", "endtimesec", "endtimeseconds", "stoptime", "tend", "tmax"]
LIKE_A_START, LIKE_AN_END = re.compile("(start|begin|onset)(?!date)"), re.compile("(end|stop)(?!date)")
DURATION = ["durations", "duration"]


def read_csv(path: Path, text: str, class_from: str | None) -> Sheet | None:
    def is_header(keys: set[str]) -> bool:
        has_class = keys & {*LABEL, column_key(class_from or "label")} or (class_from and not is_column(class_from))
        return bool(len(keys - {""}) > 1 and keys & {*FILE, *START} and has_class)

    if (table := read_table(path, text, is_header)) is None:
        return None
    label, start, end = class_column(table, class_from), table.find(START), table.find(END)
    end = None if end == start else end
    duration = table.find(DURATION) if start is not None and end is None else None
    if (start is None) != (end is None and duration is None):
        raise UsageError(f"'{path}' has only one of the columns `start_s` and `end_s`. Give both, or neither.")
    if start is None and all(any(map(like.search, table.keys)) for like in (LIKE_A_START, LIKE_AN_END)):
        raise UsageError(
            f"'{path}' seems to have start and end columns under unknown names. "
            "Name them `start_s` and `end_s` if they are seconds into the file; else delete them."
        )
    columns = {"file": table.find(FILE), "label": label, "start": start, "end": end, "duration": duration}
    columns |= {name: table.find([name]) for name in ("group", "split")} | {"present": presence_column(table, label)}

    events, nameless = [], []
    for where, cells in table.records(columns):
        if cells.get("file") == "":
            nameless.append(where)
        else:
            events.append(_event(cells, where))
    notes = [f"Left out, with no file: {name_some(nameless, 3)}."] if nameless else []
    return Sheet(
        path, KIND, events, "label" if label is None else table.header[label], from_detector(table), None, notes
    )


def _event(cells: dict[str, str], where: str) -> Event:
    start_s = end_s = None
    if "duration" in cells and cells["start"]:
        start_s = seconds(cells["start"], where)
        end_s = start_s + seconds(cells["duration"], where)
    elif cells.get("start") or cells.get("end"):
        start_s, end_s = span_s(cells["start"], cells["end"], where)
    label, split = tidy(from_text(cells.get("label", ""))), cells.get("split", "")
    if "split" in cells and split.casefold() not in SPLITS and (label or split):
        raise UsageError(f"{where} has the split '{split}'. Give every row train or test.")
    file, group = from_text(cells.get("file", "")).replace("\\", "/"), tidy(cells.get("group", ""))
    return Event(
        file, label, start_s, end_s, group, SPLITS.get(split.casefold(), ""), where, read_presence(cells, where)
    )
