"""Buffered writes to one array of a store."""

from pathlib import Path

import numpy as np
import zarr
from zarr.storage import LocalStore, StorePath

from featstore.errors import UsageError
from featstore.files import flush_to_disk, write_json
from featstore.store.format import read_json
from featstore.store.spares import SPARE, has_spare, mirror

UNBOUNDED_ROWS = 1 << 40
# A failed checksum or metadata that does not parse; a shard cut short; a broken compressed stream.
DECODING_ERRORS = (ValueError, IndexError, RuntimeError)


def damaged(store: object, path: str, reason: str) -> UsageError:
    return UsageError(
        f"'{store}' is damaged in {path} ({reason}). Run `featstore verify`, then `featstore extract`, to repair it."
    )


def shard_rows(array: zarr.Array) -> int:
    return (array.shards or array.chunks)[0]


def shard_key(array: zarr.Array, shard: int) -> str:
    return array.metadata.encode_chunk_key((shard, *[0] * (array.ndim - 1)))


class Column:
    """Rows may be written past the length that readers see, which changes only in `publish`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._name = f"{folder.parent.name}/{folder.name}"
        try:
            self.metadata = read_json(folder / "zarr.json")
        except (FileNotFoundError, ValueError) as error:
            raise damaged(folder.parents[1].name, self._name, "its metadata cannot be read") from error
        unbounded = self.metadata | {"shape": [UNBOUNDED_ROWS, *self.metadata["shape"][1:]]}
        self._array = zarr.Array.from_dict(StorePath(LocalStore(folder)), unbounded)
        self._shard_rows = shard_rows(self._array)
        self._held: list[tuple[int, np.ndarray]] = []  # all in one shard, which is rewritten whole
        self._unsynced: set[int] = set()

    def write(self, first_row: int, values: np.ndarray) -> None:
        while len(values):
            shard = first_row // self._shard_rows
            if self._held and self._held[0][0] // self._shard_rows != shard:
                self._write_held()
            count = min(len(values), (shard + 1) * self._shard_rows - first_row)
            self._held.append((first_row, values[:count]))
            first_row, values = first_row + count, values[count:]

    def blank(self, rows: slice) -> None:
        """Write the fill value, over whatever a killed run may have left there."""
        fill = np.asarray(self._array.fill_value, self._array.dtype)
        self.write(rows.start, np.broadcast_to(fill, (rows.stop - rows.start, *self._array.shape[1:])))

    def _write_held(self) -> None:
        low, high = min(first for first, _ in self._held), max(first + len(values) for first, values in self._held)
        block = np.empty((high - low, *self._array.shape[1:]), self._array.dtype)
        written = np.zeros(len(block), bool)
        for first, values in self._held:
            block[first - low : first - low + len(values)] = values
            written[first - low : first - low + len(values)] = True
        self._held = [(low, block)] if written.all() else self._held  # frees the parts before zarr makes its copies
        key = shard_key(self._array, low // self._shard_rows)
        if (self.folder / SPARE / key).exists() and not (self.folder / key).exists():
            mirror(self.folder / SPARE / key, self.folder / key)  # else the loss would spread to the second copy
        try:
            if not written.all():
                block[~written] = np.asarray(self._array[low:high])[~written]
            self._array[low:high] = block
        except DECODING_ERRORS as error:
            raise damaged(self.folder.parents[1].name, self._name, str(error).split(".")[0]) from error
        if not (self.folder / key).exists():  # zarr keeps no file for a shard of fill values
            (self.folder / SPARE / key).unlink(missing_ok=True)
        self._unsynced.add(low // self._shard_rows)
        self._held = []

    def flush(self) -> None:
        """Put every row on the disk itself."""
        if self._held:
            self._write_held()
        for shard in self._unsynced:
            key = shard_key(self._array, shard)
            if (self.folder / key).exists():
                flush_to_disk(self.folder / key)
                if has_spare(self._name):
                    mirror(self.folder / key, self.folder / SPARE / key)
        self._unsynced.clear()

    def publish(self, length: int) -> None:
        if self.metadata["shape"][0] != length:
            self.metadata["shape"][0] = length
            write_json(self.folder / "zarr.json", self.metadata)
