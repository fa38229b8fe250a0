"""`beats`: BEATs tokens pooled over time, and `beats-resnet`, the token matrix through an image encoder."""

from typing import TYPE_CHECKING

import numpy as np

from featstore.arrays import Array, banded_product, constant, frames, namespace
from featstore.audio.windows import View, Windows
from featstore.backbones.base import Backbone, Network, Outputs, Request, RunNetwork
from featstore.backbones.image import SIDE, as_image, averaged, image_network
from featstore.backbones.spectra import kaldi_triangles, power_spectrum
from featstore.backbones.weights import from_hub

if TYPE_CHECKING:
    import torch

RATE_HZ = 16_000
FRAME_SAMPLES, HOP_SAMPLES, FFT_SAMPLES, BANDS = 400, 160, 512, 128
FREQUENCY_BLOCKS = 8
LOG_MEAN, LOG_DEVIATION = 15.41663, 6.55582

REPOSITORY, FILENAME = "lpepino/beats_ckpts", "BEATs_iter3_plus_AS2M.pt"
SHA256 = "d43cbfad4d7b56381c061d7a24774f908d4d94c72961f6eb1d9090ff18cd8d34"
OFFICIAL_PAGE = "https://github.com/microsoft/unilm/tree/master/beats"


def filter_bank(wave: Array) -> Array:
    """(segment, sample) -> (segment, frame, band). Always float32: the energies overflow half precision."""
    xp = namespace(wave)
    framed = frames(wave * 32768, FRAME_SAMPLES, HOP_SAMPLES)
    framed = framed - framed.mean(axis=-1, keepdims=True)
    emphasised = framed - 0.97 * xp.concatenate([framed[..., :1], framed[..., :-1]], axis=-1)
    energy = banded_product(power_spectrum(emphasised * constant(wave, _povey_window), FFT_SAMPLES), _mel_matrix)
    return (xp.log(xp.clip(energy, 2.0**-23, None)) - LOG_MEAN) / (2 * LOG_DEVIATION)


def _filter_bank_of(windows: Windows) -> Array:
    return filter_bank(windows.at(RATE_HZ))


def _povey_window() -> np.ndarray:
    return (np.hanning(FRAME_SAMPLES) ** 0.85).astype(np.float32)


def _mel_matrix() -> np.ndarray:
    return (kaldi_triangles(RATE_HZ, FFT_SAMPLES, BANDS, 20, RATE_HZ / 2) * FFT_SAMPLES).astype(np.float32)


def build(request: Request) -> Backbone:
    weights = request.weights.find("beats") or from_hub("beats", REPOSITORY, FILENAME, SHA256, f" or {OFFICIAL_PAGE}")

    def build_transformer() -> "torch.nn.Module":
        from featstore.networks.beats_checkpoint import load_beats

        return load_beats(weights.fetch())

    transformer = Network({"model": "BEATs", "weights_sha256": weights.sha256}, build_transformer, "dynamic")
    image_encoder = image_network(request)
    image_entry = request.name.replace("beats", "beats-resnet", 1)

    def encode(windows: Windows, run: RunNetwork) -> Outputs:
        tokens = run(transformer, windows.shared_frames(_filter_bank_of, RATE_HZ, HOP_SAMPLES))
        token_map = tokens.reshape(len(windows), -1, FREQUENCY_BLOCKS, tokens.shape[2]).swapaxes(1, 3)
        return {
            request.name: {"features": token_map.mean(axis=3), "map": token_map},
            image_entry: averaged(run(image_encoder, as_image(tokens))),
        }

    front_end = {"image": "BEATs filter bank", "rate_hz": RATE_HZ}
    recipes = {
        request.name: {"front_end": front_end, "encoder": transformer.recipe, "pooling": "mean over time"},
        image_entry: {
            "front_end": front_end | {"tokens": transformer.recipe, "size": [SIDE, SIDE]},
            "encoder": image_encoder.recipe,
            "pooling": "mean",
        },
    }
    return Backbone(request.name, (View(RATE_HZ, request.window_s),), recipes, encode)
