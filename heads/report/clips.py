"""A segment's audio as a small picture and a small sound file, to put in a page."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import matplotlib.image
import numpy as np
import soundfile
import soxr

from featstore import AudioError, Grid, Recording, Store, has_content, read_clip

RATE_HZ, TOP_HZ = 32_000, 14_000
LONGEST_S = 10.0  # as played
FFT_SAMPLES, COLUMNS = 512, 400
LEAST_RANGE_DB, MOST_RANGE_DB = 25.0, 60.0
CHANGED = "the file has changed since it was extracted"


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
    picture_uri = "data:image/jpeg;base64," + base64.b64encode(picture(samples, top_hz)).decode()
    sound_uri = "data:audio/mpeg;base64," + base64.b64encode(sound.getvalue()).decode()
    return Clip(picture_uri, sound_uri, len(samples) / RATE_HZ * grid.speed, top_hz / grid.speed)


@contextmanager
def file_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise AudioError("the file is gone") from None
    except OSError as error:
        raise AudioError(f"the file cannot be read ({error.strerror})") from error


def as_heard(path: Path, grid: Grid, start_s: float, end_s: float) -> np.ndarray:
    """Samples at `RATE_HZ`, of the channel and at the speed that the encoders heard. Raises `AudioError`."""
    with file_errors():
        samples, rate_hz = read_clip(path, start_s, end_s, grid.channel)
    samples = soxr.resample(samples - samples.mean(), grid.played_rate_hz(rate_hz), RATE_HZ)
    samples = np.pad(samples, (0, max(FFT_SAMPLES - len(samples), 0)))
    return samples * (0.7 / max(np.abs(samples).max(), 1e-4))  # distant birds are too quiet to judge by ear


def played_top_hz(grid: Grid, recording: Recording) -> int:
    return min(TOP_HZ, grid.played_rate_hz(recording.sample_rate_hz) // 2)


def picture(samples: np.ndarray, top_hz: int) -> bytes:
    """The spectrogram as a JPEG, with no axes."""
    file = io.BytesIO()
    matplotlib.image.imsave(
        file, spectrogram(samples, top_hz), 0, 1, "magma", "jpeg", "lower", pil_kwargs={"quality": 80}
    )
    return file.getvalue()


def spectrogram(samples: np.ndarray, top_hz: int) -> np.ndarray:
    """(frequency, time), from 0 at the background's level to 1 at the loudest sound."""
    starts = np.linspace(0, len(samples) - FFT_SAMPLES, COLUMNS).astype(int)
    frames = samples[starts[:, None] + np.arange(FFT_SAMPLES)] * np.hanning(FFT_SAMPLES)
    bands = max(top_hz * FFT_SAMPLES // RATE_HZ, 1)
    level_db = 20 * np.log10(np.abs(np.fft.rfft(frames))[:, :bands].T + 1e-6)
    median_db, peak_db = np.quantile(level_db, [0.5, 0.9995])
    floor_db = max(median_db - 3, peak_db - MOST_RANGE_DB)
    return np.clip((level_db - floor_db) / max(peak_db - floor_db, LEAST_RANGE_DB), 0, 1)
