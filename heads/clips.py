"""A segment as the encoders heard it, and its spectrogram, for reports and the review page."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.image
import numpy as np
import soxr

from featstore import AudioError, Grid, Recording, read_clip

RATE_HZ, TOP_HZ = 32_000, 14_000
FFT_SAMPLES, COLUMNS = 512, 400
LEAST_RANGE_DB, MOST_RANGE_DB = 25.0, 60.0
CHANGED = "the file has changed since it was extracted"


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
