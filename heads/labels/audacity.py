"""Labels from an Audacity label track: start, end and text, with tabs between and no header."""

import re
from pathlib import Path

from featstore import UsageError
from heads.labels.cells import TIME, place, span_s, tidy
from heads.labels.events import DetectorOutput, Event, Sheet
from heads.labels.names import check_only_column


def read_audacity(path: Path, text: str, class_from: str | None) -> Sheet | None:
    """A file with nothing in it is a track with no labels. A spreadsheet may have changed the tabs."""
    fitting = (mark for mark in "\t;," if re.search(rf'^ *"?{TIME}"? *{mark} *"?{TIME}"? *({mark}|$)', text, re.M))
    if (separator := next(fitting, "")) == "" and text.strip():
        return None
    sheet = Sheet(path, "Audacity", [])
    for number, line in enumerate(text.split("\n"), 1):
        cells, where = _cells(line, separator), place(path, number)
        if not cells or cells[0] == "\\":  # the frequencies of the label above
            continue
        if len(cells) < 2 or (len(cells) > 3 and not re.fullmatch(TIME, cells[3])):
            raise UsageError(f"{where} is not an Audacity label. Write start, end and text with tabs between them.")
        if len(cells) > 3:
            if (class_from or "").casefold() != "label":
                raise DetectorOutput(path, "label")
            sheet.from_detector = True
        sheet.events.append(Event("", tidy("".join(cells[2:3])), *span_s(cells[0], cells[1], where), origin=where))
    return check_only_column(sheet, class_from)


def _cells(line: str, separator: str) -> list[str]:
    """Audacity leaves quotes in a label as they are; only those around a whole cell are a spreadsheet's."""
    if not (line := line.rstrip(f"{separator} \t")):
        return []
    found = re.findall(rf'(?:^|{separator}) *(?:"((?:[^"]|"")*)"(?= *(?:{separator}|$))|([^{separator}]*))', line)
    return [(quoted.replace('""', '"') or plain).strip() for quoted, plain in found]
