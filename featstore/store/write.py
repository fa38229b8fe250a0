"""Writing a store: data first, then `valid`, then the root's metadata, which is the commit."""

import errno
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from featstore.audio.cut import Grid
from featstore.audio.find import absolute
from featstore.errors import UsageError
from featstore.files import StrPath, locked, write_json
from featstore.signature import Signature
from featstore.store.column import Column
from featstore.store.format import AXES, FORMAT, FORMAT_VERSION, SEGMENT_COLUMNS, Recording, create_array, read_json
from featstore.store.read import Store
from featstore.store.remote import is_url
from featstore.store.spares import SPARE_ROOT, mirror

GROUP = {"zarr_format": 3, "node_type": "group", "attributes": {}}


def writable(store: StrPath) -> Path:
    if is_url(store):
        raise UsageError(
            f"'{store}' is on object storage, which is only read. Work on a local store, and copy it there."
        )
    return absolute(store)


def beside(path: Path, purpose: str) -> Path:
    """A hidden name next to a store, which only the holder of its lock uses."""
    return path.with_name(f".{path.name}.{purpose}")


@contextmanager
def only_writer(path: Path) -> Iterator[None]:
    """Hold the store's lock, and clear what a killed writer left."""
    real = path.resolve()
    refusal = f"another process is writing to '{path}'. Wait for it, or give another --store."
    try:
        with locked(beside(real, "lock"), refusal):
            if beside(real, "replaced").exists() and not real.exists():
                beside(real, "replaced").rename(real)
            for purpose in ("partial", "compact", "replaced"):
                shutil.rmtree(beside(real, purpose), ignore_errors=True)
            yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UsageError(
            f"the disk of '{path}' is full. What was committed is safe: free some space, and run it again to go on."
        ) from error


def create_store(path: Path, grid: Grid) -> None:
    """Make an empty store under another name and move it into place, so that a kill leaves no half of one."""
    draft = beside(path, "partial")
    shutil.rmtree(draft, ignore_errors=True)
    for field in fields(Recording):
        create_array(draft / "recordings" / field.name, field.type, ("recording",))
    for name, dtype in SEGMENT_COLUMNS.items():
        create_array(draft / "segments" / name, dtype, ("segment",))
    nodes = [f"recordings/{field.name}" for field in fields(Recording)] + [f"segments/{n}" for n in SEGMENT_COLUMNS]
    for group in ("recordings", "segments"):
        write_json(draft / group / "zarr.json", GROUP)
    attributes = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(grid)}
    attributes |= {"base": str(path.parent), "sources": [], "entries": []}
    _write_root(draft, attributes, ["recordings", "segments", *nodes])
    if path.exists():
        path.rmdir()
    draft.rename(path)


def _write_root(path: Path, attributes: dict[str, Any], nodes: Iterable[str]) -> None:
    """One file holds every array's length, as consolidated metadata, so that they all change at once."""
    metadata = {node: read_json(path / node / "zarr.json") for node in sorted(nodes)}
    consolidated = {"kind": "inline", "must_understand": False, "metadata": metadata}
    write_json(path / "zarr.json", GROUP | {"attributes": attributes, "consolidated_metadata": consolidated})
    mirror(path / "zarr.json", path / SPARE_ROOT)


class Writer:
    """Adds to a store. Readers see nothing until `commit`, and then only whole recordings."""

    def __init__(self, store: Store) -> None:
        self.path = store.path
        self.attributes: dict[str, Any] = store.attributes | {"base": str(store.base), "entries": list(store.entries)}
        self.recordings = list(store.recordings)
        self.segment_count = store.segment_count
        for stray in list(self.path.rglob("*.partial*")):  # ours and zarr's, from a killed run
            if stray.is_file():
                stray.unlink()
        nodes = read_json(self.path / "zarr.json")["consolidated_metadata"]["metadata"]
        self._nodes = set(nodes)
        self._columns = {
            node: Column(self.path / node)
            for node, metadata in nodes.items()
            if metadata["node_type"] == "array" and not node.endswith(("/probe", "/background"))
        }
        self._changed_recordings: set[int] = set()
        self._validity: list[tuple[str, slice, bool]] = []

    def add_entry(self, entry: str, signature: Signature, background: np.ndarray) -> None:
        folder, shape = self.path / entry, signature.probe.shape[1:]
        shutil.rmtree(folder, ignore_errors=True)  # what a killed run began
        write_json(folder / "zarr.json", GROUP)
        for name, values in (("probe", signature.probe), ("background", background)):
            create_array(folder / name, "float16", (f"{name}_segment", *AXES["features"][: len(shape)]), shape)
            column = Column(folder / name)
            column.write(0, values)
            column.flush()
            column.publish(len(values))
        create_array(folder / "valid", "bool", ("segment",))
        self._columns[f"{entry}/valid"] = Column(folder / "valid")
        self._nodes |= {entry, f"{entry}/probe", f"{entry}/background", f"{entry}/valid"}
        self.add_array(f"{entry}/features", shape, signature.attributes())
        self.attributes["entries"].append(entry)

    def add_array(self, path: str, row_shape: tuple[int, ...], attributes: Mapping[str, Any] | None = None) -> None:
        axes = AXES[path.split("/")[1]][: len(row_shape)]
        create_array(self.path / path, "float16", ("segment", *axes), row_shape, attributes)
        self._columns[path] = Column(self.path / path)
        self._nodes.add(path)

    def drop_entry(self, entry: str) -> None:
        """Its folder may be deleted after the next commit."""
        self.attributes["entries"].remove(entry)
        self._nodes = {node for node in self._nodes if node.partition("/")[0] != entry}
        self._columns = {node: column for node, column in self._columns.items() if node in self._nodes}
        self._validity = [change for change in self._validity if change[0] != entry]

    def has_array(self, path: str) -> bool:
        return path in self._nodes

    def update_signature(self, entry: str, signature: Signature) -> None:
        column = self._columns[f"{entry}/features"]
        column.metadata["attributes"] = signature.attributes()
        write_json(column.folder / "zarr.json", column.metadata)

    def write_rows(self, first_row: int, arrays: Mapping[str, np.ndarray]) -> None:
        for path, values in arrays.items():
            self._columns[path].write(first_row, values)

    def append_recording(self, recording: Recording, entries: Iterable[str]) -> None:
        """Take in the rows just written past the end, which hold these entries."""
        self.write_rows(
            recording.first_segment, {"segments/recording": np.full(recording.segment_count, len(self.recordings))}
        )
        entries = set(entries)
        for entry in self.attributes["entries"]:
            self._validity.append((entry, recording.rows, entry in entries))
            for name in AXES:
                if entry not in entries and self.has_array(f"{entry}/{name}"):
                    self._columns[f"{entry}/{name}"].blank(recording.rows)
        self._changed_recordings.add(len(self.recordings))
        self.recordings.append(recording)
        self.segment_count = recording.rows.stop

    def set_valid(self, entries: Iterable[str], rows: slice, valid: bool = True) -> None:
        self._validity += [(entry, rows, valid) for entry in entries]

    def update_recording(self, index: int, recording: Recording) -> None:
        self.recordings[index] = recording
        self._changed_recordings.add(index)

    def retire_recording(self, index: int) -> None:
        self.update_recording(index, replace(self.recordings[index], current=False))
        self.set_valid(self.attributes["entries"], self.recordings[index].rows, False)

    def _write_validity(self, changes: Iterable[tuple[str, slice, bool]]) -> None:
        for entry, rows, valid in changes:
            self._columns[f"{entry}/valid"].write(rows.start, np.full(rows.stop - rows.start, valid))
        for entry in self.attributes["entries"]:
            self._columns[f"{entry}/valid"].flush()

    def commit(self) -> None:
        # A row stops being valid before anything else changes, and becomes valid after all else.
        self._write_validity(change for change in self._validity if not change[2])
        for index in sorted(self._changed_recordings):
            row = vars(self.recordings[index])
            self.write_rows(index, {f"recordings/{name}": np.array([value]) for name, value in row.items()})
        for column in self._columns.values():
            column.flush()
        self._write_validity(self._validity)
        for path, column in self._columns.items():
            column.publish(len(self.recordings) if path.startswith("recordings/") else self.segment_count)
        _write_root(self.path, self.attributes, self._nodes)
        self._changed_recordings, self._validity = set(), []
