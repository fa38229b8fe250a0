"""A store as a torch Dataset. Importing this module imports torch."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from featstore.files import StrPath
from featstore.store.format import DEFAULT_STORE
from featstore.store.read import Store


class FeatureDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """The segments that have all these `entries`, by default the store's.

    An item has a float32 tensor for each entry, and `file`, `start_s`, `end_s` and `row`.
    `array` is "features", "map" or "image".

    >>> next(iter(DataLoader(FeatureDataset("features.zarr"), batch_size=64)))["denoised"].shape
    torch.Size([64, 512, 4])
    """

    def __init__(
        self, store: StrPath = DEFAULT_STORE, entries: str | Iterable[str] = (), *, array: str = "features"
    ) -> None:
        self.store, self.array = Store(store), array
        self.entries = ([entries] if isinstance(entries, str) else list(entries)) or self.store.entries
        for entry in self.entries:
            self.store.signature(entry)  # refuses an unknown name now, and not in a worker
        self.rows = np.flatnonzero(self.store.valid(*self.entries))
        self._files, self._segments = [recording.path for recording in self.store.recordings], self.store.segments

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """A DataLoader fetches a batch with this, in one read."""
        rows, segments = self.rows[list(indices)], self._segments
        values = {e: torch.from_numpy(self.store.features(e, rows, array=self.array)).float() for e in self.entries}
        return [
            {entry: batch[position] for entry, batch in values.items()}
            | {"file": self._files[segments.recording[row]], "row": int(row)}
            | {"start_s": float(segments.start_s[row]), "end_s": float(segments.end_s[row])}
            for position, row in enumerate(rows)
        ]
