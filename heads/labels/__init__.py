"""Reading labels. A new format is a new file and a line in `READERS`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from featstore import AUDIO_SUFFIXES, Store, StrPath, UsageError, absolute, walk
from heads.labels.events import Event, Labels
from heads.labels.folders import read_class_folders
from heads.labels.table import read_csv

__all__ = ["Event", "Labels", "class_key", "read_labels"]

READERS = {".csv": read_csv, ".tsv": read_csv, ".txt": read_csv}


def read_labels(path: StrPath | None = None, store: Store | None = None) -> Labels:
    """Read a CSV or a folder of class folders; with no `path`, the class folders of the store's recordings.

    With a `store`, folders are read from its list of recordings, so the audio need not be there.
    """
    stored = [absolute(store.audio_path(r)) for r in store.recordings if r.current] if store else []
    if path is None:
        if not stored:
            raise UsageError("there are no labels and no recordings. Run `featstore extract`, and give --labels.")
        return _one_spelling(read_class_folders(stored))
    location = absolute(path)
    if location.is_file():
        if location.suffix.lower() not in READERS:
            raise UsageError(f"'{path}' is not a kind of label file that can be read. Save it as 'CSV UTF-8'.")
        return _one_spelling(READERS[location.suffix.lower()](location))
    files = [file for file in stored if file.is_relative_to(location)]
    if location.is_dir():
        files = list(dict.fromkeys([*files, *walk(location, AUDIO_SUFFIXES)]))
    if not files:
        raise UsageError(f"there are no labels at '{path}'. Give --labels a CSV or a folder of class folders.")
    return _one_spelling(read_class_folders(files, _class_root(files, location)))


def _class_root(files: list[Path], folder: Path) -> Path | None:
    """`folder`, unless it holds a single folder, which cannot be the only class."""
    return folder if len({file.relative_to(folder).parts[0] for file in files}) > 1 else None


def class_key(label: str) -> str:
    """Names that differ only in case are one class. Single letters keep their case, which tells syllables apart."""
    return label.casefold() if len(label) > 1 else label


def _one_spelling(labels: Labels) -> Labels:
    """Give each class its commonest spelling."""
    usual: dict[str, str] = {}
    for label, _ in Counter(event.label for event in labels.events).most_common():
        if usual.setdefault(class_key(label), label) != label:
            labels.notes.append(f"'{label}' is read as '{usual[class_key(label)]}'.")
    labels.events = [replace(event, label=usual[class_key(event.label)]) for event in labels.events]
    return labels
