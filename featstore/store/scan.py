"""One pass over many rows of a store, on several cores and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from featstore.cores import one_blas_thread, usable_cpus
from featstore.store.read import Store

T = TypeVar("T")
MOST_THREADS = 8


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

    if len(blocks) == 1 or not threaded:
        yield from map(computed, blocks)
        return
    threads = min(usable_cpus(), MOST_THREADS)
    with one_blas_thread(), ThreadPoolExecutor(threads, "scan") as pool:
        ahead: deque[Future[tuple[slice, T]]] = deque()
        for rows in blocks:
            ahead.append(pool.submit(computed, rows))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
