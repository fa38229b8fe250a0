"""`leaf`: Gabor filters, Gaussian pooling and per-channel energy normalisation, through an image encoder."""

import math
from pathlib import Path

import numpy as np

from featstore.arrays import Array, constant, frames, namespace, pad
from featstore.backbones.base import Backbone, Request
from featstore.backbones.image import SIDE, as_image, image_backbone
from featstore.backbones.spectra import kaldi_triangles
from featstore.errors import UsageError

RATE_HZ = 16_000
HALF_HEIGHT = math.sqrt(2 * math.log(2))
BLOCK_SAMPLES = 2048
ENERGY_FLOOR = 1e-5


def initial_parameters(
    rate_hz: int = RATE_HZ, channels: int = 40, low_hz: float = 60, high_hz: float = 7800
) -> dict[str, np.ndarray]:
    """The standard initialisation, which imitates a mel spectrogram. One value per channel."""
    response = np.sqrt(kaldi_triangles(rate_hz, 512, channels, low_hz, high_hz))
    width_bins = (response >= response.max(axis=0) / 2).sum(axis=0)
    same_for_all = {"pool_width": 0.4, "smooth": 0.04, "alpha": 0.96, "delta": 2.0, "root": 2.0}
    return {
        "mu": 2 * np.pi * response.argmax(axis=0) / 512,
        "sigma": 512 * HALF_HEIGHT / (np.pi * width_bins),
    } | {name: np.full(channels, value) for name, value in same_for_all.items()}


class Leaf:
    """The front end, exact to rounding: the filters run as products of block FFTs."""

    def __init__(self, parameters: dict[str, np.ndarray], rate_hz: int = RATE_HZ) -> None:
        self.parameters = {name: values.astype(np.float64) for name, values in parameters.items()}
        self.taps, self.hop = 25 * rate_hz // 1000 + 1, 10 * rate_hz // 1000

    def __call__(self, wave: Array) -> Array:
        """(segment, sample) -> (segment, frame, channel)"""
        return self.normalise(self.pooled(wave))

    def gabor_taps(self) -> np.ndarray:
        mu = np.clip(self.parameters["mu"], 0, np.pi)[:, None]
        sigma = np.clip(self.parameters["sigma"], 4 * HALF_HEIGHT / np.pi, self.taps * HALF_HEIGHT / np.pi)[:, None]
        time = np.arange(self.taps) - self.taps // 2
        return np.exp(-(time**2) / (2 * sigma**2) + 1j * mu * time) / (math.sqrt(2 * np.pi) * sigma)

    def pooling_taps(self) -> np.ndarray:
        width, middle = np.clip(self.parameters["pool_width"], 2 / self.taps, 0.5)[:, None], (self.taps - 1) / 2
        return np.exp(-0.5 * ((np.arange(self.taps) - middle) / (width * middle)) ** 2)

    def pooled(self, wave: Array) -> Array:
        """(segment, frame, channel) energies."""
        xp = namespace(wave)
        segments, length = wave.shape
        frame_count, hops_per_frame = -(-length // self.hop), -(-self.taps // self.hop)
        pooling_left = max((frame_count - 1) * self.hop + self.taps - length, 0) // 2
        padded_length = (frame_count + hops_per_frame - 1) * self.hop

        # Overlap-save over the signal as pooling pads it; each block gives a whole number of hops.
        step = (BLOCK_SAMPLES - self.taps + 1) // self.hop * self.hop
        block_count = -(-padded_length // step)
        before = pooling_left + (self.taps - 1) // 2
        padded = pad(wave, before, (block_count - 1) * step + BLOCK_SAMPLES - before - length)
        spectra = xp.fft.fft(frames(padded, BLOCK_SAMPLES, step), norm="ortho")

        filters, pooling = constant(wave, self._filter_spectra), constant(wave, self._pooling_by_hop)
        channels = []
        for channel in range(len(filters)):  # one at a time stays in the cache
            filtered = xp.fft.ifft(spectra * filters[channel], norm="ortho")[..., :step]
            power = xp.square(xp.abs(filtered)).reshape(segments, -1)
            power[:, :pooling_left] = 0
            power[:, pooling_left + length :] = 0
            channels.append(power.reshape(segments, -1, self.hop) @ pooling[channel])
        by_hop = xp.stack(channels, axis=2)
        energy = sum(by_hop[:, part : part + frame_count, :, part] for part in range(hops_per_frame))
        return xp.clip(energy, ENERGY_FLOOR, None)

    def normalise(self, energy: Array) -> Array:
        smooth, alpha, delta, exponent = constant(energy, self._normalisation)
        level = energy * smooth
        level[:, 0] = energy[:, 0]
        decay, shift = 1 - smooth, 1
        while shift < energy.shape[1]:  # the recursion z[t] += (1 - s) z[t - 1], in log2(frames) steps
            level[:, shift:] += decay * level[:, :-shift]
            decay, shift = decay * decay, 2 * shift
        return (energy / (1e-12 + level) ** alpha + delta) ** exponent - delta**exponent

    def _filter_spectra(self) -> np.ndarray:
        # The unscaled inverse transform of the taps makes the product a cross-correlation.
        return np.fft.ifft(self.gabor_taps(), BLOCK_SAMPLES, norm="forward").astype(np.complex64)

    def _pooling_by_hop(self) -> np.ndarray:
        """(channel, sample in a hop, hop in a frame)"""
        taps = pad(self.pooling_taps(), 0, -self.taps % self.hop)
        return taps.reshape(len(taps), -1, self.hop).mT.astype(np.float32)

    def _normalisation(self) -> np.ndarray:
        smooth, alpha, delta, root = (self.parameters[name] for name in ("smooth", "alpha", "delta", "root"))
        return np.array([np.clip(smooth, 0, 1), np.minimum(alpha, 1), delta, 1 / np.maximum(root, 1)], np.float32)


def _read_parameters(path: Path) -> dict[str, np.ndarray]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    names = list(initial_parameters())
    wanted = f"Give a safetensors file with one value per channel in each of {', '.join(names)}."
    try:
        parameters = load_file(path)
    except SafetensorError as error:
        raise UsageError(f"'{path}' cannot be read as LEAF weights ({error}). {wanted}") from error
    if set(parameters) != set(names) or any(values.shape != (parameters["mu"].size,) for values in parameters.values()):
        raise UsageError(f"'{path}' does not hold LEAF weights. {wanted}")
    return parameters


def build(request: Request) -> Backbone:
    weights = request.weights.find("leaf")
    leaf = Leaf(_read_parameters(weights.fetch()) if weights else initial_parameters())
    front_end = {
        "image": "LEAF",
        "rate_hz": RATE_HZ,
        "weights_sha256": weights.sha256 if weights else "standard initialisation",
        "size": [SIDE, SIDE],
    }
    return image_backbone(request, [RATE_HZ], front_end, lambda windows: as_image(leaf(windows.at(RATE_HZ))))
