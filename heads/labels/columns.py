"""What a table's columns may be called, and which of them holds the class."""

import re

from featstore import UsageError, name_some
from heads.labels.cells import Table, column_key
from heads.labels.events import DetectorOutput
from heads.labels.names import is_column

# As `column_key` spells them. The contract's own name comes first, and wins over the others.
FILE = [
    *["file", "filename", "filepath", "path", "audiofile", "audiofilename", "audio", "recording"],
    *["soundfile", "soundfiles", "infile"],
]
LABEL = [
    *["label", "species", "class", "commonname", "speciesname", "scientificname", "speciescode", "labelspecies"],
    *["annotation", "tag", "soundtype", "manualid", "autoid", "top1match"],
]
DETECTOR = {"score", "bestscore", "confidence", "autoid", "top1match"}
# Raven's own columns, its measurements (which end in a unit) and free remarks.
NOT_A_CLASS = re.compile(r"(selection|view|channel|notes?|comments?|remarks?)$|(begin|end|delta) |.*\(.*\)$", re.I)


def from_detector(table: Table) -> bool:
    return bool(DETECTOR & set(table.keys))


def class_column(table: Table, class_from: str | None) -> int | None:
    """The column that `class_from` names, else a usual one that is filled, else the only one that holds words."""
    named = table.find([column_key(class_from)]) if class_from and is_column(class_from) else None
    if named is not None:
        return named
    filled = [key for i, key in enumerate(table.keys) if any(row[i] for _, row in table.rows)]
    usual = table.find(key for key in LABEL if key in filled)
    if from_detector(table):
        raise DetectorOutput(table.path, "COLUMN" if usual is None else table.header[usual])
    if not table.rows or (class_from and not is_column(class_from)):
        return usual
    if class_from and column_key(class_from) != "label":
        raise UsageError(
            f"'{table.path}' has no column '{class_from}'. "
            f"Give --class-from folder, filename or one of {name_some([name for name in table.header if name], 20)}."
        )
    if usual is not None or set(LABEL) & set(table.keys):
        return usual
    worded = [
        i
        for i, name in enumerate(table.header)
        if not (NOT_A_CLASS.match(name) or table.keys[i] in FILE)
        and any(re.search(r"[^\W\d]", row[i]) for _, row in table.rows)
    ]
    if len(worded) > 1:
        listed = name_some([table.header[i] for i in worded], 10)
        raise UsageError(
            f"it is not plain which column of '{table.path}' is the class. Give --class-from one of {listed}."
        )
    return worded[0] if worded else None
