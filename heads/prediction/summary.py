"""A summary of a run: detections for each recording and each species, and a plot of them over time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featstore import StrPath, UsageError, csv_cell, first_line, replacing
from heads.prediction.rows import Prediction
from heads.prediction.timeline import Timeline

RECORDINGS_FILE, SPECIES_FILE = "recordings.csv", "species.csv"
PLOT_FILES = ("detections.png", "detections.svg")
HEADERS = {
    RECORDINGS_FILE: "file,label,detections,detected_s,best_score,first_s,last_s,duration_s,head,start_time,recorder",
    SPECIES_FILE: "label,recordings,detections,detected_s,best_score,best_file,best_start_s,head",
}
RECORDED = "recorded"  # a series beside those of (label, head)


def summarise(predictions: Iterable[Prediction], folder: StrPath) -> Iterator[Prediction]:
    """Pass `predictions` on, and write their summary in `folder` once the last has gone by.

    >>> write_predictions(summarise(predict("audio"), "summary"), "detections.csv")
    """
    folder = Path(folder)
    ours = [
        name for name, header in HEADERS.items() if (folder / name).is_file() and first_line(folder / name) == header
    ]
    ours += PLOT_FILES if ours else ()
    for path in [*(folder / name for name in (*HEADERS, *PLOT_FILES) if name not in ours), folder]:
        if path.exists() and not (path == folder and path.is_dir()):
            raise UsageError(f"'{path}' exists and is not part of an earlier summary. Give --summary a new folder.")
    return _summarising(predictions, folder)


def _line(*cells: str | float) -> str:
    return ",".join(csv_cell(cell) if isinstance(cell, str) else str(round(cell, 4)) for cell in cells) + "\n"


@dataclass
class _Total:
    recordings: int = 0
    detections: int = 0
    detected_s: float = 0.0
    best: tuple[float, str, float] = (-1.0, "", 0.0)  # score, file, start


class _Tally:
    def __init__(self) -> None:
        self.totals: dict[tuple[str, str], _Total] = {}
        self.by_clock, self.end_to_end = Timeline(), Timeline()
        self.all_timed, self.elapsed_s = True, 0.0

    def add(self, found: Prediction) -> Iterator[str]:
        """Count a file, and give its rows. One with no detections has a row too, as it was listened to."""
        start, events = found.file_start(), found.merged()
        self.all_timed &= start is not None
        timelines = [(self.end_to_end, self.elapsed_s)]
        timelines += [(self.by_clock, start.astype(np.int64) / 1000)] if start is not None and self.all_timed else []
        self.elapsed_s += found.duration_s
        for timeline, from_s in timelines:
            timeline.add(RECORDED, np.array([from_s]), np.array([from_s + found.duration_s]))

        origin, hits = (found.origin.start_time or "", found.origin.recorder or ""), found.series()
        for (label, head), rows in sorted(events.series().items()):
            start_s, end_s, scored = events.start_s[rows], events.end_s[rows], hits[label, head]
            for timeline, from_s in timelines:
                timeline.add((label, head), from_s + start_s, from_s + end_s)
            best = scored[found.score[scored].argmax()]
            score, detected_s = float(found.score[best]), float((end_s - start_s).sum())
            total = self.totals.setdefault((label, head), _Total())
            total.recordings += 1
            total.detections += len(scored)
            total.detected_s += detected_s
            total.best = max(total.best, (score, found.file, float(found.start_s[best])))
            times_s = (float(start_s[0]), float(end_s[-1]), found.duration_s)
            yield _line(found.file, label, len(scored), detected_s, score, *times_s, head, *origin)
        if not hits:
            yield _line(found.file, "", 0, 0.0, "", "", "", found.duration_s, "", *origin)


def _summarising(predictions: Iterable[Prediction], folder: Path) -> Iterator[Prediction]:
    tally = _Tally()
    with replacing(folder / RECORDINGS_FILE) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        stream.write(HEADERS[RECORDINGS_FILE] + "\n")
        for found in predictions:
            stream.writelines(tally.add(found))
            yield found
    totals = dict(sorted(tally.totals.items(), key=lambda item: (-item[1].detected_s, item[0])))
    rows = [
        _line(label, t.recordings, t.detections, t.detected_s, *t.best, head) for (label, head), t in totals.items()
    ]
    with replacing(folder / SPECIES_FILE) as scratch:
        scratch.write_text(HEADERS[SPECIES_FILE] + "\n" + "".join(rows), encoding="utf-8", newline="")
    if tally.elapsed_s:
        from heads.prediction.plot import plot_detections  # matplotlib is slow to import

        timeline = tally.by_clock if tally.all_timed else tally.end_to_end
        series = {label + f" ({head})" * bool(head): timeline.seconds((label, head)) for label, head in totals}
        paths = [folder / name for name in PLOT_FILES]
        plot_detections(series, timeline.seconds(RECORDED), timeline.edges_s, tally.all_timed, paths)
