"""`predict`: the best class for each segment or recording."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from featstore import DEFAULT_STORE, Store, StrPath, UsageError
from heads.head import DEFAULT_HEAD, Head, load_head
from heads.models.recordings import most_active, pool_logits
from heads.models.scores import probabilities
from heads.prediction.sources import RecordingLogits, from_audio, from_store


class Prediction(NamedTuple):
    """The answers for one file, as parallel sequences in time order; per recording, each has one item."""

    file: str
    start_s: np.ndarray
    end_s: np.ndarray
    label: list[str]
    score: np.ndarray


def predict(
    audio: StrPath | Sequence[StrPath] = (),
    *,
    store: StrPath | None = None,
    head: StrPath | Head = DEFAULT_HEAD,
    per: str = "segment",
    weights: Mapping[str, StrPath] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Iterator[Prediction]:
    """Score `audio`, or with none the features in `store`, file by file. Both give the same answers.

    Args:
        per: "segment" scores each on its own; "recording" names each file from its most active segments.
        weights: Where the encoders' weight files are now, if the head was made with files that have moved.

    >>> [(p.file, p.label[0]) for p in predict("dawn.wav", per="recording")]
    [('dawn.wav', 'Bananaquit')]
    """
    if per not in ("segment", "recording"):
        raise UsageError(f"cannot predict per '{per}'. Choose from segment, recording.")
    audio = [audio] if isinstance(audio, str | os.PathLike) else audio
    loaded = head if isinstance(head, Head) else load_head(head)
    if audio:
        grid = Store(store).grid if store else loaded.grid
        loaded = replace(loaded, grid=replace(loaded.grid, hop_s=min(grid.hop_s, loaded.grid.window_s)))
        recordings = from_audio(loaded, audio, weights, device, workers, progress)
    else:
        recordings = from_store(loaded, Store(store or DEFAULT_STORE), device)
    return (_answer(loaded, recording, per) for recording in recordings)


def _answer(head: Head, recording: RecordingLogits, per: str) -> Prediction:
    file, start_s, end_s, activity, logits = recording
    if per == "recording":
        start_s, end_s, logits = start_s[:1], end_s[-1:], pool_logits(logits[most_active(activity)], np.array([0]))
    scores = probabilities(logits, head.gains[per])
    return Prediction(
        file, start_s, end_s, [head.classes[index] for index in logits.argmax(axis=1)], scores.max(axis=1)
    )
