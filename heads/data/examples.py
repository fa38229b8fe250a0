"""Turning labels into labelled rows of a store."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featstore import Store, UsageError, name_some
from heads.data.claims import claim_segments
from heads.data.groups import group_from_path, number_groups
from heads.data.matching import RecordingFinder
from heads.labels import Event, Labels, class_key
from heads.labels.folders import folder_splits
from heads.models.background import BACKGROUND, species_mask


@dataclass(frozen=True)
class Examples:
    """Labelled segments, as parallel arrays. Those of one recording and class lie together, the most active first.

    A segment with several species is an example of each, and `others` ties them together.
    """

    classes: list[str]
    group_names: list[set[str]]  # what the user called each group, if anything
    row: np.ndarray  # in the store
    label: np.ndarray  # index into `classes`
    recording: np.ndarray
    group: np.ndarray
    activity: np.ndarray
    whole_file: np.ndarray  # true if the label was given to the file, and so may not hold for this segment
    split: np.ndarray  # "train", "test" or ""
    others: np.ndarray | None = None  # (example, any) the segment's other classes, or -1; None unless multi-label

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: np.ndarray | slice) -> "Examples":
        columns = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        return replace(self, **{name: values[which] for name, values in columns.items() if values is not None})

    @property
    def multi_label(self) -> bool:
        return self.others is not None

    def truth(self) -> np.ndarray:
        """(example, class) true for every class of the example's segment."""
        labels = self.label[:, None] if self.others is None else np.c_[self.label, self.others]
        truth = np.zeros((len(self), len(self.classes) + 1), bool)  # the padding falls in the last column
        np.put_along_axis(truth, labels, True, axis=1)
        return truth[:, :-1]

    def counts(self) -> dict[str, dict[str, int]]:
        """Segments, recordings and groups for each class."""
        columns = {"segments": self.row, "recordings": self.recording, "groups": self.group}
        counted = {
            name: np.bincount(
                np.unique(values * len(self.classes) + self.label) % len(self.classes), minlength=len(self.classes)
            )
            for name, values in columns.items()
        }
        return {label: {name: int(counted[name][i]) for name in columns} for i, label in enumerate(self.classes)}


class _Run(NamedTuple):
    """The segments of one recording and class."""

    recording: int
    label: str
    rows: np.ndarray
    whole_file: bool
    split: str


def find_examples(
    store: Store, labels: Labels, entries: list[str], group_by: str | None = None, *, complete: bool = False
) -> Examples:
    """The labelled rows that all `entries` hold. Whatever is left out is added to `labels.notes`.

    An empty table is all background. If the labels are `complete`, so is the time outside the events of any other.
    """
    by_recording = _events_by_recording(store, labels)
    valid, segments = store.valid(*entries), store.segments
    background = next((event.label for event in labels.events if class_key(event.label) == BACKGROUND), BACKGROUND)
    by_folder = _folder_sides(store, by_recording)
    by_name = folder_splits([store.audio_path(store.recordings[i]) for i in by_recording]) if by_folder else {}
    left_out: dict[str, list[str]] = defaultdict(list)
    found: list[_Run] = []
    for index, events in by_recording.items():
        recording = store.recordings[index]
        rows = recording.rows
        if not valid[rows].all():
            left_out[f"without {' and '.join(entries)} features (run `featstore extract`)"].append(recording.path)
            continue
        if len(splits := {event.split for event in events if event.label} or {e.split for e in events}) > 1:
            raise UsageError(f"'{recording.path}' is in both the train and the test split. Keep it on one side.")
        if not events:  # an empty table says nothing of its side, so its folder must
            path = store.audio_path(recording)
            splits = {by_folder.get(path.parent) or by_name.get(path, "")}
        columns = segments.start_s[rows], segments.end_s[rows], segments.activity[rows]
        claimed, late = claim_segments(events, *columns, complete=complete or not events)
        for event in late:
            left_out["after the end of the audio"].append(f"{recording.path} at {event.start_s:g} s")
        if background != BACKGROUND and BACKGROUND in claimed:
            claimed[background] = claimed.get(background, set()) | claimed.pop(BACKGROUND)
        for label, held in claimed.items():
            own = rows.start + np.array(sorted(held))
            whole_file = any(event.start_s is None for event in events if event.label == label)
            by_activity = own[np.argsort(-segments.activity[own], kind="stable")]
            found.append(_Run(index, label, by_activity, whole_file, next(iter(splits), "")))
    labels.notes += [f"Left out, {reason}: {name_some(names, 3)}." for reason, names in left_out.items()]
    if not found:
        raise UsageError(f"no segment of '{store.name}' has a label from {labels.source}.\n{' '.join(labels.notes)}")
    return _gather(store, found, by_recording, group_by)


def _folder_sides(store: Store, by_recording: dict[int, list[Event]]) -> dict[Path, str]:
    """The folders whose labelled recordings all lie on one side of the labels' split, and that side."""
    sides: dict[Path, set[str]] = defaultdict(set)
    for index, events in by_recording.items() if not all(by_recording.values()) else ():
        sides[store.audio_path(store.recordings[index]).parent].update(event.split for event in events)
    return {folder: next(iter(found)) for folder, found in sides.items() if len(found) == 1}


def _gather(store: Store, found: list[_Run], by_recording: dict[int, list[Event]], group_by: str | None) -> Examples:
    recordings = {index: store.recordings[index] for index in by_recording}
    names = {index: {event.group for event in events if event.group} for index, events in by_recording.items()}
    for index in recordings if group_by else ():
        names[index].add(group_from_path(store.audio_path(recordings[index]).as_posix(), str(group_by)))
    groups = number_groups(recordings, names)
    group_names: list[set[str]] = [set() for _ in set(groups.values())]
    for index, number in groups.items():
        group_names[number] |= names[index]

    # In the order of their content, so that neither file names nor the order of the labels changes a head.
    found.sort(key=lambda item: (recordings[item.recording].content_hash, item.label))
    indices, label_names, row_lists, whole_files, split_names = zip(*found, strict=True)
    classes, numbers = np.unique(np.array(label_names, object), return_inverse=True)
    row, lengths = np.concatenate(row_lists), [len(rows) for rows in row_lists]
    label = np.repeat(numbers, lengths)
    return Examples(
        list(classes),
        group_names,
        row=row,
        label=label,
        recording=np.repeat(indices, lengths),
        group=np.repeat([groups[index] for index in indices], lengths),
        activity=store.segments.activity[row],
        whole_file=np.repeat(whole_files, lengths),
        split=np.repeat(split_names, lengths),
        others=_other_labels(row, label, species_mask(list(classes))),
    )


def _events_by_recording(store: Store, labels: Labels) -> dict[int, list[Event]]:
    """Every recording that the labels speak of. One with an empty table has no events."""
    finder, events = RecordingFinder(store), [*labels.events, *labels.unlabelled]
    files = dict.fromkeys([*(event.file for event in events), *labels.reviewed])
    indices = {file: finder.find(file, labels.folder) for file in files}
    if unmatched := [file for file, index in indices.items() if index is None]:
        labels.notes.append(f"Left out, as not in '{store.name}' (run `featstore extract`): {name_some(unmatched, 3)}.")
    by_recording: dict[int, list[Event]] = {index: [] for index in indices.values() if index is not None}
    for event in events:
        if (index := indices[event.file]) is not None:
            by_recording[index].append(event)
    return by_recording


def _other_labels(row: np.ndarray, label: np.ndarray, species: np.ndarray) -> np.ndarray | None:
    """For each example, the other classes of its row, padded with -1. None if no row has two species."""
    if len(np.unique(row[species[label]])) == species[label].sum():
        return None
    order = np.argsort(row, kind="stable")
    first, stop = np.searchsorted(row[order], row), np.searchsorted(row[order], row, "right")
    places = first[:, None] + np.arange((stop - first).max())
    others = label[order][np.minimum(places, len(row) - 1)]
    return np.where((places < stop[:, None]) & (others != label[:, None]), others, -1)
