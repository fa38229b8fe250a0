"""Turning labels into labelled rows of a store."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace

import numpy as np

from featstore import Store, UsageError, name_some
from heads.data.groups import group_from_path, number_groups
from heads.data.matching import RecordingFinder
from heads.labels import Event, Labels
from heads.models.recordings import most_active


@dataclass(frozen=True)
class Examples:
    """Labelled segments, as parallel arrays. Those of one recording and class lie together, the most active first."""

    classes: list[str]
    group_names: list[set[str]]  # what the user called each group, if anything
    row: np.ndarray  # in the store
    label: np.ndarray  # index into `classes`
    recording: np.ndarray
    group: np.ndarray
    activity: np.ndarray
    whole_file: np.ndarray  # true if the label was given to the file, and so may not hold for this segment
    split: np.ndarray  # "train", "test" or ""

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: np.ndarray) -> "Examples":
        return replace(self, **{field.name: getattr(self, field.name)[which] for field in fields(self)[2:]})

    def counts(self) -> dict[str, dict[str, int]]:
        """Segments, recordings and groups for each class."""
        columns = {"segments": self.row, "recordings": self.recording, "groups": self.group}
        counted = {
            name: np.bincount(np.unique([self.label, values], axis=1)[0], minlength=len(self.classes))
            for name, values in columns.items()
        }
        return {label: {name: int(counted[name][i]) for name in columns} for i, label in enumerate(self.classes)}


def segments_of(event: Event, start_s: np.ndarray, end_s: np.ndarray) -> np.ndarray:
    """The segments that hold half of the event or are half filled by it; failing that, the one that holds most."""
    assert event.start_s is not None and event.end_s is not None
    first, stop = np.searchsorted(end_s, event.start_s), np.searchsorted(start_s, event.end_s, "right")
    start_s, end_s = start_s[first:stop], end_s[first:stop]
    if first >= stop:
        return np.empty(0, int)
    overlap_s = np.minimum(end_s, event.end_s) - np.maximum(start_s, event.start_s)
    enough_s = np.minimum(end_s - start_s, event.end_s - event.start_s) / 2
    if event.end_s > event.start_s and overlap_s.max() <= 0:
        return np.empty(0, int)
    return first + np.flatnonzero(overlap_s >= np.minimum(enough_s, overlap_s.max()) - 1e-9)


def find_examples(store: Store, labels: Labels, entries: list[str], group_by: str | None = None) -> Examples:
    """The labelled rows that all `entries` hold. Whatever is left out is added to `labels.notes`."""
    by_recording = _events_by_recording(store, labels)
    valid, segments = store.valid(*entries), store.segments
    left_out: dict[str, list[str]] = defaultdict(list)
    found: list[tuple[int, str, np.ndarray, bool, str]] = []
    for index, events in by_recording.items():
        recording = store.recordings[index]
        rows = recording.rows
        if not valid[rows].all():
            left_out[f"without {' and '.join(entries)} features (run `featstore extract`)"].append(recording.path)
            continue
        if len(splits := {event.split for event in events}) > 1:
            raise UsageError(f"'{recording.path}' is in both the train and the test split. Keep it on one side.")
        claimed: dict[str, set[int]] = defaultdict(set)
        for event in events:
            if event.start_s is None:
                claimed[event.label].update(most_active(segments.activity[rows]))
            elif len(covered := segments_of(event, segments.start_s[rows], segments.end_s[rows])):
                claimed[event.label].update(covered)
            else:
                left_out["after the end of the audio"].append(f"{recording.path} at {event.start_s:g} s")
        claims = np.bincount([row for held in claimed.values() for row in held], minlength=recording.segment_count)
        if (claims > 1).any():
            left_out["as segments with more than one class"].append(f"{(claims > 1).sum()} of {recording.path}")
        for label, held in sorted(claimed.items()):
            alone = rows.start + np.array(sorted(row for row in held if claims[row] == 1), int)
            whole_file = any(event.start_s is None for event in events if event.label == label)
            if len(alone):
                by_activity = alone[np.argsort(-segments.activity[alone], kind="stable")]
                found.append((index, label, by_activity, whole_file, next(iter(splits))))
    labels.notes += [f"Left out, {reason}: {name_some(names, 3)}." for reason, names in left_out.items()]
    if not found:
        raise UsageError(f"no segment of '{store.name}' has a label from {labels.source}.\n{' '.join(labels.notes)}")

    recordings = {index: store.recordings[index] for index in by_recording}
    names = {index: {event.group for event in events if event.group} for index, events in by_recording.items()}
    for index in recordings if group_by else ():
        names[index].add(group_from_path(store.audio_path(recordings[index]).as_posix(), str(group_by)))
    groups = number_groups(recordings, names)
    group_names: list[set[str]] = [set() for _ in set(groups.values())]
    for index, number in groups.items():
        group_names[number] |= names[index]

    # In the order of their content, so that neither file names nor the order of the labels changes a head.
    found.sort(key=lambda item: (recordings[item[0]].content_hash, item[1]))
    indices, label_names, row_lists, whole_files, split_names = zip(*found, strict=True)
    classes, numbers = np.unique(np.array(label_names, object), return_inverse=True)
    row, lengths = np.concatenate(row_lists), [len(rows) for rows in row_lists]
    return Examples(
        list(classes),
        group_names,
        row=row,
        label=np.repeat(numbers, lengths),
        recording=np.repeat(indices, lengths),
        group=np.repeat([groups[index] for index in indices], lengths),
        activity=segments.activity[row],
        whole_file=np.repeat(whole_files, lengths),
        split=np.repeat(split_names, lengths),
    )


def _events_by_recording(store: Store, labels: Labels) -> dict[int, list[Event]]:
    finder = RecordingFinder(store)
    indices = {file: finder.find(file, labels.folder) for file in dict.fromkeys(e.file for e in labels.events)}
    if unmatched := [file for file, index in indices.items() if index is None]:
        labels.notes.append(f"Left out, as not in '{store.name}' (run `featstore extract`): {name_some(unmatched, 3)}.")
    by_recording = defaultdict(list)
    for event in labels.events:
        if (index := indices[event.file]) is not None:
            by_recording[index].append(event)
    return by_recording
