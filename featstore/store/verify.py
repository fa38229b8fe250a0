"""`verify`: find damage by checksum, and leave the store so that the next `extract` completes it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import zarr
from tqdm import tqdm
from zarr.storage import LocalStore, StorePath

from featstore.errors import UsageError
from featstore.files import StrPath, write_json
from featstore.store.column import DECODING_ERRORS, Column, shard_key, shard_rows
from featstore.store.format import DEFAULT_STORE, read_json
from featstore.store.read import Store
from featstore.store.shards import read_rows
from featstore.store.spares import SPARE, SPARE_ROOT, has_spare, mirror
from featstore.store.write import Writer, only_writer, writable


@dataclass
class Verification:
    shards: int = 0  # checked
    restored: list[str] = field(default_factory=list)  # files that were put right from their second copy
    damaged: list[str] = field(default_factory=list)  # shards of features that have lost rows
    to_encode: list[str] = field(default_factory=list)  # the recordings that those rows belong to


def verify(store: StrPath = DEFAULT_STORE, *, progress: bool = False) -> Verification:
    """Read every shard of every array. Tables are restored at once; lost features are marked for `extract`."""
    path, found = writable(store), Verification()
    with only_writer(path):
        if (path / SPARE_ROOT).exists() and not _parses(path / "zarr.json"):
            mirror(path / SPARE_ROOT, path / "zarr.json")
            found.restored.append("zarr.json")
        opened = Store(store)
        nodes = read_json(path / "zarr.json")["consolidated_metadata"]["metadata"]
        for node, metadata in nodes.items():
            if not _parses(path / node / "zarr.json"):
                write_json(path / node / "zarr.json", metadata)
                found.restored.append(f"{node}/zarr.json")
        arrays = [node for node, metadata in nodes.items() if metadata["node_type"] == "array"]
        for node in filter(has_spare, arrays):
            _check_table(opened, node, found)
        try:
            writer, owners = Writer(opened), opened.segments.recording
        except UsageError as error:  # rows are still missing
            raise _beyond_repair(opened, "a part of its tables") from error
        for node in tqdm([n for n in arrays if not has_spare(n)], "Verifying", unit="array", disable=not progress):
            _check_features(opened, writer, owners, node, found)
    found.to_encode = list(dict.fromkeys(found.to_encode))
    return found


def _beyond_repair(store: Store, lost: str) -> UsageError:
    return UsageError(f"'{store.name}' has lost both copies of {lost}. Restore a backup, or extract into a new store.")


def _parses(path: Path) -> bool:
    try:
        return read_json(path)["zarr_format"] == 3
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False


def _rows(folder: Path, array: zarr.Array, first: int, count: int) -> np.ndarray | None:
    try:
        return read_rows(folder, array, slice(first, first + count))
    except DECODING_ERRORS:
        return None


def _check_table(store: Store, node: str, found: Verification) -> None:
    array, folder = store.array(node), store.path / node
    spare = zarr.Array.from_dict(StorePath(LocalStore(folder / SPARE, read_only=True)), array.metadata.to_dict())
    step = shard_rows(array)
    for first in range(0, array.shape[0], step):
        found.shards += 1
        key = shard_key(array, first // step)
        main_path, spare_path = folder / key, folder / SPARE / key
        if not (main_path.exists() or spare_path.exists()):  # all fill values
            continue
        if main_path.exists() and _rows(folder, array, first, step) is not None:
            if not spare_path.exists() or spare_path.read_bytes() != main_path.read_bytes():
                mirror(main_path, spare_path)
        elif spare_path.exists() and _rows(folder / SPARE, spare, first, step) is not None:
            mirror(spare_path, main_path)
            found.restored.append(f"{node}/{key}")
        else:
            raise _beyond_repair(store, f"{node}/{key}")


def _check_features(store: Store, writer: Writer, owners: np.ndarray, node: str, found: Verification) -> None:
    array, folder, entry = store.array(node), store.path / node, node.partition("/")[0]
    valid, step, chunk_rows = store.valid(entry), shard_rows(array), array.chunks[0]
    for first in range(0, len(valid), step):
        found.shards += 1
        readable = (values := _rows(folder, array, first, step)) is not None
        if values is None:  # keep the chunks that are whole
            values = np.full((min(step, len(valid) - first), *array.shape[1:]), np.nan, array.dtype)
            for row in range(0, len(values), chunk_rows):
                if (chunk := _rows(folder, array, first + row, chunk_rows)) is not None:
                    values[row : row + chunk_rows] = chunk
        lost = valid[first : first + step] & np.isnan(values.reshape(len(values), -1)[:, 0])
        if readable and not lost.any():
            continue
        found.damaged.append(shard := f"{node}/{shard_key(array, first // step)}")
        for index in np.unique(owners[first : first + step][lost]):
            writer.set_valid([entry], writer.recordings[index].rows, False)
            found.to_encode.append(writer.recordings[index].path)
        writer.attributes.pop("unfinished", None)
        writer.commit()  # first, so that no valid row is ever without its values
        if not readable:
            os.unlink(store.path / shard)
            column = Column(folder)
            column.write(first, values)
            column.flush()
