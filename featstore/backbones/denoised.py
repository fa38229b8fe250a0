"""`denoised`: a log-mel spectrogram less its noise floor, through the middle of an image encoder."""

from dataclasses import asdict

import numpy as np

from featstore.arrays import Array, constant, largest, namespace, relu, sort, take
from featstore.audio.windows import View, Windows
from featstore.backbones.base import Backbone, Outputs, Request, Run
from featstore.backbones.image import image_network
from featstore.backbones.spectra import BIRD_BAND, SILENT_DB

FLOOR_QUANTILE = 0.5
FLOOR_NEIGHBOUR_BANDS = 41
FLOOR_CAP_DB = 10.0
LEAST_RANGE_DB = 10.0
ACTIVE_CELLS = 400


def above_floor_db(windows: Windows) -> Array:
    """(segment, band, frame): decibels above each band's noise floor; 0 in padding and digital silence."""
    mel_db = windows.shared(BIRD_BAND.mel_db)
    xp = namespace(mel_db)
    frame_ends_s = constant(mel_db, _frame_ends_s, mel_db.shape[1])
    real = (frame_ends_s <= windows.real_s[:, None]) & (xp.amax(mel_db, axis=2) > SILENT_DB + 0.01)
    real = real[:, None]
    levels_db = mel_db.mT

    ranks = (real.sum(axis=2, keepdims=True) * int(100 * FLOOR_QUANTILE)) // 100
    floor_db = take(sort(xp.where(real, levels_db, np.inf)), ranks)
    # A band that is far above its neighbours all the time holds a trill or a whistle, not noise.
    neighbours_db = floor_db[:, constant(mel_db, _neighbours), 0]
    floor_db = xp.minimum(floor_db, sort(neighbours_db)[..., FLOOR_NEIGHBOUR_BANDS // 2, None] + FLOOR_CAP_DB)
    return relu(levels_db - floor_db) * real


def _frame_ends_s(count: int) -> np.ndarray:
    ends = np.arange(count) * BIRD_BAND.hop_samples + BIRD_BAND.fft_samples
    return ((ends - 0.5) / BIRD_BAND.rate_hz).astype(np.float32)


def _neighbours() -> np.ndarray:
    reach = FLOOR_NEIGHBOUR_BANDS // 2
    return np.clip(np.arange(BIRD_BAND.bands)[:, None] + np.arange(-reach, reach + 1), 0, BIRD_BAND.bands - 1)


def activity_db(windows: Windows) -> Array:
    """(segment,): how far the loudest cells stand above the noise."""
    return largest(windows.shared(above_floor_db).reshape(len(windows), -1), ACTIVE_CELLS).mean(axis=1)


def draw(windows: Windows) -> Array:
    levels_db = windows.shared(above_floor_db)
    xp = namespace(levels_db)
    return (levels_db / xp.clip(xp.amax(levels_db, axis=(1, 2), keepdims=True), LEAST_RANGE_DB, None))[:, None]


def build(request: Request) -> Backbone:
    network = image_network(request, stride=16)

    def encode(windows: Windows, run: Run) -> Outputs:
        feature_map = run(network, draw(windows))
        return {request.name: {"features": namespace(feature_map).amax(feature_map, axis=3), "map": feature_map}}

    front_end = asdict(BIRD_BAND) | {
        "image": "denoised",
        "floor_quantile": FLOOR_QUANTILE,
        "floor_neighbour_bands": FLOOR_NEIGHBOUR_BANDS,
        "floor_cap_db": FLOOR_CAP_DB,
        "least_range_db": LEAST_RANGE_DB,
    }
    recipe = {"front_end": front_end, "encoder": network.recipe, "pooling": "max over time"}
    return Backbone(request.name, (View(BIRD_BAND.rate_hz, request.window_s),), {request.name: recipe}, encode)
