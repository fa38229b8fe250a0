"""Generated signals: the probe that identifies an encoder, and the set that int8 ranges are calibrated on.

Stores and heads keep the probe's features, so the probe must never change.
"""

import numpy as np

from featstore.audio.cut import Span, to_samples

RATE_HZ = 48_000
PROBE_SEGMENTS = 2
CALIBRATION_SEGMENTS = 20


def probe(window_s: float) -> Span:
    return _scenes(window_s, PROBE_SEGMENTS, seed=1)


def calibration(window_s: float) -> Span:
    return _scenes(window_s, CALIBRATION_SEGMENTS, seed=2)


def _scenes(window_s: float, count: int, seed: int) -> Span:
    random = np.random.RandomState(seed)  # unlike Generator, its stream is fixed across NumPy versions
    samples = np.concatenate([_scene(to_samples(window_s, RATE_HZ), random) for _ in range(count)])
    start_s = np.arange(count) * window_s
    return Span(samples.astype(np.float32), RATE_HZ, 0.0, start_s, start_s + window_s)


def _scene(length: int, random: np.random.RandomState) -> np.ndarray:
    """A few series of swept, harmonic notes over coloured noise."""
    time_s = np.arange(length) / RATE_HZ
    tilt = (1 + np.fft.rfftfreq(length, 1 / RATE_HZ) / 300) ** -random.uniform(0, 1.2)
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal(length)) * tilt, length)
    scene = noise / noise.std() * 10 ** random.uniform(-3.2, -1.5)
    for _ in range(random.randint(1, 4)):
        period_s, duty = 10 ** random.uniform(-1.3, 0), random.uniform(0.15, 0.8)
        progress = np.minimum((time_s / period_s + random.uniform()) % 1 / duty, 1)
        octaves = random.uniform(-0.8, 0.8) * progress + random.uniform(0, 0.1) * np.sin(progress * 30)
        pitch_hz = 10 ** random.uniform(2.7, 3.85) * 2**octaves
        phase = 2 * np.pi * np.cumsum(pitch_hz) / RATE_HZ
        roll_off = random.uniform(0.03, 0.7)
        note = sum(roll_off**k * np.sin((k + 1) * phase) * ((k + 1) * pitch_hz < RATE_HZ / 2) for k in range(4))
        phrase = np.abs(time_s / time_s[-1] - random.uniform(0.2, 0.8)) < random.uniform(0.15, 0.7)
        scene += 10 ** random.uniform(-2.3, -0.7) * note * np.sin(np.pi * progress) ** 2 * phrase
    return scene
