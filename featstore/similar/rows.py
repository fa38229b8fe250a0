"""Computing something for chosen rows of an entry, in bounded memory."""

from collections.abc import Callable, Iterator

import numpy as np
from tqdm import tqdm

from featstore.store.read import Store
from featstore.store.scan import scan

Compute = Callable[[np.ndarray], np.ndarray]


def stream(
    store: Store, entry: str, wanted: np.ndarray, compute: Compute, bar: tqdm
) -> Iterator[tuple[slice, np.ndarray]]:
    """For long runs of rows: those where `wanted` is true."""
    path = f"{entry}/features"
    for rows, values in scan(store, [path], wanted, lambda block: compute(block[path])):
        bar.update(len(values))
        yield rows, values


def gather(store: Store, entry: str, rows: np.ndarray, compute: Compute) -> np.ndarray:
    """For scattered rows."""
    step = store.block_rows([f"{entry}/features"])
    return np.concatenate([compute(store.features(entry, rows[i : i + step])) for i in range(0, len(rows), step)])


def progress_bar(title: str, wanted: np.ndarray, shown: bool) -> tqdm:
    total = np.count_nonzero(wanted)
    return tqdm(desc=title, total=total, unit=" segments", unit_scale=True, delay=2, leave=False, disable=not shown)
