"""The examples' images in batches, within a fixed amount of memory."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from featstore import Store

BUDGET_BYTES = 1 << 30
Batch = list[np.ndarray]  # for each branch, (example, colour, frequency, time) float16


class Images:
    """The first images to be read stay in memory, up to the budget. The others are read again each time."""

    def __init__(self, store: Store, entries: list[str], rows: np.ndarray) -> None:
        self._store, self._entries, self._rows = store, entries, rows
        shapes = [store.array(f"{entry}/image").shape[1:] for entry in entries]
        self._room = min(len(rows), BUDGET_BYTES // sum(2 * int(np.prod(shape)) for shape in shapes))
        self._kept: dict[int, Batch] = {}

    def batches(self, batches: list[np.ndarray]) -> Iterator[Batch]:
        """The images of each array of example indices. The next is read while the caller works."""
        with ThreadPoolExecutor(1, "images") as reader:
            coming = reader.submit(self._read, batches[0])
            for following in batches[1:]:
                ready, coming = coming.result(), reader.submit(self._read, following)
                yield ready
            yield coming.result()

    def _read(self, indices: np.ndarray) -> Batch:
        found = {index: self._kept[index] for index in indices if index in self._kept}
        if missing := [index for index in indices if index not in found]:
            read = [self._store.features(entry, self._rows[missing], array="image") for entry in self._entries]
            for index, *images in zip(missing, *read, strict=True):
                found[index] = images
                if len(self._kept) < self._room:
                    self._kept[index] = [image.copy() for image in images]  # a view would hold its whole batch
        return [np.stack(branch) for branch in zip(*(found[index] for index in indices), strict=True)]
