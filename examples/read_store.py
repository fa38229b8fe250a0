"""Read a store with xarray alone, and list the segments that sound most like the most active one.

usage: python examples/read_store.py [features.zarr]
"""

import sys

import numpy as np
import xarray

store = xarray.open_datatree(sys.argv[1] if len(sys.argv) > 1 else "features.zarr", engine="zarr")
entry = store[store.attrs["entries"][0]]
print(entry.name, entry.features.dims, entry.features.shape, entry.features.attrs["precision"])

rows = np.flatnonzero(entry.valid)  # always: other rows are missing, or their audio has changed
vectors = entry.features[rows].values.reshape(len(rows), -1).astype(np.float32)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
segments, paths = store["segments"].dataset.isel(segment=rows).load(), store["recordings"]["path"].values

similarity = vectors @ vectors[segments.activity.values.argmax()]
for index in np.argsort(-similarity)[:5]:
    print(f"{similarity[index]:.3f}  {paths[segments.recording.values[index]]} at {segments.start_s.values[index]:g} s")
