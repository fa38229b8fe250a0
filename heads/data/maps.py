"""Reading feature maps, condensed in time so that a training set of them fits in memory."""

import numpy as np

from featstore import Store, UsageError
from featstore.arrays import flat
from heads.data.dataset import Dataset
from heads.data.examples import Examples
from heads.models.maps import MapShape

MOST_STEPS = 8
READ_ROWS = 256


def check_maps(store: Store, entries: list[str]) -> None:
    for entry in entries:
        if not store.has_array(f"{entry}/map"):
            backbone = store.signature(entry).backbone
            raise UsageError(
                f"'{store.name}' has no '{entry}' maps. Add them with `featstore extract --backbone {backbone} --maps`."
            )


def map_shape(store: Store, entry: str, rows: np.ndarray) -> MapShape:
    """The pooling is whichever gives the stored features of `rows`."""
    maps, features = store.features(entry, rows, array="map"), store.features(entry, rows)
    _, channels, frequencies, length = maps.shape
    by_max = features.size == maps[..., 0].size and np.allclose(flat(maps.max(axis=3)), flat(features), 1e-2, 1e-3)
    return MapShape(channels * frequencies, min(length, MOST_STEPS), "max" if by_max else "mean")


def load_maps(store: Store, entries: list[str], examples: Examples) -> Dataset:
    check_maps(store, entries)
    order, branches = np.argsort(examples.row), []  # in the store's order, each chunk is read once
    shapes = tuple(map_shape(store, entry, examples.row[order[:4]]) for entry in entries)
    for entry, shape in zip(entries, shapes, strict=True):
        values = np.empty((len(examples), shape.width * shape.steps), np.float16)
        for block in np.split(order, range(READ_ROWS, len(order), READ_ROWS)):
            values[block] = flat(shape.condense(flat(store.features(entry, examples.row[block], array="map"))))
        branches.append(values)
    return Dataset(examples, branches, shapes)
