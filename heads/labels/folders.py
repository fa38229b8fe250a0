"""What folders say: classes, and the sides of a split."""

import os
from pathlib import Path

from featstore import UsageError, name_some
from heads.labels.cells import tidy
from heads.labels.events import SPLITS, Event, Labels


def common_folder(files: list[Path]) -> Path:
    return Path(os.path.commonpath(list({os.path.dirname(file) for file in files})))


def folder_splits(files: list[Path]) -> dict[Path, str]:
    """Each file's side, if some lie in a folder such as Training and others in one such as Validation."""
    root = common_folder(files) if files else Path()
    names = {folder: map(str.casefold, folder.relative_to(root).parts) for folder in {file.parent for file in files}}
    sides = {folder: next((SPLITS[name] for name in found if name in SPLITS), "") for folder, found in names.items()}
    return {file: sides[file.parent] for file in files} if {"train", "test"} <= set(sides.values()) else {}


def class_paths(files: list[Path]) -> dict[Path, list[str]]:
    """The folders of each file, from the level where the files part ways, less those that name a split."""
    root, has_splits = common_folder(files), bool(folder_splits(files))
    return {
        file: [
            tidy(name) for name in file.relative_to(root).parts[:-1] if not (has_splits and name.casefold() in SPLITS)
        ]
        for file in files
    }


def read_class_folders(files: list[Path], given: Path | None = None) -> Labels:
    """Each file's class is its outermost folder that does not hold them all. `given` is the folder the user named."""
    root, folders, splits = common_folder(files), class_paths(files), folder_splits(files)
    names = {file: file.relative_to(root).as_posix() for file in files}
    events = [Event(names[file], folders[file][0], split=splits.get(file, "")) for file in files if folders[file]]
    if not events:
        raise UsageError(
            f"there are no labels: the recordings in '{root}' have no annotations and are not in class folders.\n"
            "Put them in one folder for each class, or give --labels a CSV with the columns file,label."
        )
    # site/species/x.wav and species/site/x.wav look alike, and so does a folder of unlabelled audio beside either.
    nested = {path[0] for path in folders.values() if len(path) > 1}
    only_nested = sorted(nested - {path[0] for path in folders.values() if len(path) == 1})
    if only_nested and given != root:
        raise UsageError(
            f"it is not plain which folders are the classes: {name_some(only_nested, 3)} in '{root}' hold only "
            "other folders.\nGive --labels the folder that holds the class folders, or a CSV."
        )
    loose = [names[file] for file in files if not folders[file]]
    notes = [f"Left out, as they are in no class folder: {name_some(loose)}."] if loose else []
    return Labels(f"the class folders in {root}", root, events, notes)
