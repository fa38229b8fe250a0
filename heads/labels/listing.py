"""Showing what was read."""

import csv
from typing import TextIO

from featstore import as_text
from heads.labels.events import Labels


def write_events(labels: Labels, stream: TextIO) -> None:
    """Write `file,start_s,end_s,label`. A label on a whole file has no times; events with no label come last.

    Rows that say no are not events, so they are only counted, in `labels.notes`.
    """
    if labels.absent:
        labels.notes.append(f"Rows that say no, which are not listed: {len(labels.absent)}.")
    table = csv.writer(stream, lineterminator="\n")
    table.writerow(["file", "start_s", "end_s", "label"])
    for event in labels.events + labels.unlabelled:
        times_s = ["" if time_s is None else round(time_s, 6) for time_s in (event.start_s, event.end_s)]
        table.writerow([as_text(event.file), *times_s, as_text(event.label)])
