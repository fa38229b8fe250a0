"""A short piece of a file, to look at or listen to."""

from pathlib import Path

import numpy as np

from featstore.audio.cut import to_samples
from featstore.audio.decode import open_audio
from featstore.errors import AudioError

RUN_IN_S = 0.5  # a compressed stream needs a few frames after a seek


def read_clip(path: Path, start_s: float, end_s: float, channel: int | None = None) -> tuple[np.ndarray, int]:
    """Mono float32 samples at the file's own rate, and that rate. Raises `AudioError` or `OSError`."""
    parts = []
    with open_audio(path, max(0.0, start_s - RUN_IN_S), channel) as audio:
        first, stop = (to_samples(time_s, audio.sample_rate_hz) - audio.first_sample for time_s in (start_s, end_s))
        for block in audio.blocks:
            if first < len(block):
                parts.append(block[max(first, 0) : stop])
            first, stop = first - len(block), stop - len(block)
            if stop <= 0:
                break
    if not parts:
        raise AudioError(f"it ends before {start_s:g} s")
    return np.concatenate(parts), audio.sample_rate_hz
