"""`export`: a store as one HDF5 or Parquet file. A new format is a function and a line in `WRITERS`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from featstore.errors import UsageError
from featstore.files import StrPath, replacing
from featstore.store.format import DEFAULT_STORE
from featstore.store.read import Store


def export(to: StrPath, store: StrPath = DEFAULT_STORE, *, entries: str | Iterable[str] = ()) -> int:
    """Write the segments that have all these `entries` (by default the store's), and give their number.

    Both formats hold the columns file, start_s, end_s and activity, and one for each entry.
    """
    target, opened = Path(to), Store(store)
    if target.suffix.lower() not in WRITERS:
        raise UsageError(f"'{to}' names no known format. End it in {', '.join(WRITERS)}.")
    write, magic = WRITERS[target.suffix.lower()]
    if target.exists():
        with target.open("rb") as file:
            if file.read(len(magic)) != magic:
                raise UsageError(f"'{to}' exists and is another kind of file. Give --to a new name.")
    names = list(dict.fromkeys([entries] if isinstance(entries, str) else entries)) or opened.entries
    description = vars(opened.grid) | {"entries": {name: opened.signature(name).attributes() for name in names}}
    if not len(rows := np.flatnonzero(opened.valid(*names))):
        raise UsageError(f"no segment of '{store}' has {' and '.join(names)} features. Run `featstore extract`.")
    with replacing(target) as scratch:
        write(scratch, _blocks(opened, names, rows), len(rows), json.dumps(description))
    return len(rows)


def _blocks(store: Store, entries: list[str], rows: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
    files, segments = np.array([recording.path for recording in store.recordings], object), store.segments
    step = store.block_rows([f"{entry}/features" for entry in entries])
    for first in range(0, len(rows), step):
        block = rows[first : first + step]
        yield {
            "file": files[segments.recording[block]],
            **{name: getattr(segments, name)[block] for name in ("start_s", "end_s", "activity")},
            **{entry: store.features(entry, block) for entry in entries},
        }


def _write_hdf5(path: Path, blocks: Iterator[dict[str, np.ndarray]], count: int, description: str) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.attrs["featstore"], first = description, 0
        for block in blocks:
            for name, values in block.items():
                if name not in file:
                    dtype = h5py.string_dtype() if values.dtype == object else values.dtype
                    file.create_dataset(name, (count, *values.shape[1:]), dtype)
                file[name][first : first + len(values)] = values
            first += len(values)


def _write_parquet(path: Path, blocks: Iterator[dict[str, np.ndarray]], _count: int, description: str) -> None:
    import pyarrow
    from pyarrow import parquet

    def column(values: np.ndarray) -> pyarrow.Array:
        if values.ndim == 1:
            return pyarrow.array(values)
        # Flat float32 lists: many Parquet readers know neither half floats nor tensors.
        return pyarrow.FixedSizeListArray.from_arrays(values.astype(np.float32).ravel(), values[0].size)

    tables = (pyarrow.table({n: column(v) for n, v in b.items()}, metadata={"featstore": description}) for b in blocks)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema, compression="zstd") as file:
        file.write_table(first)
        for table in tables:
            file.write_table(table)


HDF5 = (_write_hdf5, b"\x89HDF")
WRITERS = {".h5": HDF5, ".hdf5": HDF5, ".parquet": (_write_parquet, b"PAR1")}
