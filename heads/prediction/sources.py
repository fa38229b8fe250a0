"""Logits for each recording, from a store or straight from audio, in one shape."""

import logging
import math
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


class Scorer:
    """A head, ready to run: on features, or if it has encoders of its own, on images."""

    def __init__(self, head: Head, device: str) -> None:
        self.head, self.array = head, "image" if head.encoders else "features"
        if head.encoders:
            from heads.finetune.network import Encoders  # torch is slow to import, and other heads do without

            self._encoders = Encoders.of_head(head, device)

    def logits(self, inputs: list[np.ndarray]) -> np.ndarray:
        return self.head.model.logits(self._encoders.features(inputs) if self.head.encoders else inputs)

    def block_rows(self, store: Store) -> int:
        """How many rows to read at once."""
        arrays = [store.array(f"{entry}/{self.array}") for entry in self.head.entries]
        return max(1, READ_BYTES // sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays))

    def stored_logits(self, store: Store, rows: np.ndarray | slice) -> np.ndarray:
        return self.logits([store.features(entry, rows, array=self.array) for entry in self.head.entries])


def from_store(head: Head, store: Store, device: str = "auto") -> Iterator[RecordingLogits]:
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

    scorer = Scorer(head, device)
    block_rows = scorer.block_rows(store)
    held_from, held = 0, np.empty((0, len(head.classes)), np.float32)
    for recording in ready:
        rows, parts = recording.rows, []
        row = rows.start
        while row < rows.stop:
            if row >= held_from + len(held):
                ahead = valid[row : row + block_rows]
                block = slice(row, row + (len(ahead) if ahead.all() else int(ahead.argmin())))
                held_from, held = row, scorer.stored_logits(store, block)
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
    any_scored, scorer = False, Scorer(head, device)
    encoded = featstore.encode(
        audio,
        head.signatures,
        head.grid,
        owner="the head",
        images=bool(head.encoders),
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
                    + [scorer.logits([block[f"{entry}/{scorer.array}"] for entry in head.entries])]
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
