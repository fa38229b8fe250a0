"""`predict`: what each head hears in each segment or recording."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from featstore import DEFAULT_STORE, Store, StrPath, UsageError, absolute, name_some
from heads.head import DEFAULT_HEAD, Head, load_head
from heads.models.recordings import most_active, pool_logits
from heads.prediction.rows import NONE, Prediction
from heads.prediction.sources import RecordingLogits, from_audio, from_store

# A store's short recordings are answered together, which spares NumPy's cost for each call, while they fit the cache.
BATCH_SCORES = 1 << 17


def predict(
    audio: StrPath | Sequence[StrPath] = (),
    *,
    store: StrPath | None = None,
    head: StrPath | Head | Sequence[StrPath | Head] = DEFAULT_HEAD,
    per: str = "segment",
    hop_s: float | None = None,
    min_score: float | None = None,
    precision: float | None = None,
    merge: bool = False,
    weights: Mapping[str, StrPath] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Iterator[Prediction]:
    """Score `audio`, or with none the features in `store`, file by file. Both give the same answers.

    Args:
        head: One head, or several with the same window, which share one pass.
        per: "segment" scores each on its own; "recording" names each file from its most active segments.
        hop_s: Seconds between the segments of `audio`. By default the hop of `store`, else the heads' shortest.
        min_score: A weaker answer becomes "none".
        precision: Give each class the threshold that reached this precision on held-out recordings.
        merge: Join touching or overlapping hits of one label into events, and leave out "none".
        weights: Where the encoders' weight files are now, if the head was made with files that have moved.

    >>> [(p.file, p.label[0]) for p in predict("dawn.wav", per="recording")]
    [('dawn.wav', 'Bananaquit')]
    """
    if per not in ("segment", "recording"):
        raise UsageError(f"cannot predict per '{per}'. Choose from segment, recording.")
    if merge and per == "recording":
        raise UsageError("--merge joins segments, and --per recording has none. Drop one of the two.")
    audio = [audio] if isinstance(audio, str | os.PathLike) else audio
    named = _load_heads([head] if isinstance(head, str | os.PathLike | Head) else head)
    heads = list(named.values())
    for each in heads:  # a wrong threshold is refused before any audio is read
        each.calibration.least_scores(per, min_score, precision)
    if audio:
        window_s = heads[0].grid.window_s
        if hop_s is None:
            hop_s = min(Store(store).grid.hop_s, window_s) if store else min(each.grid.hop_s for each in heads)
        heads = [replace(each, grid=replace(each.grid, hop_s=hop_s)) for each in heads]
        batches = _batches(from_audio(heads, audio, weights, device, workers, progress), 1)
    else:
        opened = Store(store or DEFAULT_STORE)
        if hop_s not in (None, opened.grid.hop_s):
            raise UsageError(f"'{opened.name}' has a hop of {opened.grid.hop_s:g} s. Give AUDIO for --hop {hop_s:g}.")
        batches = _batches(from_store(heads, opened, device), BATCH_SCORES // sum(len(h.classes) for h in heads))
    panel = _Panel(named, per, min_score, precision)
    return (found.merged() if merge else found for batch in batches for found in panel.answer(batch))


def _load_heads(given: Sequence[StrPath | Head]) -> dict[str, Head]:
    """By name: the folder's own, or where those repeat, the path as it was given."""
    paths = [f"head{number}" if isinstance(head, Head) else os.fspath(head) for number, head in enumerate(given, 1)]
    if not paths or len(set(map(absolute, paths))) < len(paths):
        raise UsageError(f"the heads are: {name_some(paths) or 'none'}. Give each --head once.")
    names = [absolute(path).name for path in paths]
    names = names if len(set(names)) == len(names) else [Path(path).as_posix() for path in paths]
    heads = {name: h if isinstance(h, Head) else load_head(h) for name, h in zip(names, given, strict=True)}
    if len({head.grid.window_s for head in heads.values()}) > 1:
        windows = name_some([f"{name} {head.grid.window_s:g} s" for name, head in heads.items()])
        raise UsageError(
            f"the heads' windows differ ({windows}), so they cannot share a pass. Predict with each alone."
        )
    if len({(head.grid.speed, head.grid.channel) for head in heads.values()}) > 1:
        raise UsageError(
            f"{name_some(names)} differ in speed or channel, so cannot share a pass. Predict with each alone."
        )
    return heads


def _batches(recordings: Iterator[RecordingLogits], least_segments: int) -> Iterator[list[RecordingLogits]]:
    batch, count = [], 0
    for recording in recordings:
        batch.append(recording)
        count += len(recording.start_s)
        if count >= least_segments:
            yield batch
            batch, count = [], 0
    if batch:
        yield batch


def _pooled(recording: RecordingLogits) -> RecordingLogits:
    """The whole file as one segment."""
    active = most_active(recording.activity)
    by_head = [pool_logits(logits[active], np.array([0])) for logits in recording.by_head]
    return recording._replace(start_s=recording.start_s[:1], end_s=recording.end_s[-1:], by_head=by_head)


@dataclass(frozen=True)
class _Panel:
    """The heads, and the question that they are asked."""

    heads: dict[str, Head]
    per: str
    min_score: float | None
    precision: float | None

    def answer(self, batch: list[RecordingLogits]) -> Iterator[Prediction]:
        batch = list(map(_pooled, batch)) if self.per == "recording" else batch
        parts = []
        for index, head in enumerate(self.heads.values()):
            logits = np.concatenate([recording.by_head[index] for recording in batch])
            found = head.answers(logits, self.per, min_score=self.min_score, precision=self.precision)
            labels = np.array([*head.classes, NONE], object)[found.label]  # -1 is the last
            parts.append((found.row, labels, found.score, np.full(len(labels), index)))
        row, label, score, by = parts[0]
        if len(parts) > 1:
            columns = list(map(np.concatenate, zip(*parts, strict=True)))
            order = np.argsort(columns[0], kind="stable")
            row, label, score, by = (column[order] for column in columns)
            by = np.array(list(self.heads), object)[by]
        start_s, end_s = np.concatenate([r.start_s for r in batch])[row], np.concatenate([r.end_s for r in batch])[row]
        stops = np.searchsorted(row, np.cumsum([len(recording.start_s) for recording in batch])).tolist()
        for recording, rows in zip(batch, map(slice, [0, *stops], stops), strict=True):
            names = by[rows].tolist() if len(self.heads) > 1 else None
            answers = (start_s[rows], end_s[rows], label[rows].tolist(), score[rows], names)
            yield Prediction(recording.file, *answers, float(recording.end_s[-1]), recording.origin)
