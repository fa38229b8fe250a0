"""Search at scale: `python benchmarks/search.py [--audio FOLDER] [--segments N]`. A million segments take 4.4 GB.

Every fifth recording is kept out of the stores, to give the queries. Without --audio the recordings are synthetic
songs, and the recall says nothing about real ones.

`python benchmarks/search.py --similarity STORE LABELS.csv` compares similarities instead. The table has the columns
file, species and group.
"""

import argparse
import csv
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import synthetic
from timing import row, table, timed, write_songs

import featstore
from featstore import Searcher, Store
from featstore.arrays import flat
from featstore.similar.cache import index_folder
from featstore.similar.similarity import Similarity

ENTRY, RECORDING_SEGMENTS, QUERIES = "denoised", 200, 100


def append(path: Path, like: Store, blocks: Iterable[np.ndarray]) -> None:
    """Each block of features becomes a recording whose segments do not overlap."""
    synthetic.append(path, ((block, {}) for block in blocks), like)


def blends(features: np.ndarray, count: int, seed: int) -> Iterator[np.ndarray]:
    """Synthetic rows, each from a half to nine tenths of one of `features` and the rest of another."""
    rng, rows = np.random.default_rng(seed), flat(features)
    for _ in range(count // RECORDING_SEGMENTS):
        main, other = rows[rng.integers(len(rows), size=(2, RECORDING_SEGMENTS))]
        share = rng.uniform(0.5, 0.9, (RECORDING_SEGMENTS, 1)).astype(np.float32)
        yield (other + share * (main - other)).astype(np.float16).reshape(-1, *features.shape[1:])


def active_rows(store: Store, each: int) -> np.ndarray:
    activity = store.segments.activity
    return np.concatenate([r.first_segment + np.argsort(-activity[r.rows])[:each] for r in store.recordings])


def clocked(title: str, calls: Iterable[Callable[[], object]]) -> float:
    spent_ms = []
    for call in calls:
        before = np.array([time.perf_counter(), time.process_time()])
        call()
        spent_ms.append(1000 * ([time.perf_counter(), time.process_time()] - before))
    (wall_ms, cpu_ms), slowest_ms = np.median(spent_ms, axis=0), np.max(spent_ms, axis=0)[0]
    row(title, f"{wall_ms:,.0f}", f"{slowest_ms:,.0f}", f"{cpu_ms:,.0f}")
    return wall_ms


def recall(title: str, path: Path, queries: np.ndarray) -> None:
    exact, indexed = Searcher(path, index_from=None), Searcher(path, index_from=0)
    shares = []
    for query in queries:
        right, found = ({hit.row for hit in searcher.by_features(query, top=10)} for searcher in (exact, indexed))
        shares.append(len(right & found) / len(right))
    row(title, f"{exact.store.segment_count:,}", len(queries), f"{np.mean(shares):.3f}", f"{min(shares):.1f}")


def speed(path: Path, queries: np.ndarray, clip: Path, grow: Callable[[], None]) -> None:
    store, line = Store(path), f"featstore search {shlex.quote(str(clip))} --store {path.name} --device cpu"

    def read() -> None:
        for _ in featstore.scan(store, [f"{ENTRY}/features"], np.ones(store.segment_count, bool), len):
            pass

    read()  # the first read of new files is several times slower than the rest
    table("whole command, from a cold process", "s", "peak MB")
    for title, options in (("`--exact`", "--exact"), ("building the index", ""), ("with the index", "")):
        cost = timed(f"{line} {options}", path.parent)
        row(title, f"{cost.seconds:.1f}", f"{cost.peak_mb:.0f}")

    exact, indexed = Searcher(path, index_from=None), Searcher(path, index_from=0)
    for searcher in (exact, indexed):
        searcher.by_features(queries[0])
    table(f"{store.segment_count:,} segments, held open", "median ms", "slowest ms", "median CPU ms")
    read_ms = clocked("reading the features, on all cores", [read] * 5)
    exact_ms = clocked("exact, top 50", (partial(exact.by_features, query) for query in queries[:5]))
    for title, options in (("10", {"top": 10}), ("50", {}), ("50, one for each recording", {"per_recording": 1})):
        clocked(f"indexed, top {title}", (partial(indexed.by_features, query, **options) for query in queries))
    clocked("indexed, top 50, encoding a clip", [partial(indexed.by_clip, clip, start_s=0, device="cpu")] * 5)
    grow()
    clocked("the first query after 1% more segments", [partial(indexed.by_features, queries[0])])
    index_mb = sum(file.stat().st_size for file in index_folder(store, ENTRY).iterdir()) / 1e6
    print(f"\nExact search takes {exact_ms / read_ms:.2f} times as long as reading. The index is {index_mb:.0f} MB.")


def at_scale(folder: Path, audio: Path | None, segments: int) -> None:
    kind = "real" if audio else "synthetic"
    if audio is None:
        write_songs(audio := folder / "audio", 60, 20)
    files = list(featstore.walk(audio.resolve(), featstore.AUDIO_SUFFIXES))
    featstore.extract(files[::5], folder / "asked.zarr", device="cpu")
    featstore.extract([file for file in files if file not in files[::5]], folder / "fine.zarr", hop_s=0.25)
    asked, fine = Store(folder / "asked.zarr"), Store(folder / "fine.zarr")
    queries = asked.features(ENTRY, np.random.default_rng(0).permutation(active_rows(asked, 3))[:QUERIES])
    features, apart, large = fine.features(ENTRY), folder / "apart.zarr", folder / "large.zarr"

    append(large, fine, blends(features, segments, seed=0))
    speed(large, queries, files[0], lambda: append(large, fine, blends(features, segments // 100, seed=1)))

    table("store", "segments", "queries", "recall@10", "lowest")
    recall(f"{kind} features, at a hop of 0.25 s", fine.path, queries)
    blocks = [features[recording.rows] for recording in fine.recordings]
    append(apart, fine, blocks[: (early := len(blocks) * 3 // 4)])
    recall("the first three quarters of them, as if no windows overlapped", apart, queries)
    append(apart, fine, blocks[early:])
    recall("the same, with the index extended by the last quarter", apart, queries)
    recall(f"synthetic blends of {kind} features", large, queries[:50])


def similarities(path: str, labels: str) -> None:
    store = Store(path)
    with open(labels, encoding="utf-8", newline="") as file:
        known = {Path(line["file"]).name: line for line in csv.DictReader(file)}
    lines, asked = [known[Path(r.path).name] for r in store.recordings], active_rows(store, 3)
    species, group = (np.array([line[key] for line in lines])[store.segments.recording] for key in ("species", "group"))

    def precision(rows: np.ndarray) -> str:
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        scores = np.where(group[asked, None] == group, -np.inf, rows[asked] @ rows.T)
        return f"{100 * (species[np.argsort(-scores)[:, :10]] == species[asked, None]).mean():.1f}"

    table(f"precision@10 of {len(asked)} queries", "plain", "centred", "standardised", "whitened", "as searched")
    for entry in store.backbones:
        rows = flat(store.features(entry))
        centred = rows - rows.mean(axis=0)
        whitened = np.linalg.svd(centred, full_matrices=False).U[:, :128]
        maps = (rows, centred, centred / (centred.std(axis=0) + 1e-6), whitened, Similarity.fit(rows).unit(rows))
        row(f"`{entry}`", *map(precision, maps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audio", type=Path, metavar="FOLDER")
    parser.add_argument("--segments", type=int, default=1_000_000)
    parser.add_argument("--similarity", nargs=2, metavar=("STORE", "LABELS.csv"))
    options = parser.parse_args()
    if options.similarity:
        return similarities(*options.similarity)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            at_scale(Path(scratch), options.audio, options.segments)
        finally:
            for path in Path(scratch).glob("*.zarr"):
                shutil.rmtree(index_folder(Store(path), ENTRY), ignore_errors=True)


if __name__ == "__main__":
    main()
