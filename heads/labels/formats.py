"""Telling label files apart by their content. A new format is a new file and a line in `READERS`."""

from pathlib import Path

from featstore import UsageError
from heads.labels.audacity import read_audacity
from heads.labels.cells import read_text
from heads.labels.events import Sheet
from heads.labels.raven import read_raven
from heads.labels.sonic_visualiser import read_sonic_visualiser
from heads.labels.table import read_csv

# Tried in order. Each gives None for a file that is not its kind.
READERS = {
    ".txt": [read_raven, read_csv, read_audacity],
    ".tsv": [read_raven, read_csv, read_audacity],
    ".csv": [read_raven, read_csv],
    ".svl": [read_sonic_visualiser],
    ".xml": [read_sonic_visualiser],
}


class UnknownFormat(UsageError):
    """Not a label file, as far as can be told."""


def read_sheet(path: Path, class_from: str | None = None) -> Sheet:
    if (readers := READERS.get(path.suffix.lower())) is None:
        raise UnknownFormat(f"'{path}' is not a kind of label file that can be read. Save it as 'CSV UTF-8'.")
    text = read_text(path)
    for reader in readers:
        if sheet := reader(path, text, class_from):
            return sheet
    if read_csv not in readers:
        raise UnknownFormat(f"'{path}' is not a Sonic Visualiser layer. Export the annotation layer as .svl.")
    raise UnknownFormat(
        f"'{path}' is no Raven or Audacity table, and has no header with a file and a label column. "
        "Name them `file` and `label`, or give --class-from COLUMN."
    )
