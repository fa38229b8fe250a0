"""From a clip to the features of one window."""

import logging
import math
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from featstore.audio.clip import read_clip
from featstore.audio.cut import SHORTEST_HOP_S, SPAN_CLOCK_HZ, Grid, to_samples
from featstore.audio.decode import open_audio
from featstore.errors import AudioError, UsageError
from featstore.extraction.pipeline import Reading, encode_files
from featstore.extraction.to_memory import encode
from featstore.files import StrPath
from featstore.runtime.engine import ACTIVITY, Work, open_engine
from featstore.store.read import Store

log = logging.getLogger("featstore")
CONTEXT_S = 3.0  # on each side of the window, for backbones with a longer input: Perch's needs up to 2.4 s
STEPS_PER_WINDOW = 6
LATEST_START_S = 1e9


def encode_clip(clip: StrPath, store: Store, entry: str, start_s: float | None, **engine: Any) -> np.ndarray:
    """The features of the window at `start_s`, else of the most active one. `engine` holds options of `encode`."""
    if not (path := Path(clip)).is_file():
        raise UsageError(f"'{clip}' {'is not a file' if path.exists() else 'does not exist'}. Give an audio file.")
    if start_s is not None and not 0 <= start_s < LATEST_START_S:
        raise UsageError(f"a start of {start_s:g} s is out of range. Give --start in seconds into the clip.")
    try:
        with open_audio(path) as audio:
            rate_hz, duration_s = audio.sample_rate_hz, audio.declared_s
            grid = replace(store.grid, channel=None) if audio.channels == 1 else store.grid
        if start_s is None:
            start_s = _most_active_s(path, grid, engine.get("workers"))
            log.info("Taking the most active window of %s, at %g s. --start chooses another.", path.name, start_s)
        samples, lead_s = _piece(path, rate_hz, duration_s, grid, start_s)
        return _encode_window(samples, rate_hz, lead_s, store, entry, engine)
    except (AudioError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"'{clip}' cannot be searched for: {reason}. Give another clip.") from error


def _most_active_s(path: Path, grid: Grid, workers: int | None) -> float:
    """No network runs for this, so a fine hop is cheap."""
    fine = Reading(path, replace(grid, hop_s=grid.window_s / STEPS_PER_WINDOW))
    best_db, best_s = -1.0, 0.0
    with (
        closing(open_engine("cpu", workers)) as engine,
        closing(encode_files(engine, [(fine, Work(grid.window_s, ()))], span_bytes=1 << 20)) as files,
    ):
        for block in next(files):
            if block[ACTIVITY][row := block[ACTIVITY].argmax()] > best_db:
                best_db, best_s = block[ACTIVITY][row], float(block["segments/start_s"][row])
    return best_s


def _piece(path: Path, rate_hz: int, duration_s: float, grid: Grid, start_s: float) -> tuple[np.ndarray, float]:
    """The window with the audio around it, and the seconds as played that come before the window."""
    played_hz = grid.played_rate_hz(rate_hz)
    start = to_samples(start_s, rate_hz)
    window, context = to_samples(grid.window_s, played_hz), to_samples(CONTEXT_S, played_hz)
    tick = max(1, played_hz // math.gcd(played_hz, SPAN_CLOCK_HZ))  # resampling then lands on the store's samples
    begin = max(0, start - context) // tick * tick
    try:
        samples, _ = read_clip(path, begin / rate_hz, (start + window + context) / rate_hz, grid.channel)
    except (AudioError, soundfile.LibsndfileError):
        if start_s < duration_s or start_s == 0:
            raise
        samples = np.empty(0, np.float32)
    if not len(heard := samples[start - begin : start - begin + window]):
        length = f" at {duration_s:g} s" if duration_s else ""
        raise UsageError(f"--start {start_s:g} is past the end of '{path}'{length}. Give an earlier time.")
    if heard.min() == heard.max():
        raise UsageError(f"'{path}' is silent at {start_s:g} s. Give a clip, or a --start, with a sound.")
    # Alone, a window that runs past the end is padded. After other audio it would be moved back.
    if len(heard) < window or (start - begin) / played_hz < SHORTEST_HOP_S:
        return samples[start - begin :], 0.0
    return samples, (start - begin) / played_hz


def _encode_window(
    samples: np.ndarray, rate_hz: int, lead_s: float, store: Store, entry: str, engine: dict[str, Any]
) -> np.ndarray:
    """The hop is chosen so that a segment begins at `lead_s`."""
    window_s = store.grid.window_s
    segment = math.ceil(lead_s / window_s)
    grid = replace(store.grid, hop_s=min(lead_s / segment, window_s) if segment else window_s, channel=None)
    with tempfile.TemporaryDirectory() as folder:
        with (piece := Path(folder, "query.wav")).open("wb") as file:
            soundfile.write(file, samples, rate_hz, "FLOAT", format="WAV")
        files = encode([piece], {entry: store.signature(entry)}, grid, owner=f"'{store.name}'", **engine)
        with closing(files):
            return np.concatenate([block[f"{entry}/features"] for block in next(files)[1]])[segment]
