"""A segment's audio as a small picture and a small sound file, to put in a page."""

import io
from typing import NamedTuple

import matplotlib.image
import numpy as np
import soundfile
import soxr

from featstore import AudioError, Recording, Store, read_clip
from heads.report.plots import data_uri

RATE_HZ, TOP_HZ = 32_000, 14_000
LONGEST_S = 10.0
FFT_SAMPLES, COLUMNS = 512, 400
LEAST_RANGE_DB, MOST_RANGE_DB = 25.0, 60.0


class Clip(NamedTuple):
    picture_uri: str
    sound_uri: str
    duration_s: float
    top_hz: int


def load_clip(store: Store, recording: Recording, start_s: float, end_s: float) -> Clip:
    """Raises `AudioError`, with the reason, unless the file is still the one that was encoded."""
    path = store.audio_path(recording)
    try:
        if path.stat().st_size != recording.size_bytes:
            raise AudioError("the file has changed since it was extracted")
        samples, rate_hz = read_clip(path, start_s, min(end_s, start_s + LONGEST_S), store.grid.channel)
    except FileNotFoundError:
        raise AudioError("the file is gone") from None
    except OSError as error:
        raise AudioError(f"the file cannot be read ({error.strerror})") from error
    samples = soxr.resample(samples - samples.mean(), rate_hz, RATE_HZ)
    samples = np.pad(samples, (0, max(FFT_SAMPLES - len(samples), 0)))
    samples *= 0.7 / max(np.abs(samples).max(), 1e-4)  # distant birds are too quiet to judge by ear
    picture, sound, top_hz = io.BytesIO(), io.BytesIO(), min(TOP_HZ, rate_hz // 2)
    shades = spectrogram(samples, top_hz)
    matplotlib.image.imsave(picture, shades, 0, 1, "magma", "jpeg", "lower", pil_kwargs={"quality": 80})
    soundfile.write(sound, samples, RATE_HZ, format="MP3", compression_level=0.6)
    uris = data_uri("image/jpeg", picture.getvalue()), data_uri("audio/mpeg", sound.getvalue())
    return Clip(*uris, len(samples) / RATE_HZ, top_hz)


def spectrogram(samples: np.ndarray, top_hz: int) -> np.ndarray:
    """(frequency, time), from 0 at the background's level to 1 at the loudest sound."""
    starts = np.linspace(0, len(samples) - FFT_SAMPLES, COLUMNS).astype(int)
    frames = samples[starts[:, None] + np.arange(FFT_SAMPLES)] * np.hanning(FFT_SAMPLES)
    bands = max(top_hz * FFT_SAMPLES // RATE_HZ, 1)
    level_db = 20 * np.log10(np.abs(np.fft.rfft(frames))[:, :bands].T + 1e-6)
    median_db, peak_db = np.quantile(level_db, [0.5, 0.9995])
    floor_db = max(median_db - 3, peak_db - MOST_RANGE_DB)
    return np.clip((level_db - floor_db) / max(peak_db - floor_db, LEAST_RANGE_DB), 0, 1)
