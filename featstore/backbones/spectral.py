"""SSL-Net's spectral branch: `mel`, `stft` and `mfcc` alone, and `spectral`, the three as one colour image."""

from dataclasses import asdict

import numpy as np

from featstore.arrays import Array, constant, namespace
from featstore.audio.windows import Windows
from featstore.backbones.base import Backbone, Request
from featstore.backbones.image import SIDE, as_image, image_backbone
from featstore.backbones.spectra import BIRD_BAND, decibels, within_db

MFCC_COUNT = 40


def mel(windows: Windows) -> Array:
    return as_image(within_db(BIRD_BAND.mel_db(windows)))


def stft(windows: Windows) -> Array:
    return as_image(within_db(decibels(BIRD_BAND.power(windows))))


def mfcc(windows: Windows) -> Array:
    mel_db = within_db(BIRD_BAND.mel_db(windows))
    return as_image(mel_db @ constant(mel_db, _cosine_transform))


def _cosine_transform() -> np.ndarray:
    """(band, coefficient): the orthonormal DCT-II."""
    bands = BIRD_BAND.bands
    basis = np.cos(np.pi / bands * (np.arange(bands)[:, None] + 0.5) * np.arange(MFCC_COUNT))
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)


CHANNELS = {"mel": [mel], "stft": [stft], "mfcc": [mfcc], "spectral": [mel, stft, mfcc]}


def build(request: Request) -> Backbone:
    kind = request.name.partition("@")[0]

    def draw(windows: Windows) -> Array:
        channels = [windows.shared(channel) for channel in CHANNELS[kind]]
        return namespace(channels[0]).concatenate(channels, axis=1)

    front_end = asdict(BIRD_BAND) | {"image": kind, "mfcc_count": MFCC_COUNT, "size": [SIDE, SIDE]}
    return image_backbone(request, [BIRD_BAND.rate_hz], front_end, draw)
