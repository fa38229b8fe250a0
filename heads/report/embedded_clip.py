"""A segment's picture and sound, small enough to lie inside a report."""

import io
from typing import NamedTuple

import soundfile

from featstore import AudioError, Recording, Store, has_content
from heads.clips import CHANGED, RATE_HZ, as_heard, file_errors, picture, played_top_hz
from heads.report.plots import data_uri

LONGEST_S = 10.0  # as played


class Clip(NamedTuple):
    """The duration and the frequency are the file's own, at whatever speed it is played."""

    picture_uri: str
    sound_uri: str
    duration_s: float
    top_hz: float


def load_clip(store: Store, recording: Recording, start_s: float, end_s: float) -> Clip:
    """Raises `AudioError`, with the reason, unless the file is still the one that was encoded."""
    path, grid, sound = store.audio_path(recording), store.grid, io.BytesIO()
    with file_errors():
        if not has_content(path, recording):
            raise AudioError(CHANGED)
    samples = as_heard(path, grid, start_s, min(end_s, start_s + LONGEST_S * grid.speed))
    top_hz = played_top_hz(grid, recording)
    soundfile.write(sound, samples, RATE_HZ, format="MP3", compression_level=0.6)
    picture_uri = data_uri("image/jpeg", picture(samples, top_hz))
    sound_uri = data_uri("audio/mpeg", sound.getvalue())
    return Clip(picture_uri, sound_uri, len(samples) / RATE_HZ * grid.speed, top_hz / grid.speed)
