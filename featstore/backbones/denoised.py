"""`denoised`: what stands above a mel spectrogram's noise floor, through the middle of an image encoder."""

import math
from dataclasses import asdict

import numpy as np

from featstore.arrays import Array, constant, largest, namespace, relu, sort, take
from featstore.audio.windows import Windows
from featstore.backbones.base import Backbone, Request
from featstore.backbones.image import image_backbone, resized
from featstore.backbones.spectra import BIRD_BAND, SILENT_DB

FLOOR_NEIGHBOUR_BANDS = 81
FLOOR_CAP_DB = 15.0
GATE_DB = 6.0  # noise itself reaches about this far above its median
POWER_EXPONENT = 0.65
# Squeezed in frequency, a call at a slightly other pitch looks the same; stretched in time, quick notes stay apart.
HEIGHT, TIME_STRETCH = 64, 2
ACTIVE_CELLS = 400


def real_frames(windows: Windows) -> Array:
    """(segment, frame): true for frames that hold no padding."""
    mel_db = BIRD_BAND.mel_db(windows)
    return constant(mel_db, _frame_ends_s, mel_db.shape[1]) <= windows.real_s[:, None]


def above_floor_db(windows: Windows) -> Array:
    """(segment, frame, band): decibels above each band's median; 0 in padding and digital silence."""
    mel_db = BIRD_BAND.mel_db(windows)
    xp = namespace(mel_db)
    heard = (windows.shared(real_frames) & (xp.amax(mel_db, axis=2) > SILENT_DB + 0.01))[..., None]
    middle = heard.sum(axis=1, keepdims=True) // 2
    floor_db = take(sort(xp.where(heard, mel_db, np.inf).mT), middle)[..., 0]
    # A band that is far above its neighbours all the time holds a trill or a whistle, not noise.
    neighbours_db = sort(floor_db[:, constant(mel_db, _neighbours)])[..., FLOOR_NEIGHBOUR_BANDS // 2]
    return relu(mel_db - xp.minimum(floor_db, neighbours_db + FLOOR_CAP_DB)[:, None]) * heard


def _frame_ends_s(count: int) -> np.ndarray:
    ends_s = (np.arange(count) * BIRD_BAND.hop_samples + BIRD_BAND.fft_samples - 0.5) / BIRD_BAND.rate_hz
    ends_s[0] = 0  # a clip shorter than one frame still has that frame
    return ends_s.astype(np.float32)


def _neighbours() -> np.ndarray:
    reach = FLOOR_NEIGHBOUR_BANDS // 2
    return np.clip(np.arange(BIRD_BAND.bands)[:, None] + np.arange(-reach, reach + 1), 0, BIRD_BAND.bands - 1)


def activity_db(windows: Windows) -> Array:
    """(segment,): how far the loudest cells stand above the noise."""
    return largest(windows.shared(above_floor_db).reshape(len(windows), -1), ACTIVE_CELLS).mean(axis=1)


def draw(windows: Windows) -> Array:
    """Level on a nearly linear scale lets the nearest bird outshine its echo and the birds behind it."""
    mel_db = BIRD_BAND.mel_db(windows)
    xp = namespace(mel_db)
    level = xp.exp(mel_db * (POWER_EXPONENT * math.log(10) / 10)) * relu(windows.shared(above_floor_db) - GATE_DB)
    level = level / xp.clip(xp.amax(level, axis=(1, 2), keepdims=True), 1e-20, None)
    # A short clip is repeated, which the maximum over time does not see: its length is no cue.
    segments, frames = (constant(mel_db, np.arange, count) for count in level.shape[:2])
    repeated = level[segments[:, None], frames % windows.shared(real_frames).sum(axis=1, keepdims=True)]
    return resized(repeated, HEIGHT, TIME_STRETCH * len(frames))


def build(request: Request) -> Backbone:
    front_end = asdict(BIRD_BAND) | {
        "image": "denoised",
        "floor_neighbour_bands": FLOOR_NEIGHBOUR_BANDS,
        "floor_cap_db": FLOOR_CAP_DB,
        "gate_db": GATE_DB,
        "power_exponent": POWER_EXPONENT,
        "height": HEIGHT,
        "time_stretch": TIME_STRETCH,
    }
    return image_backbone(request, [BIRD_BAND.rate_hz], front_end, draw, strides=(8, 16), pooling="max over time")
