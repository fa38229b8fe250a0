"""Turning labels into labelled rows of a store."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from featstore import Store, UsageError, name_some
from heads.data.claims import Claims, claim_segments, deny_segments
from heads.data.denials import settle_denials
from heads.data.groups import group_of, number_groups
from heads.labels import Event, Labels, class_key
from heads.labels.folders import folder_splits
from heads.labels.matching import RecordingFinder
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
    absent: "Examples | None" = None  # segments that are not their `label`, and may be any other; indexing keeps all

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: np.ndarray | slice) -> "Examples":
        columns: dict[str, Any] = {name: v[which] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **columns)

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
    store: Store,
    labels: Labels,
    entries: list[str],
    group_by: str | None = None,
    *,
    complete: bool = False,
    head_classes: list[str] | None = None,
) -> Examples:
    """The labelled rows that all `entries` hold. Whatever is left out is added to `labels.notes`.

    An empty table is all background. If the labels are `complete`, so is the time outside the events of any other.
    `settle_denials` decides whether a `no` row is. `head_classes` are those of a head that is to be tested.
    """
    by_recording, tabled = _events_by_recording(store, labels)
    valid, segments = store.valid(*entries), store.segments
    background = next((event.label for event in labels.events if class_key(event.label) == BACKGROUND), BACKGROUND)
    by_folder = _folder_sides(store, by_recording)
    by_name = folder_splits([store.audio_path(store.recordings[i]) for i in by_recording]) if by_folder else {}
    left_out: dict[str, list[str]] = defaultdict(list)
    claims: dict[int, Claims] = {}
    denials: dict[int, Claims] = {}
    sides: dict[int, str] = {}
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
        # That a list has a no for one moment of a recording does not mean that the rest was listened to.
        boxed = index in tabled or any(event.present is not False for event in events)
        claimed, late = claim_segments(events, *columns, complete=(complete and boxed) or not events)
        denials[index], late_denials = deny_segments(events, *columns[:2])
        claims[index], sides[index] = claimed, next(iter(splits), "")
        for event in late + late_denials:
            left_out["after the end of the audio"].append(f"{recording.path} at {event.start_s:g} s")
        if background != BACKGROUND and BACKGROUND in claimed:
            claimed[background] = claimed.get(background, set()) | claimed.pop(BACKGROUND)
    labels.notes += settle_denials(store, by_recording, claims, denials, head_classes)
    classes = {label for claimed in claims.values() for label in claimed}
    if unknown := sorted({label for denied in denials.values() for label in denied} - classes):
        left_out["the no rows of a class with no yes"] = unknown

    def run(index: int, label: str, held: set[int]) -> _Run:
        own = store.recordings[index].rows.start + np.array(sorted(held))
        events = [event for event in by_recording[index] if event.label == label]
        whole_file = any(event.start_s is None for event in events) and all(e.present is not False for e in events)
        return _Run(index, label, own[np.argsort(-segments.activity[own], kind="stable")], whole_file, sides[index])

    found = [run(index, *claim) for index, claimed in claims.items() for claim in claimed.items()]
    absent = [
        run(index, *claim) for index, denied in denials.items() for claim in denied.items() if claim[0] in classes
    ]
    labels.notes += [f"Left out, {reason}: {name_some(names, 3)}." for reason, names in left_out.items()]
    if not found:
        raise UsageError(f"no segment of '{store.name}' has a label from {labels.source}.\n{' '.join(labels.notes)}")
    return _gather(store, found, absent, by_recording, group_by)


def _folder_sides(store: Store, by_recording: dict[int, list[Event]]) -> dict[Path, str]:
    """The folders whose labelled recordings all lie on one side of the labels' split, and that side."""
    if all(by_recording.values()):  # only a recording with an empty table needs this
        return {}
    sides: dict[Path, set[str]] = defaultdict(set)
    for index, events in by_recording.items():
        sides[store.audio_path(store.recordings[index]).parent].update(event.split for event in events)
    return {folder: next(iter(found)) for folder, found in sides.items() if len(found) == 1}


def _gather(
    store: Store, found: list[_Run], absent: list[_Run], by_recording: dict[int, list[Event]], group_by: str | None
) -> Examples:
    recordings = {index: store.recordings[index] for index in by_recording}
    names = {index: {event.group for event in events if event.group} for index, events in by_recording.items()}
    if group_by:
        for index, recording in recordings.items():
            names[index].add(group_of(store, recording, group_by))
    groups = number_groups(recordings, names)
    group_names: list[set[str]] = [set() for _ in set(groups.values())]
    for index, number in groups.items():
        group_names[number] |= names[index]

    classes = sorted({run.label for run in found})
    number_of = {name: number for number, name in enumerate(classes)}

    def examples_of(runs: list[_Run]) -> Examples:
        # In the order of their content, so that neither file names nor the order of the labels changes a head.
        runs = sorted(runs, key=lambda run: (recordings[run.recording].content_hash, run.label))
        indices, label_names, row_lists, whole_files, split_names = zip(*runs, strict=True)
        row, lengths = np.concatenate(row_lists), [len(rows) for rows in row_lists]
        return Examples(
            classes,
            group_names,
            row=row,
            label=np.repeat([number_of[name] for name in label_names], lengths),
            recording=np.repeat(indices, lengths),
            group=np.repeat([groups[index] for index in indices], lengths),
            activity=store.segments.activity[row],
            whole_file=np.repeat(whole_files, lengths),
            split=np.repeat(split_names, lengths),
        )

    examples = examples_of(found)
    others = other_labels(examples.row, examples.label, species_mask(classes))
    return replace(examples, others=others, absent=examples_of(absent) if absent else None)


def _events_by_recording(store: Store, labels: Labels) -> tuple[dict[int, list[Event]], set[int | None]]:
    """Every recording that the labels speak of, and those with a table of their own. An empty one has no events."""
    finder = RecordingFinder(store)
    events = [*labels.events, *labels.unlabelled, *(replace(event, present=False) for event in labels.absent)]
    files = dict.fromkeys([*(event.file for event in events), *labels.reviewed])
    indices = {file: finder.find(file, labels.folder) for file in files}
    if unmatched := [file for file, index in indices.items() if index is None]:
        labels.notes.append(f"Left out, as not in '{store.name}' (run `featstore extract`): {name_some(unmatched, 3)}.")
    by_recording: dict[int, list[Event]] = {index: [] for index in indices.values() if index is not None}
    for event in events:
        if (index := indices[event.file]) is not None:
            by_recording[index].append(event)
    return by_recording, {indices[file] for file in labels.reviewed}


def other_labels(row: np.ndarray, label: np.ndarray, species: np.ndarray) -> np.ndarray | None:
    """For each example, the other classes of its row, padded with -1. None if no row has two species."""
    if len(np.unique(row[species[label]])) == species[label].sum():
        return None
    order = np.argsort(row, kind="stable")
    first, stop = np.searchsorted(row[order], row), np.searchsorted(row[order], row, "right")
    places = first[:, None] + np.arange((stop - first).max())
    others = label[order][np.minimum(places, len(row) - 1)]
    return np.where((places < stop[:, None]) & (others != label[:, None]), others, -1)
