"""The answers for one file, and what can be derived from them."""

from dataclasses import dataclass, replace

import numpy as np

from featstore import TOUCH_S
from heads.prediction.sources import Origin

NONE = "none"  # the label for "none of these"
STAMP_LENGTH = len("2021-05-02T04:00:00")


@dataclass(frozen=True)
class Prediction:
    """The answers for one file, as parallel sequences in time order. A segment may have several, or be `NONE`."""

    file: str
    start_s: np.ndarray
    end_s: np.ndarray
    label: list[str]
    score: np.ndarray
    head: list[str] | None  # None if there is only one
    duration_s: float
    origin: Origin

    def take(self, rows: np.ndarray) -> "Prediction":
        label, head = ([names[row] for row in rows.tolist()] for names in (self.label, self.head or self.label))
        times = {"start_s": self.start_s[rows], "end_s": self.end_s[rows]}
        return replace(self, label=label, score=self.score[rows], head=None if self.head is None else head, **times)

    def detections(self) -> "Prediction":
        """Without "none of these"."""
        return self.take(np.flatnonzero([label != NONE for label in self.label]))

    def series(self) -> dict[tuple[str, str], np.ndarray]:
        """The rows of each detected label and head. The head's name is empty if there is only one."""
        rows: dict[tuple[str, str], list[int]] = {}
        for row, key in enumerate(zip(self.label, self.head or [""] * len(self.label), strict=True)):
            rows.setdefault(key, []).append(row)
        return {key: np.array(found) for key, found in rows.items() if key[0] != NONE}

    def merged(self) -> "Prediction":
        """Hits of one label and head that touch or overlap become one event, which has the best of their scores."""
        end_s, score, firsts = self.end_s.copy(), self.score.copy(), [np.empty(0, int)]
        for rows in self.series().values():
            runs = np.flatnonzero(np.r_[True, self.start_s[rows[1:]] > self.end_s[rows[:-1]] + TOUCH_S])
            firsts.append(rows[runs])
            end_s[rows[runs]] = np.maximum.reduceat(self.end_s[rows], runs)
            score[rows[runs]] = np.maximum.reduceat(self.score[rows], runs)
        return replace(self, end_s=end_s, score=score).take(np.sort(np.concatenate(firsts)))

    def file_start(self) -> np.datetime64 | None:
        """By the recorder's own clock, whatever its zone."""
        return np.datetime64(self.origin.start_time[:STAMP_LENGTH], "ms") if self.origin.start_time else None

    def clock_times(self) -> list[str]:
        """When each row starts, in ISO 8601, with a zone only if the file gives one. Empty if unknown."""
        if (start := self.file_start()) is None:
            return [""] * len(self.label)
        zone = (self.origin.start_time or "")[STAMP_LENGTH:]
        times = start + (self.start_s * 1000).round().astype("timedelta64[ms]")
        return [time + zone for time in np.datetime_as_string(times).tolist()]
