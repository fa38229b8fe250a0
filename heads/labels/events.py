"""What every label reader gives."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Event:
    """A label on part of a file, or without times on the whole of it."""

    file: str  # as the label file names it, with forward slashes
    label: str
    start_s: float | None = None
    end_s: float | None = None
    group: str = ""
    split: str = ""  # "train", "test" or unset


@dataclass
class Labels:
    source: str  # for people: where the labels came from
    folder: Path  # where relative file names start
    events: list[Event]
    notes: list[str] = field(default_factory=list)  # what was left out, and why
