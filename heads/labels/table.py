"""Labels from a CSV file."""

from pathlib import Path

from featstore import UsageError, name_some
from heads.labels.cells import column_key, read_table, read_text, seconds, tidy
from heads.labels.events import Event, Labels

# The contract's own name comes first, and wins over the others.
COLUMNS = {
    "file": ["file", "filename", "filepath", "path", "audiofile", "audiofilename", "audio", "recording"],
    "label": ["label", "species", "class", "commonname", "speciesname", "scientificname", "annotation"],
    "start_s": ["starts", "start", "starttime", "starttimes", "startsec", "onsets", "onset", "begin", "begintimes"],
    "end_s": ["ends", "end", "endtime", "endtimes", "endsec", "offsets", "stop"],
    "group": ["group"],
    "split": ["split"],
}
SPLITS = {"train": "train", "training": "train"} | dict.fromkeys(
    ["test", "testing", "val", "valid", "validation"], "test"
)


def _is_header(keys: list[str]) -> bool:
    return all(set(keys) & set(COLUMNS[name]) for name in ("file", "label"))


def read_csv(path: Path) -> Labels:
    if (table := read_table(path, read_text(path), _is_header)) is None:
        raise UsageError(f"'{path}' has no header with a file and a label column. Name them `file` and `label`.")
    header, rows = table
    keys = [column_key(name) for name in header]
    index = {}
    for name, spellings in COLUMNS.items():
        if key := next((key for key in spellings if key in keys), None):
            if keys.count(key) > 1:
                raise UsageError(f"'{path}' has two columns called '{header[keys.index(key)]}'. Rename one.")
            index[name] = keys.index(key)
    if ("start_s" in index) != ("end_s" in index):
        raise UsageError(f"'{path}' has only one of the columns `start_s` and `end_s`. Give both, or neither.")
    if {"score", "confidence"} & set(keys):
        raise UsageError(
            f"'{path}' has a score or confidence column, like a detector's output. "
            "If its labels have been checked, delete that column."
        )

    events, unlabelled = [], []
    for line, row in rows:
        where = f"'{path}' line {line}"
        if any(row[len(header) :]):
            raise UsageError(f"{where} has more cells than the header. Put quotes around cells that hold a separator.")
        cells = {name: row[column] if column < len(row) else "" for name, column in index.items()}
        if any("\n" in cell for cell in cells.values()):
            raise UsageError(f"{where} ends a cell that runs over several lines. Look for an unclosed quote above it.")
        if [column_key(cell) for cell in row] == keys:  # two tables pasted together
            continue
        if cells["file"] and cells["label"]:
            events.append(_event(cells, where))
        else:
            unlabelled.append(str(line))
    notes = [f"Left out, with no file or no label: line {name_some(unlabelled)}."] if unlabelled else []
    return Labels(f"the column '{header[index['label']]}' of {path}", path.parent, events, notes)


def _event(cells: dict[str, str], where: str) -> Event:
    start_s = end_s = None
    if cells.get("start_s") or cells.get("end_s"):
        start_s, end_s = seconds(cells["start_s"], where), seconds(cells["end_s"], where)
        if end_s < start_s:
            raise UsageError(f"{where} ends at {end_s:g} s, before its start at {start_s:g} s. Correct the times.")
    split = cells.get("split", "")
    if "split" in cells and split.casefold() not in SPLITS:
        raise UsageError(f"{where} has the split '{split}'. Give every row train or test.")
    file, group = cells["file"].replace("\\", "/"), tidy(cells.get("group", ""))
    return Event(file, tidy(cells["label"]), start_s, end_s, group, SPLITS.get(split.casefold(), ""))
