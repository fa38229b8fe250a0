"""Labels from class folders."""

import os
from pathlib import Path

from featstore import UsageError, name_some
from heads.labels.cells import tidy
from heads.labels.events import Event, Labels


def read_class_folders(files: list[Path], root: Path | None = None) -> Labels:
    """Each file's class is its folder directly under `root`, which by default is the folder that holds them all."""
    chosen = root is not None
    root = root or Path(os.path.commonpath([file.parent for file in files]))
    parts = [file.relative_to(root).parts for file in files]
    events = [Event("/".join(part), tidy(part[0])) for part in parts if len(part) > 1]
    if not events:
        raise UsageError(
            f"there are no labels: the recordings in '{root}' are not in class folders.\n"
            "Put them in one folder for each class, or give --labels a CSV with the columns file,label."
        )
    # train/species/x.wav and species/site/x.wav look alike, and so does a folder of unlabelled audio beside either.
    only_nested = sorted({part[0] for part in parts if len(part) > 2} - {part[0] for part in parts if len(part) == 2})
    if only_nested and not chosen:
        raise UsageError(
            f"it is not plain which folders are the classes: {name_some(only_nested, 3)} in '{root}' hold only "
            "other folders.\nGive --labels the folder that holds the class folders, or a CSV."
        )
    loose = [part[0] for part in parts if len(part) == 1]
    notes = [f"Left out, as they are in no class folder: {name_some(loose)}."] if loose else []
    return Labels(f"the class folders in {root}", root, events, notes)
