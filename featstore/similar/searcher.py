"""`search`, and `Searcher`, which holds a store open for many queries."""

import logging
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from featstore.errors import UsageError
from featstore.files import StrPath
from featstore.similar.hits import Hit, hit_at
from featstore.similar.query import encode_clip
from featstore.similar.ranking import Ranking
from featstore.store.format import DEFAULT_STORE
from featstore.store.read import Store

log = logging.getLogger("featstore")
BEST_KINDS = ("perch", "birdnet", "denoised")
INDEX_FROM = 100_000
MOST_HITS = 10_000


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
    """The segments that sound most like one window of `clip`, best first. No two of them overlap.

    Args:
        start_s: Where the window begins in the clip. By default its most active window is taken.
        per_recording: The most hits from any one recording.
        features: The entry to compare. By default a bird-trained one, else `denoised`, else the store's first.
        exact: Read every segment, even of a store that is large enough for an index.

    >>> write_hits(search("call.wav", top=20, per_recording=2), "hits.csv")
    """
    searcher = Searcher(store, features=features, index_from=None if exact else INDEX_FROM, progress=progress)
    return searcher.by_clip(
        clip, start_s=start_s, top=top, per_recording=per_recording, weights=weights, device=device, workers=workers
    )


class Searcher:
    """A store held open for many queries. The first one loads or builds the index.

    Args:
        store: Given a folder's path, each query sees the latest commit. An open `Store` is searched as it is.
        index_from: The number of valid segments from which an index is used; None for never.

    >>> searcher = Searcher("features.zarr")
    >>> hits = searcher.by_clip("call.wav", start_s=1.5)
    >>> more = searcher.by_features(searcher.store.features(searcher.entry, np.array([hits[0].row]))[0])
    """

    def __init__(
        self,
        store: StrPath | Store = DEFAULT_STORE,
        *,
        features: str | None = None,
        index_from: int | None = INDEX_FROM,
        progress: bool = False,
    ) -> None:
        self.store = store if isinstance(store, Store) else Store(store)
        self.entry = features or _best_entry(self.store)
        self.store.signature(self.entry)  # names the entries that there are, if this is not one
        self._follows, self._index_from, self._progress = self.store is not store, index_from, progress
        self._ranking: Ranking | None = None
        self._commit: tuple[int, int] | None = None
        if not features:
            log.info("Comparing '%s' features.", self.entry)

    def by_clip(
        self,
        clip: StrPath,
        *,
        start_s: float | None = None,
        top: int = 50,
        per_recording: int | None = None,
        weights: Mapping[str, StrPath] | None = None,
        device: str = "auto",
        workers: int | None = None,
    ) -> list[Hit]:
        """As `search`."""
        _check_limits(top, per_recording)
        ranking = self._latest()
        device = "cpu" if device == "auto" else device  # one window is done before a GPU would have started
        query = encode_clip(clip, ranking.store, self.entry, start_s, weights=weights, device=device, workers=workers)
        return _hits(ranking, query, top, per_recording)

    def by_features(self, features: np.ndarray, *, top: int = 50, per_recording: int | None = None) -> list[Hit]:
        """`features` are one segment's, as the store holds them or flattened, or a mean of several."""
        _check_limits(top, per_recording)
        return _hits(self._latest(), features, top, per_recording)

    def _latest(self) -> Ranking:
        if self._follows:
            with suppress(FileNotFoundError):  # on object storage, or between the two renames of `compact`
                root = (self.store.path / "zarr.json").stat()
                if (commit := (root.st_ino, root.st_mtime_ns)) != self._commit:
                    name, self.store = self.store.name, Store(self.store.path)
                    self.store.name, self._commit, self._ranking = name, commit, None  # messages keep the typed name
        self._ranking = self._ranking or Ranking(self.store, self.entry, self._index_from, self._progress)
        return self._ranking


def _best_entry(store: Store) -> str:
    if not store.backbones:
        raise UsageError(f"'{store.name}' has no features yet. Run `featstore extract`.")
    by_kind = (entry for kind in BEST_KINDS for entry in store.backbones if entry.partition("@")[0] == kind)
    return next(by_kind, store.backbones[0])


def _check_limits(top: int, per_recording: int | None) -> None:
    if not 1 <= top <= MOST_HITS:
        raise UsageError(f"{top:,} hits is out of range. Give --top from 1 to {MOST_HITS:,}.")
    if per_recording is not None and per_recording < 1:
        raise UsageError(f"{per_recording} hits for each recording is out of range. Give --per-recording from 1.")


def _hits(ranking: Ranking, features: np.ndarray, top: int, per_recording: int | None) -> list[Hit]:
    query, shape = np.asarray(features, np.float32), ranking.store.array(f"{ranking.entry}/features").shape[1:]
    if query.size != np.prod(shape):
        raise UsageError(
            f"the query has the shape {query.shape}. Give one segment's '{ranking.entry}' features: {shape}."
        )
    if not np.isfinite(query).all():
        raise UsageError("the query holds NaN or infinite values. Give the features of a valid segment.")
    return [hit_at(ranking.store, row, score) for row, score in ranking.best(query, top, per_recording).items()]
