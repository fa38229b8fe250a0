"""What every label reader gives."""

from dataclasses import dataclass, field
from pathlib import Path

from featstore import UsageError

SPLITS = {"train": "train", "training": "train"} | dict.fromkeys(
    ["test", "testing", "val", "valid", "validation"], "test"
)


@dataclass(frozen=True)
class Event:
    """A label on part of a file, or without times on the whole of it."""

    file: str  # with forward slashes
    label: str
    start_s: float | None = None
    end_s: float | None = None
    group: str = ""
    split: str = ""  # "train", "test" or unset
    origin: str = field(default="", compare=False)  # for messages: where it was read
    present: bool | None = field(default=None, compare=False)  # the row's yes or no, if its table has that column


@dataclass
class Labels:
    source: str  # for people: where the labels came from
    folder: Path  # where relative file names start
    events: list[Event]
    notes: list[str] = field(default_factory=list)  # what was left out, and why
    reviewed: list[str] = field(default_factory=list)  # the files that have an annotation table, even an empty one
    unlabelled: list[Event] = field(default_factory=list)  # marked but given no class: neither a class nor background
    absent: list[Event] = field(default_factory=list)  # "not this species", which may well be another


@dataclass
class Sheet:
    """One label file as it is written, with its no rows. A label may be empty, and so may a file, if none is named."""

    path: Path
    kind: str
    events: list[Event]
    column: str = "label"
    from_detector: bool = False
    rate_hz: float | None = None  # if its times are counted in samples
    notes: list[str] = field(default_factory=list)


class DetectorOutput(UsageError):
    """A detector's guesses, which the user has not asked to train on."""

    def __init__(self, path: Path, column: str) -> None:
        super().__init__(
            f"'{path}' has scores, like a detector's output. To take its labels as true, give --class-from '{column}'."
        )


def class_key(label: str) -> str:
    """Names that differ only in case are one class. Single letters keep their case, which tells syllables apart."""
    return label.casefold() if len(label) > 1 else label
