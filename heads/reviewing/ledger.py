"""A review's answers by segment, kept in step with their CSV."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featstore import Store, UsageError, absolute, printable
from heads.data.claims import ROUNDING_S, claim_segments, deny_segments
from heads.labels import Event, class_key
from heads.labels.matching import RecordingFinder
from heads.models.background import is_background
from heads.reviewing.labels_file import write_durably
from heads.reviewing.layout import COLUMNS, Layout, Line, parse_answers, relative_name
from heads.reviewing.learner import Answer

log = logging.getLogger("heads")


class Said(NamedTuple):
    """What is said of one class in one segment."""

    present: bool | None  # None is no answer
    cells: Mapping[str, str] = {}  # by column, so that undoing a removal brings its notes back


class Entry(NamedTuple):
    line: Line
    recording: int | None  # an index into `store.recordings`
    answer: Answer | None  # unless the line is about something other than exactly one segment


class Ledger:
    """The file is the truth: it is read again whenever its bytes differ. Not for two threads at once."""

    def __init__(self, path: Path, store: Store) -> None:
        self.path, self._folder = path, absolute(path).parent
        self._store, self._finder = store, RecordingFinder(store)
        self._content: bytes | None = None
        self._layout, self._entries = Layout(), list[Entry]()
        self.spellings: dict[str, str] = {}  # by `class_key`
        self._wider: list[Answer] = []  # from boxes, and labels on whole files
        self.by_row: dict[int, dict[str, bool]] = {}  # in the file's order
        self.warning: str | None = None
        self.refresh()

    def __len__(self) -> int:
        return sum(map(len, self.by_row.values()))

    @property
    def unmatched(self) -> int:
        """How many rows are of recordings that the store lacks."""
        return sum(entry.line.event is not None and entry.recording is None for entry in self._entries)

    def _spelling(self, label: str) -> str:
        return self.spellings.get(class_key(label), label)

    def verdict(self, row: int, label: str) -> bool | None:
        """The answer for this very segment. Background is a no to every species."""
        said = self.by_row.get(row, {})
        quiet = any(present and is_background(name) for name, present in said.items())
        return said.get(self._spelling(label), False if quiet else None)

    def for_learning(self) -> list[Answer]:
        own = [Answer(row, label, present) for row, said in self.by_row.items() for label, present in said.items()]
        return [answer for answer in self._wider if self.verdict(answer.row, answer.label) is None] + own

    def refresh(self) -> None:
        """Take in what another program has done to the file. A file that has gone is written anew from memory."""
        if not self.path.exists() or (content := self.path.read_bytes()) == self._content:
            return
        if self._content is None and not content.strip():
            return
        if (parsed := parse_answers(self.path, content)) is None:
            raise UsageError(
                f"'{self.path}' lacks a review's header, {','.join(COLUMNS)}. Restore it, or move the file."
            )
        layout, lines = parsed
        files = {line.event.file for line in lines if line.event}
        recordings = {file: self._finder.find(file, self._folder) for file in files}
        entries = [self._entry(line, recordings[line.event.file] if line.event else None) for line in lines]
        if lost := len({e.answer for e in self._entries if e.answer} - {e.answer for e in entries}):
            self._keep_backup(lost)
        self._wider = self._spread(entries)
        self._take(content, layout, entries)

    def change(self, row: int, changes: Mapping[str, Said]) -> dict[str, Said]:
        """Set or remove one segment's answers, on disk. Gives the changes that undo this."""
        self.refresh()
        changes = {self._spelling(label): said for label, said in changes.items()}
        before, entries = dict.fromkeys(changes, Said(None)), []
        for entry in self._entries:
            line, answer = entry.line, entry.answer
            if answer and answer.row == row and answer.label in changes:
                before[answer.label] = Said(answer.present, dict(zip(self._layout.keys, line.cells, strict=False)))
                if (present := changes[answer.label].present) is None:
                    continue
                entry = Entry(
                    self._layout.with_answer(line, present), entry.recording, Answer(row, answer.label, present)
                )
            entries.append(entry)
        new = {label: said for label, said in changes.items() if before[label].present is None}
        entries += [self._new_entry(row, label, said) for label, said in new.items() if said.present is not None]
        content = self._layout.encode(entry.line.cells for entry in entries)
        write_durably(self.path, content)
        self._take(content, self._layout, entries)
        return before

    def _take(self, content: bytes, layout: Layout, entries: list[Entry]) -> None:
        self._content, self._layout, self._entries, self.by_row = content, layout, entries, {}
        for row, label, present in (entry.answer for entry in entries if entry.answer):
            self.by_row.setdefault(row, {})[label] = present
        # A misspelt name is forgotten with its last row, so that it can be given again in another case.
        names = {entry.line.event.label for entry in entries if entry.line.event}
        self.spellings = {key: self.spellings[key] for key in map(class_key, names) if key in self.spellings}

    def _adopt(self, label: str) -> str:
        return self.spellings.setdefault(class_key(label), label)

    def _entry(self, line: Line, index: int | None) -> Entry:
        event = line.event
        if index is None or not event or not event.label or event.start_s is None or event.end_s is None:
            return Entry(line, index, None)
        rows, segments = self._store.recordings[index].rows, self._store.segments
        error_s = np.maximum(abs(segments.start_s[rows] - event.start_s), abs(segments.end_s[rows] - event.end_s))
        if error_s.min() > ROUNDING_S:
            return Entry(line, index, None)
        return Entry(
            line, index, Answer(rows.start + int(error_s.argmin()), self._adopt(event.label), bool(event.present))
        )

    def _new_entry(self, row: int, label: str, said: Said) -> Entry:
        store, index = self._store, int(self._store.segments.recording[row])
        file = relative_name(store.audio_path(store.recordings[index]), self._folder)
        times_s = float(store.segments.start_s[row]), float(store.segments.end_s[row])
        fellow = next((e.line.event for e in self._entries if e.recording == index and e.line.event), Event("", ""))
        event = Event(file, label, *times_s, fellow.group, fellow.split, present=said.present)
        if file != printable(file).strip() or "\\" in file:
            raise UsageError(f"a label file cannot name '{printable(file)}'. Rename it, and run `featstore extract`.")
        return self._entry(Line(self._layout.cells(event, said.cells), event), index)

    def _spread(self, entries: list[Entry]) -> list[Answer]:
        """The segments that `heads train` takes from the lines that are no answer to one segment."""
        by_recording, answers, segments = defaultdict(list), [], self._store.segments
        for line, index, answer in entries:
            if line.event and index is not None and answer is None:
                by_recording[index].append(replace(line.event, label=self._adopt(line.event.label)))
        for index, events in by_recording.items():
            rows = self._store.recordings[index].rows
            times_s = segments.start_s[rows], segments.end_s[rows]
            claimed, denied = (
                claim_segments(events, *times_s, segments.activity[rows], complete=False)[0],
                deny_segments(events, *times_s)[0],
            )
            for present, claims in ((True, claimed), (False, denied)):
                answers += [
                    Answer(rows.start + i, label, present) for label, held in claims.items() for i in sorted(held)
                ]
        return answers

    def _keep_backup(self, lost: int) -> None:
        """A spreadsheet saves what it opened, which lacks the answers given since."""
        assert self._content is not None
        backup = self.path.with_name(f"{self.path.name}.{time.time_ns() // 10**6}.bak")
        write_durably(backup, self._content)
        self.warning = (
            f"Another program removed or changed {lost} of the answers in '{self.path}'. "
            f"If that was not meant, they are in '{backup}'."
        )
        log.warning("%s", self.warning)
