"""Logits for each recording, from a store or straight from audio, in one shape. All heads share one pass."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import featstore
from featstore import AudioError, Grid, Signature, Store, StrPath, UsageError, name_some, one_blas_thread, scan
from featstore.arrays import widen
from heads.head import Head

log = logging.getLogger("heads")
CACHE_BYTES, LEAST_ROWS = 2 << 20, 64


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
        parts = (  # extraction refuses features that are not finite
            [widen(values[row : row + size], known_finite=True) for values in inputs]
            for row in range(0, len(inputs[0]), size)
        )
        with one_blas_thread():
            return np.concatenate(list(map(self.head.model.logits, parts)))


def _score(scorers: list[Scorer], block: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    return [scorer.logits([block[path] for path in scorer.paths]) for scorer in scorers]


def _origins(rows: list[tuple[str, int, str, str]], grid: Grid) -> list[Origin]:
    """A table's columns are fixed before its first row, so all files must agree on which of them apply."""
    timed, named = any(row[2] for row in rows), any(row[3] for row in rows)
    return [
        Origin(path, grid.channel, rate_hz, time if timed else None, name if named else None)
        for path, rate_hz, time, name in rows
    ]


def from_store(heads: Sequence[Head], store: Store, device: str = "auto") -> Iterator[RecordingLogits]:
    """Reads the features in large blocks, whatever the recordings' lengths, and holds one for each thread."""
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
    scorers = [Scorer(head, device) for head in heads]
    paths = list(dict.fromkeys(path for scorer in scorers for path in scorer.paths))
    in_torch = any(head.encoders for head in heads)  # which has threads of its own
    wanted = np.zeros_like(valid)
    for recording in ready:
        wanted[recording.rows] = True
    blocks = scan(store, paths, wanted, partial(_score, scorers), threaded=not in_torch)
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
    heads: Sequence[Head],
    audio: Sequence[StrPath],
    weights: Mapping[str, StrPath] | None,
    device: str,
    workers: int | None,
    progress: bool,
) -> Iterator[RecordingLogits]:
    """Segments lie on the first head's grid."""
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
