"""Upkeep of a store as it would be scripted with zarr alone.

usage: python plain_store.py info|verify|export|compact ENTRY
"""

import sys

import numpy as np
import zarr

BLOCK_ROWS = 8192
job, entry = sys.argv[1:]
store = zarr.open_group("features.zarr", mode="r")
features, valid = store[f"{entry}/features"], store[f"{entry}/valid"][:]
rows, parts = np.flatnonzero(valid), [slice(row, row + BLOCK_ROWS) for row in range(0, len(valid), BLOCK_ROWS)]
blocks = ((int(np.searchsorted(rows, part.start)), features[part][valid[part]]) for part in parts)
shape = (len(rows), *features.shape[1:])

if job == "info":
    print(shape, store["recordings/duration_s"][:].sum())
elif job == "verify":
    print(all(np.isfinite(block[:, 0]).all() for _, block in blocks))
elif job == "export":
    import h5py

    with h5py.File("plain.h5", "w") as file:
        paths = store["recordings/path"][:].astype(object)[store["segments/recording"][:][rows]]
        file["file"], file["start_s"] = paths, store["segments/start_s"][:][rows]
        target = file.create_dataset(entry, shape, features.dtype)
        for first, block in blocks:
            target[first : first + len(block)] = block
else:
    layout = {"chunks": features.chunks, "shards": features.shards, "compressors": features.compressors}
    target = zarr.create_array("plain.zarr", shape=shape, dtype=features.dtype, overwrite=True, **layout)
    for first, block in blocks:
        target[first : first + len(block)] = block
