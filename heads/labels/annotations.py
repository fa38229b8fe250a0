"""From label files to labels: each event gets its recording, its class and its side of a split."""

import re
from dataclasses import replace
from pathlib import Path

from featstore import UsageError, name_some, portable_path
from heads.labels import table
from heads.labels.events import Event, Labels, Sheet, class_key
from heads.labels.folders import class_paths, folder_splits
from heads.labels.names import class_from_name, is_column
from heads.labels.pairing import Audio, recording_name
from heads.models.background import is_background


def join_sheets(sheets: list[Sheet], audio: Audio, folder: Path, *, keep_names: bool = False) -> Labels:
    """Events name their recordings from `folder`, unless `keep_names` or the recording is nowhere to be found."""
    labels = Labels(_describe(sheets, folder), folder, [], [note for sheet in sheets for note in sheet.notes])
    unmatched, other_rates = [], []
    for sheet in sheets:
        files = {}
        for name in dict.fromkeys(event.file for event in sheet.events) or [""]:
            if name and keep_names:
                files[name] = name
            elif found := audio.named(name, sheet.path) if name else audio.namesake(sheet.path):
                files[name] = portable_path(found, folder)
                if sheet.rate_hz and (rate_hz := audio.rate_hz(found)) not in (None, sheet.rate_hz):
                    other_rates.append(f"{sheet.path.name} ({sheet.rate_hz:g} Hz, its audio {rate_hz} Hz)")
            else:
                files[name] = portable_path(sheet.path.parent / (name or recording_name(sheet.path)), folder)
                unmatched.append(name or sheet.path.name)
        labels.events += [replace(event, file=files[event.file]) for event in sheet.events]
        # A list of many files says nothing of the time between its rows.
        if sheet.kind != table.KIND or ("" in files and audio.namesake(sheet.path)):
            labels.reviewed += files.values()
    labels.reviewed = list(dict.fromkeys(labels.reviewed))
    if unmatched:
        labels.notes.append(f"No recording was found for {name_some(unmatched, 3)}.")
    if other_rates:
        labels.notes.append(
            f"Check the times, which use the layer's sample rate and not the audio's: {name_some(other_rates, 3)}."
        )
    return labels


def _describe(sheets: list[Sheet], folder: Path) -> str:
    columns = name_some(sorted({f"'{sheet.column}'" for sheet in sheets if sheet.events}) or ["'label'"])
    kinds = " and ".join(sorted({sheet.kind for sheet in sheets}))
    files = sheets[0].path if len(sheets) == 1 else f"{len(sheets)} {kinds} files in {folder}"
    return f"the column {columns} of {files}"


def _paths(labels: Labels) -> list[Path]:
    return [labels.folder / file for file in dict.fromkeys(event.file for event in labels.events)]


def split_by_folder(labels: Labels) -> None:
    if not any(event.split for event in labels.events) and (splits := folder_splits(_paths(labels))):
        labels.events = [replace(event, split=splits[labels.folder / event.file]) for event in labels.events]
        labels.source += ", split by folder"


def _folder_classes(labels: Labels, audio: Audio) -> dict[Path, str]:
    """The class folder of each annotated recording that is in one."""
    known = set(audio.paths)
    paths = [path for path in _paths(labels) if path in known] or _paths(labels)
    return {path: folders[0] for path, folders in class_paths(paths).items() if folders} if paths else {}


def _may_be_the_species(event: Event) -> bool:
    """Neither a box around noise nor a no row names the recording's species."""
    return event.present is not False and not is_background(event.label)


def take_classes(labels: Labels, audio: Audio, class_from: str | None) -> None:
    """Keep the events' times, and take their classes from folders or file names if `class_from` says so."""
    if class_from is None or is_column(class_from):
        return
    if class_from == "folder":
        in_folders = _folder_classes(labels, audio)
        # Beside class folders, a recording that is in none has no class; where all share a folder, that is the class.
        classes = {path: in_folders.get(path, "" if in_folders else path.parent.name) for path in _paths(labels)}
    else:
        classes = {path: class_from_name(path, class_from) for path in _paths(labels)}
    labels.events = [
        replace(event, label=classes[labels.folder / event.file]) if _may_be_the_species(event) else event
        for event in labels.events
    ]
    labels.source = f"each recording's {class_from}, and times from {labels.source.partition(' of ')[2]}"


def check_plain(labels: Labels, audio: Audio, column: str) -> None:
    """Stop where the annotations' text may well not be the class. Only the user can tell sites from species."""
    cure = f"Give --class-from folder, --class-from filename or, for the annotations' text, --class-from '{column}'."
    in_folders = _folder_classes(labels, audio)
    for event in labels.events if len(set(in_folders.values())) > 1 else []:
        folder = in_folders.get(labels.folder / event.file)
        if event.label and folder and _may_be_the_species(event) and class_key(event.label) != class_key(folder):
            raise UsageError(
                f"annotations and folders disagree: {event.origin} says '{event.label}' in the folder '{folder}'."
                f"\n{cure}"
            )
    graded = [event for event in labels.events if re.search(r"\D,\s*\d+$", event.label)]
    if len(graded) > len(labels.events) / 2:
        raise UsageError(f"labels such as '{graded[0].label}' end in a grade, which would split each class.\n{cure}")


def set_aside_unlabelled(labels: Labels) -> None:
    unlabelled = [event for event in labels.events if not event.label]
    if unlabelled:
        labels.events, labels.unlabelled = [event for event in labels.events if event.label], unlabelled
        labels.notes.append(f"Left out, with no label: {name_some([event.origin for event in unlabelled], 3)}.")
