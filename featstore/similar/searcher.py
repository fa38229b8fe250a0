"""`search`, and `Searcher`, which holds a store open for many queries."""

import logging
from collections.abc import Mapping

import numpy as np

from featstore.errors import UsageError
from featstore.files import StrPath
from featstore.similar.hits import Hit, hit_at, pick
from featstore.similar.query import encode_clip
from featstore.similar.similarity import Similarity
from featstore.store.format import DEFAULT_STORE
from featstore.store.read import Store
from featstore.store.scan import scan

log = logging.getLogger("featstore")


def search(
    clip: StrPath,
    store: StrPath | Store = DEFAULT_STORE,
    *,
    start_s: float | None = None,
    top: int = 50,
    per_recording: int | None = None,
    features: str | None = None,
    exact: bool = False,
    weights: Mapping[str, StrPath] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> list[Hit]:
    """The segments that sound most like `clip`, best first."""
    store = store if isinstance(store, Store) else Store(store)
    entry = features or next(e for e in ("perch", "birdnet", "denoised", *store.entries) if e in store.entries)
    query = encode_clip(clip, store, entry, start_s, weights=weights, device=device, workers=workers).ravel()
    if not len(rows := np.flatnonzero(store.valid(entry))):
        raise UsageError(f"'{store.name}' has no valid '{entry}' features. Run `featstore extract`.")
    similarity = Similarity(store.features(entry, rows[:: len(rows) // 2048 + 1]).reshape(-1, query.size))
    valid, path = store.valid(entry), f"{entry}/features"
    wanted = [r.rows for r in store.recordings if valid[r.first_segment]]
    scores = np.concatenate([s for _, s in scan(store, [path], wanted, lambda b: similarity.scores(query, b[path]))])
    return [hit_at(store, *found) for found in pick(store, rows, scores, top, per_recording).items()]
