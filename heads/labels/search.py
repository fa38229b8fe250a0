"""Choosing the label files among whatever lies in a folder."""

from pathlib import Path

from featstore import Store, UsageError, absolute, name_some, walk
from heads.labels import table
from heads.labels.events import DetectorOutput, Sheet
from heads.labels.formats import READERS, UnknownFormat, read_sheet
from heads.labels.names import is_column
from heads.labels.pairing import Audio

SUFFIXES = frozenset(READERS)


def files_in(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    """Those directly in `folder`."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [file for file in files if file.suffix.lower() in suffixes and file.name[0] != "." and file.is_file()]


def beside_the_audio(store: Store, recordings: list[Path]) -> list[Path]:
    """The possible label files under the store's source folders, and in the folder of each recording."""
    sources = [absolute(store.base / source) for source in store.attributes["sources"]]
    under = [file for source in sources if source.is_dir() for file in walk(source, SUFFIXES)]
    beside = [file for folder in {path.parent for path in recordings} for file in files_in(folder, SUFFIXES)]
    return sorted({*under, *beside})


def find_sheets(files: list[Path], audio: Audio, class_from: str | None) -> tuple[list[Sheet], list[Sheet], list[str]]:
    """The annotations among `files`, the reviews (lists with a yes or a no in each row), and notes on the rest.

    A fault in a recording's own label file is an error.
    """
    sheets, detections, faults, lists = [], [], [], []
    for file in files:
        paired = audio.has_namesake(file)
        try:
            sheet = read_sheet(file, class_from)
        except DetectorOutput:
            detections.append(file)
        except UnknownFormat as error:
            faults += [str(error)] * paired
        except UsageError as error:
            if paired:
                raise
            faults.append(str(error))
        else:
            if sheet.kind == table.KIND and not paired and any(event.file for event in sheet.events):
                lists.append(sheet)
            elif paired or sheet.events or sheet.kind == "Raven":  # else just an empty file
                sheets.append(sheet)

    # --class-from may name a column that people's tables and a detector's both have.
    if any(not sheet.from_detector for sheet in sheets + lists):
        detections += [sheet.path for sheet in sheets + lists if sheet.from_detector]
        sheets, lists = ([sheet for sheet in kind if not sheet.from_detector] for kind in (sheets, lists))
    reviews = [sheet for sheet in lists if any(event.present is not None for event in sheet.events)]
    lists = [sheet for sheet in lists if sheet not in reviews]
    # Lists such as train.csv and test.csv must not be merged unasked.
    # Nor does a list without times add anything, once the class comes from folders or names.
    timeless = all(event.start_s is None for sheet in lists for event in sheet.events)
    if len(lists) == 1 and not sheets and not (timeless and class_from and not is_column(class_from)):
        sheets, lists = lists, []
    notes = [f"Not read: {name_some(faults, 2)}"] if faults else []
    if detections:
        listed = name_some([file.name for file in detections], 3)
        notes.append(f"Not read, as a detector's output (it takes --labels and --class-from COLUMN): {listed}.")
    if lists:
        notes.append(not_read(lists))
    return sheets, reviews, notes


def not_read(lists: list[Sheet]) -> str:
    return f"Not read, unless given as --labels: {name_some([sheet.path.name for sheet in lists], 3)}."
