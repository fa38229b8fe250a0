"""Logits for each recording, from a store or straight from audio, in one shape."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

import featstore
from featstore import AudioError, Store, StrPath, UsageError, name_some
from heads.head import Head

log = logging.getLogger("heads")
READ_BYTES = 32 << 20


class RecordingLogits(NamedTuple):
    """One recording's segments, in time order."""

    file: str
    start_s: np.ndarray
    end_s: np.ndarray
    activity: np.ndarray
    logits: np.ndarray


def from_store(head: Head, store: Store) -> Iterator[RecordingLogits]:
    """Reads the features in large blocks, whatever the recordings' lengths, and holds one block at a time."""
    head.check_store(store)
    valid, segments = store.valid(*head.entries), store.segments
    current = [recording for recording in store.recordings if recording.current]
    ready = [recording for recording in current if valid[recording.rows].all()]
    if lacking := [recording.path for recording in current if not valid[recording.rows].all()]:
        problem = f"{name_some(lacking, 3)} lack {' or '.join(head.entries)} features. Run `featstore extract`."
        if not ready:
            raise UsageError(problem)
        log.warning("Not scored: %s", problem)

    block_rows = max(1, READ_BYTES // sum(signature.probe[0].nbytes for signature in head.signatures.values()))
    held_from, held = 0, np.empty((0, len(head.classes)), np.float32)
    for recording in ready:
        rows, parts = recording.rows, []
        row = rows.start
        while row < rows.stop:
            if row >= held_from + len(held):
                ahead = valid[row : row + block_rows]
                block = slice(row, row + (len(ahead) if ahead.all() else int(ahead.argmin())))
                held_from, held = row, head.model.logits([store.features(entry, block) for entry in head.entries])
            parts.append(held[row - held_from : rows.stop - held_from])
            row += len(parts[-1])
        times = (segments.start_s[rows], segments.end_s[rows], segments.activity[rows])
        yield RecordingLogits(recording.path, *times, np.concatenate(parts))


def from_audio(
    head: Head,
    audio: Sequence[StrPath],
    weights: Mapping[str, StrPath] | None,
    device: str,
    workers: int | None,
    progress: bool,
) -> Iterator[RecordingLogits]:
    skipped: dict[Path, str] = {}
    any_scored = False
    encoded = featstore.encode(
        audio,
        head.signatures,
        head.grid,
        owner="the head",
        weights=weights,
        device=device,
        workers=workers,
        progress=progress,
    )
    with closing(encoded):
        for path, blocks in encoded:
            try:
                parts = [
                    [block[f"segments/{name}"] for name in ("start_s", "end_s", "activity")]
                    + [head.model.logits([block[f"{entry}/features"] for entry in head.entries])]
                    for block in blocks
                ]
            except AudioError as error:
                skipped[path] = str(error)
                continue
            any_scored = True
            columns = map(np.concatenate, zip(*parts, strict=True))
            yield RecordingLogits(featstore.portable_path(path, Path.cwd()), *columns)
    if not any_scored:
        raise featstore.nothing_readable(skipped)
    for path, reason in skipped.items():
        log.warning("Skipped %s: %s.", featstore.portable_path(path, Path.cwd()), reason)
