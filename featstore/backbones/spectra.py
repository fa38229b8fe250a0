"""Spectrograms, and the 32 kHz one that most backbones share."""

from dataclasses import dataclass

import numpy as np

from featstore.arrays import Array, banded_product, constant, frames, namespace
from featstore.audio.windows import Windows

SILENT_POWER = 1e-10
SILENT_DB = -100.0
RANGE_DB = 80.0


def hz_to_mel(hz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(np.asarray(hz) / 700)


def kaldi_triangles(rate_hz: int, fft_samples: int, bands: int, low_hz: float, high_hz: float) -> np.ndarray:
    """(bin, band) triangles that are linear in mel and peak at 1, which BEATs and LEAF use."""
    edges = np.linspace(hz_to_mel(low_hz), hz_to_mel(high_hz), bands + 2)
    bins = hz_to_mel(np.fft.rfftfreq(fft_samples, 1 / rate_hz))[:, None]
    return np.maximum(0, 1 - np.abs(bins - edges[1:-1]) / (edges[1] - edges[0]))


def power_spectrum(framed: Array, fft_samples: int) -> Array:
    """|FFT|^2 / fft_samples along the last axis."""
    xp = namespace(framed)
    # Without a norm, NumPy transforms float32 in double precision, at half the speed.
    return xp.square(xp.abs(xp.fft.rfft(framed, fft_samples, norm="ortho")))


def decibels(power: Array) -> Array:
    xp = namespace(power)
    return 10 * xp.log10(xp.clip(power, SILENT_POWER, None))


def within_db(levels_db: Array) -> Array:
    """Raise each segment's quietest cells to `RANGE_DB` under its loudest."""
    xp = namespace(levels_db)
    return xp.maximum(levels_db, xp.amax(levels_db, axis=(1, 2), keepdims=True) - RANGE_DB)


@dataclass(frozen=True)
class Spectrogram:
    """Hann frames that lie wholly inside the window, so that its ends add no clicks."""

    rate_hz: int
    fft_samples: int
    hop_samples: int
    bands: int
    low_hz: float
    high_hz: float

    def power(self, windows: Windows) -> Array:
        """(segment, frame, bin)"""
        return windows.shared_frames(self._power, self.rate_hz, self.hop_samples)

    def mel_db(self, windows: Windows) -> Array:
        """(segment, frame, band)"""
        return windows.shared_frames(self._mel_db, self.rate_hz, self.hop_samples)

    def _power(self, windows: Windows) -> Array:
        wave = windows.at(self.rate_hz)
        framed = frames(wave, self.fft_samples, self.hop_samples) * constant(wave, self._hann)
        return power_spectrum(framed, self.fft_samples)

    def _mel_db(self, windows: Windows) -> Array:
        return decibels(banded_product(self.power(windows), self._triangles))

    def _hann(self) -> np.ndarray:
        return (np.hanning(self.fft_samples + 1)[:-1] * np.sqrt(self.fft_samples)).astype(np.float32)

    def _triangles(self) -> np.ndarray:
        """(bin, band), of equal area on Slaney's scale (linear to 1 kHz, logarithmic above), as in librosa."""
        step = np.log(6.4) / 27
        ends = [hz * 3 / 200 if hz < 1000 else 15 + np.log(hz / 1000) / step for hz in (self.low_hz, self.high_hz)]
        mels = np.linspace(ends[0], ends[1], self.bands + 2)
        edges_hz = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
        bins_hz = np.fft.rfftfreq(self.fft_samples, 1 / self.rate_hz)
        corners = np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
        return np.stack([np.interp(bins_hz, c, [0, 2 / (c[2] - c[0]), 0]) for c in corners], axis=1, dtype=np.float32)


BIRD_BAND = Spectrogram(rate_hz=32_000, fft_samples=1024, hop_samples=320, bands=128, low_hz=150, high_hz=14_000)
