"""One pass over many rows of a store, on several cores and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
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
    wanted: Iterable[slice],
    compute: Callable[[dict[str, np.ndarray]], T],
    *,
    threaded: bool = True,
) -> Iterator[tuple[slice, T]]:
    """Yield, in order, each block of the `wanted` rows with `compute` of its arrays, such as "denoised/features".

    Each thread reads and computes a block of its own, while the caller works on earlier ones.
    """
    runs: list[slice] = []
    for rows in wanted:
        runs.append(slice(runs.pop().start, rows.stop) if runs and runs[-1].stop == rows.start else rows)
    size = store.block_rows(paths)
    blocks = [slice(row, min(row + size, run.stop)) for run in runs for row in range(run.start, run.stop, size)]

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
