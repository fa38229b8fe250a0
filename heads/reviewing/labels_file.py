"""Choosing the file for a review's answers, holding it alone, and writing it so that nothing is lost."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from featstore import Store, StrPath, UsageError, absolute, locked, replacing
from heads.labels import Event, read_labels
from heads.labels.events import DetectorOutput
from heads.labels.matching import RecordingFinder
from heads.models.background import BACKGROUND
from heads.reviewing.layout import COLUMNS, Layout, parse_answers, relative_name

log = logging.getLogger("heads")
DEFAULT_LABELS = "review.csv"


@contextmanager
def answers_file(labels: StrPath, store: Store) -> Iterator[Path]:
    """Gives `labels`, locked. Labels of any other kind are never written to: a copy beside them takes the answers."""
    given = Path(labels)
    if not given.exists() and given.suffix.lower() != ".csv":
        raise UsageError(f"there are no labels at '{given}'. To begin a new file, give --labels a name ending in .csv.")
    source = absolute(given)
    path = (
        given if _takes_answers(given) else Path(relative_name(source.parent, Path.cwd()), f"{source.stem}.review.csv")
    )
    with _locked(path):
        if path != given:
            if not path.exists():
                write_durably(path, _copy_of(given, store, absolute(path).parent))
            log.info("'%s' is left as it is. Answers go to '%s', which began as a copy of it.", given, path)
        yield path


def _takes_answers(path: Path) -> bool:
    if not path.exists():
        return True
    if path.suffix.lower() != ".csv" or not path.is_file():
        return False
    return not (content := path.read_bytes()).strip() or parse_answers(path, content) is not None


def _locked(path: Path) -> AbstractContextManager[object]:
    real, refusal = path.resolve(), f"another `heads review` is writing to '{path}'. Stop it, or give other --labels."
    try:
        return locked(real.with_name(f".{real.name}.lock"), refusal)
    except OSError as error:
        raise UsageError(
            f"cannot write beside '{path}' ({error.strerror}). Give --labels in another folder."
        ) from error


def _copy_of(source: Path, store: Store, folder: Path) -> bytes:
    try:
        labels = read_labels(source, store)
    except DetectorOutput:
        raise UsageError(
            f"'{source}' has scores, like a detector's output, so it is not taken as answers.\n"
            "Give --labels a new name, and --head to review a head's detections."
        ) from None
    except UsageError as error:
        cure = "Or give --labels a new name, or a CSV that `heads labels` printed."
        raise UsageError(f"{error}\n{cure}") from error
    for note in labels.notes:
        log.warning("%s", note)
    marked = {event.file for event in labels.events + labels.absent + labels.unlabelled}
    quiet = [Event(file, BACKGROUND) for file in labels.reviewed if file not in marked]  # those with an empty table
    events = [replace(event, present=True) for event in labels.events + quiet] + labels.absent + labels.unlabelled
    finder, names = RecordingFinder(store), {}
    for file in {event.file for event in events}:
        index = finder.find(file, labels.folder)
        audio = labels.folder / file if index is None else store.audio_path(store.recordings[index])
        names[file] = relative_name(absolute(audio), folder)
    layout = Layout(((*COLUMNS, *(name for name in ("group", "split") if any(getattr(e, name) for e in events))),))
    return layout.encode(layout.cells(replace(event, file=names[event.file])) for event in events)


def write_durably(path: Path, content: bytes) -> None:
    """When this returns, the content outlasts a power cut. Until then, the file is as it was."""
    real = path.resolve()  # a link stays a link
    try:
        if real.exists():
            real.open("r+b").close()  # renaming would get round a read-only file
        with replacing(real) as scratch:
            scratch.write_bytes(content)
            if real.exists():
                shutil.copymode(real, scratch)
        if os.name == "posix":  # the new name is part of the folder
            descriptor = os.open(real.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
    except OSError as error:
        raise UsageError(
            f"'{path}' cannot be written ({error.strerror}). "
            "Close it in any spreadsheet, check its permissions and the free space, and try again."
        ) from error
