"""One pass over many rows of a store, on several cores and in bounded memory."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from featstore.cores import side_by_side
from featstore.store.read import Store

T = TypeVar("T")


def scan(
    store: Store,
    paths: list[str],
    wanted: np.ndarray,
    compute: Callable[[dict[str, np.ndarray]], T],
    *,
    threaded: bool = True,
) -> Iterator[tuple[slice, T]]:
    """Yield, in order, each block of rows where `wanted` is true, with `compute` of its arrays at `paths`.

    Each thread reads and computes a block of its own, while the caller works on earlier ones.
    """
    edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2).tolist()
    size = store.block_rows(paths)
    blocks = [slice(row, min(row + size, stop)) for start, stop in edges for row in range(start, stop, size)]

    def computed(rows: slice) -> tuple[slice, T]:
        return rows, compute(store.block(paths, rows))

    return side_by_side(computed, blocks) if threaded and len(blocks) > 1 else map(computed, blocks)
