"""Reading labels: from a file, from a folder, or from wherever a store's recordings have them."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from featstore import AUDIO_SUFFIXES, Recording, Store, StrPath, UsageError, absolute, name_some, portable_path, walk
from heads.labels.annotations import check_plain, join_sheets, set_aside_unlabelled, split_by_folder, take_classes
from heads.labels.events import Event, Labels, class_key
from heads.labels.folders import common_folder, read_class_folders
from heads.labels.formats import read_sheet
from heads.labels.names import class_from_name, is_column
from heads.labels.pairing import Audio
from heads.labels.search import SUFFIXES, beside_the_audio, files_in, find_sheets, not_read
from heads.labels.yes_or_no import set_aside_absent

__all__ = ["Event", "Labels", "class_key", "read_labels"]


def read_labels(path: StrPath | None = None, store: Store | None = None, *, class_from: str | None = None) -> Labels:
    """Read a label file, or a folder's annotation files, else its class folders.

    Rows with a no in the column `present` come in `absent`, never in `events`.

    Args:
        path: By default, the annotation files beside the store's recordings, else their class folders.
        store: Its list of recordings is used to pair and to find class folders, so the audio need not be there.
        class_from: "folder", "filename", "filename:REGEX" or a column's name. A detector's output needs its column.

    >>> read_labels("wmwb", class_from="folder").events[0].label
    'Acrocephalus arundinaceus'
    """
    stored = {store.audio_path(r): r for r in store.recordings if r.current} if store else {}
    if path is None:
        if not (store and stored):
            raise UsageError("there are no labels and no recordings. Run `featstore extract`, and give --labels.")
        recordings = list(stored)
        labels = _search(beside_the_audio(store, recordings), recordings, Audio(stored, []), None, class_from)
    elif (location := absolute(path)).is_file():
        labels = _read_file(location, stored, class_from)
    else:
        on_disk, files = (
            list(walk(location, kind)) if location.is_dir() else [] for kind in (AUDIO_SUFFIXES, SUFFIXES)
        )
        audio = Audio(stored, on_disk)
        labels = _search(files, [f for f in audio.paths if f.is_relative_to(location)], audio, location, class_from)
    set_aside_unlabelled(labels)
    _one_spelling(labels)
    set_aside_absent(labels)
    return labels


def _read_file(path: Path, stored: dict[Path, Recording], class_from: str | None) -> Labels:
    sheet, audio = read_sheet(path, class_from), Audio(stored, files_in(path.parent, AUDIO_SUFFIXES))
    labels = join_sheets([sheet], audio, path.parent, keep_names=class_from != "folder")
    take_classes(labels, audio, class_from)
    split_by_folder(labels)
    return labels


def _search(
    files: list[Path], recordings: list[Path], audio: Audio, given: Path | None, class_from: str | None
) -> Labels:
    """The labels of a place that holds `recordings`, and `files` that may be annotations.

    In order of precedence: annotations of these recordings; their class folders or names; a lone review.
    """
    sheets, reviews, notes = find_sheets(files, audio, class_from)
    # A review covers a few segments, so it never takes the place of other labels unasked.
    unread = [not_read(reviews)] if reviews else []
    labels = join_sheets(sheets, audio, given or common_folder(recordings))
    annotated = {absolute(labels.folder / event.file) for event in labels.events}
    if not sheets or (recordings and annotated.isdisjoint(audio.paths)):
        try:
            whole_files = _whole_files(recordings, given, class_from)
            return replace(whole_files, notes=whole_files.notes + notes + unread + labels.notes)
        except UsageError as error:
            if not sheets and len(reviews) == 1:
                labels = _read_file(reviews[0].path, audio.stored, class_from)
                return replace(labels, notes=labels.notes + notes)
            if not sheets:  # the notes may tell why
                raise UsageError("\n".join([str(error), *notes, *unread])) from error
    if class_from is None:
        check_plain(labels, audio, next((s.column for s in sheets if s.events), "label"))
    take_classes(labels, audio, class_from)
    split_by_folder(labels)
    annotated |= {absolute(labels.folder / file) for file in labels.reviewed}
    if bare := [portable_path(path, labels.folder) for path in recordings if path not in annotated]:
        notes.append(f"Left out, with no annotations: {name_some(bare, 3)}.")
    labels.notes += notes + unread
    return labels


def _whole_files(recordings: list[Path], given: Path | None, class_from: str | None) -> Labels:
    """With no annotations, each recording has one class."""
    if not recordings:
        raise UsageError(f"there are no labels at '{given}'. Give a label file, or a folder of them or of classes.")
    if is_column(class_from):
        raise UsageError(f"no label file has a column '{class_from}'. Give --class-from folder or filename.")
    if class_from is None or class_from == "folder":
        return read_class_folders(recordings, given)
    root = common_folder(recordings)
    events = [Event(portable_path(path, root), class_from_name(path, class_from)) for path in recordings]
    labels = Labels(f"the file names in {root}", root, events)
    split_by_folder(labels)
    return labels


def _one_spelling(labels: Labels) -> None:
    """Give each class and each group its commonest spelling."""
    label = _usual_spellings([event.label for event in labels.events])
    group = _usual_spellings([event.group for event in labels.events])
    labels.notes += [f"'{old}' is read as '{new}'." for old, new in [*label.items(), *group.items()] if old != new]
    labels.events = [replace(event, label=label[event.label], group=group[event.group]) for event in labels.events]


def _usual_spellings(names: list[str]) -> dict[str, str]:
    usual: dict[str, str] = {}
    return {name: usual.setdefault(class_key(name), name) for name, _ in Counter(names).most_common()}
