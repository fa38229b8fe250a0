"""Logits for each recording, from a store or straight from audio, in one shape. All heads share one pass."""

import logging
import math
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

import featstore
from featstore import AudioError, Grid, Signature, Store, StrPath, UsageError, name_some
from heads.head import Head

log = logging.getLogger("heads")
READ_BYTES, MOST_THREADS = 16 << 20, 4
CACHE_BYTES, LEAST_ROWS = 1 << 20, 64


class Origin(NamedTuple):
    """What is known of a file besides its sound. The last two are None if no file in the run has one, else text."""

    path: str  # absolute
    channel: int | None  # None is the mean of them all
    sample_rate_hz: int
    start_time: str | None
    recorder: str | None


class RecordingLogits(NamedTuple):
    """One recording's segments, in time order."""

    file: str
    origin: Origin
    start_s: np.ndarray
    end_s: np.ndarray
    activity: np.ndarray
    by_head: list[np.ndarray]

    @property
    def logits(self) -> np.ndarray:
        """Those of the first head."""
        return self.by_head[0]


class Scorer:
    """A head, ready to run: on features, or if it has encoders of its own, on images."""

    def __init__(self, head: Head, device: str) -> None:
        self.head, self.array = head, head.array
        if head.encoders:
            from heads.finetune.network import Encoders  # torch is slow to import, and other heads do without

            self._encoders = Encoders.of_head(head, device)

    @property
    def paths(self) -> list[str]:
        """The store's arrays that it reads, one for each branch."""
        return [f"{entry}/{self.array}" for entry in self.head.entries]

    def logits(self, inputs: list[np.ndarray]) -> np.ndarray:
        """A few rows at a time: each step of a head passes over all of them, so they should stay in the cache."""
        if self.head.encoders:
            return self.head.model.logits(self._encoders.features(inputs))
        size = max(LEAST_ROWS, CACHE_BYTES // sum(4 * values[0].size for values in inputs))
        parts = ([_widen(values[row : row + size]) for values in inputs] for row in range(0, len(inputs[0]), size))
        with _one_blas_thread():
            return np.concatenate(list(map(self.head.model.logits, parts)))

    def block_rows(self, store: Store) -> int:
        return _block_rows(store, self.paths)

    def stored_logits(self, store: Store, rows: np.ndarray | slice) -> np.ndarray:
        return _score([self], _read(store, self.paths, rows))[0]


_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


def _one_blas_thread() -> AbstractContextManager:
    """Small products gain nothing from threads, and on a busy computer lose a great deal."""
    return _controller().limit(limits=1, user_api="blas")


def _widen(values: np.ndarray) -> np.ndarray:
    """Finite float16 -> float32, exactly. Moving the bits takes a third of the time of NumPy's own cast."""
    if values.dtype != np.float16:
        return values
    bits = values.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # the copies of the sign that reach into the exponent
    widened = bits.view(np.float32)
    widened *= np.float32(2.0**112)  # the difference between the exponents' biases
    return widened


def _block_rows(store: Store, paths: list[str]) -> int:
    """How many rows to read at once."""
    arrays = [store.array(path) for path in paths]
    return max(1, READ_BYTES // sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays))


def _read(store: Store, paths: list[str], rows: np.ndarray | slice) -> dict[str, np.ndarray]:
    parts = (path.rpartition("/") for path in paths)
    return {f"{entry}/{array}": store.features(entry, rows, array=array) for entry, _, array in parts}


def _score(scorers: list[Scorer], block: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    return [scorer.logits([block[path] for path in scorer.paths]) for scorer in scorers]


def _origins(rows: list[tuple[str, int, str, str]], grid: Grid) -> list[Origin]:
    """A table's columns are fixed before its first row, so all files must agree on which of them apply."""
    timed, named = any(row[2] for row in rows), any(row[3] for row in rows)
    return [
        Origin(path, grid.channel, rate_hz, time if timed else None, name if named else None)
        for path, rate_hz, time, name in rows
    ]


def from_store(heads: Head | Sequence[Head], store: Store, device: str = "auto") -> Iterator[RecordingLogits]:
    """Reads the features in large blocks, whatever the recordings' lengths, and holds one for each thread."""
    heads = [heads] if isinstance(heads, Head) else heads
    for head in heads:
        head.check_store(store)
    entries = list(dict.fromkeys(entry for head in heads for entry in head.entries))
    valid, segments = store.valid(*entries), store.segments
    current = [recording for recording in store.recordings if recording.current]
    ready = [recording for recording in current if valid[recording.rows].all()]
    if len(ready) < len(current):
        lacking = [recording.path for recording in current if not valid[recording.rows].all()]
        problem = f"{name_some(lacking, 3)} lack {' or '.join(entries)} features. Run `featstore extract`."
        if not ready:
            raise UsageError(problem)
        log.warning("Not scored: %s", problem)

    base = str(store.base)  # joined as text, which for many short recordings is far quicker
    facts = [(os.path.normpath(os.path.join(base, r.path)), r.sample_rate_hz, r.start_time, r.recorder) for r in ready]
    origins = _origins(facts, store.grid)
    blocks = _scored_blocks([Scorer(head, device) for head in heads], store, [recording.rows for recording in ready])
    held_rows, held = slice(0, 0), [np.empty(0)]
    for recording, origin in zip(ready, origins, strict=True):
        rows, parts = recording.rows, []
        row = rows.start
        while row < rows.stop:
            if not held_rows.start <= row < held_rows.stop:
                held_rows, held = next(blocks)
            parts.append([logits[row - held_rows.start : rows.stop - held_rows.start] for logits in held])
            row += len(parts[-1][0])
        by_head = parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))
        times = (segments.start_s[rows], segments.end_s[rows], segments.activity[rows])
        yield RecordingLogits(recording.path, origin, *times, by_head)


def _scored_blocks(
    scorers: list[Scorer], store: Store, wanted: list[slice]
) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """Each thread reads and scores a block of its own, while earlier ones are being written."""
    paths = list(dict.fromkeys(path for scorer in scorers for path in scorer.paths))
    runs: list[slice] = []
    for rows in wanted:
        runs.append(slice(runs.pop().start, rows.stop) if runs and runs[-1].stop == rows.start else rows)
    size = _block_rows(store, paths)
    blocks = [slice(row, min(row + size, run.stop)) for run in runs for row in range(run.start, run.stop, size)]

    def scored(rows: slice) -> tuple[slice, list[np.ndarray]]:
        return rows, _score(scorers, _read(store, paths, rows))

    if len(blocks) == 1 or any(scorer.head.encoders for scorer in scorers):  # torch has threads of its own
        yield from map(scored, blocks)
        return
    threads = min(os.cpu_count() or 1, MOST_THREADS)
    with _one_blas_thread(), ThreadPoolExecutor(threads, "score") as pool:
        ahead: deque[Future[tuple[slice, list[np.ndarray]]]] = deque()
        for rows in blocks:
            ahead.append(pool.submit(scored, rows))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def _shared_signatures(heads: Sequence[Head]) -> dict[str, Signature]:
    """Each entry is encoded once, so heads that share its name must mean the same features by it."""
    if len({bool(head.encoders) for head in heads}) > 1:
        raise UsageError("a finetuned head cannot share a pass over audio with a frozen one. Predict with each alone.")
    signatures: dict[str, Signature] = {}
    for head in heads:
        for entry, signature in head.signatures.items():
            if (first := signatures.setdefault(entry, signature)) is not signature:
                signature.check_recipe(entry, first.recipe, "a later --head")
                signature.check_probe(entry, first.probe, "a later --head")
    return signatures


def from_audio(
    heads: Head | Sequence[Head],
    audio: Sequence[StrPath],
    weights: Mapping[str, StrPath] | None,
    device: str,
    workers: int | None,
    progress: bool,
) -> Iterator[RecordingLogits]:
    """Segments lie on the first head's grid."""
    heads = [heads] if isinstance(heads, Head) else heads
    skipped: dict[Path, str] = {}
    any_scored, scorers = False, [Scorer(head, device) for head in heads]
    facts = featstore.read_facts(audio)
    rows = [(str(path), *known) for path, known in facts.items()]
    origins = dict(zip(facts, _origins(rows, heads[0].grid), strict=True))
    encoded = featstore.encode(
        audio,
        _shared_signatures(heads),
        heads[0].grid,
        owner="the head",
        images=bool(heads[0].encoders),
        maps=any(head.array == "map" for head in heads),
        weights=weights,
        device=device,
        workers=workers,
        progress=progress,
    )
    with closing(encoded):
        for path, blocks in encoded:
            try:
                parts = [
                    [block[f"segments/{name}"] for name in ("start_s", "end_s", "activity")] + _score(scorers, block)
                    for block in blocks
                ]
            except AudioError as error:
                skipped[path] = str(error)
                continue
            if path not in origins:
                skipped[path] = "it was still being written"
                continue
            any_scored = True
            start_s, end_s, activity, *by_head = map(np.concatenate, zip(*parts, strict=True))
            file = featstore.portable_path(path, Path.cwd())
            yield RecordingLogits(file, origins[path], start_s, end_s, activity, by_head)
    if not any_scored:
        raise featstore.nothing_readable(skipped)
    for path, reason in skipped.items():
        log.warning("Skipped %s: %s.", featstore.portable_path(path, Path.cwd()), reason)
