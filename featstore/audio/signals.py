"""Generated signals: the probe that identifies an encoder, the set that int8 ranges are calibrated on, and sounds
that are no bird.

Stores and heads keep the probe's features, so the probe must never change.
"""

from functools import lru_cache

import numpy as np

from featstore.audio.cut import Span, to_samples

RATE_HZ = 48_000
PROBE_SEGMENTS = 2
CALIBRATION_SEGMENTS = 20
BACKGROUND_SEGMENTS = 56
BACKGROUND_VERSION = 1  # raise it when those sounds change: their features are cached


@lru_cache(1)
def probe(window_s: float) -> Span:
    return _scenes(window_s, PROBE_SEGMENTS, seed=1)


def calibration(window_s: float) -> Span:
    return _scenes(window_s, CALIBRATION_SEGMENTS, seed=2)


def background(window_s: float) -> list[Span]:
    """Silence, then hiss, wind, rain, hums and bands of noise. In several spans, so that workers share them."""
    random, length = np.random.RandomState(3), to_samples(window_s, RATE_HZ)
    hiss = [_noise(length, random, (0, 1.5)) for _ in range(5)]  # reused, since noise is slow to make
    kinds = (_hiss, _wind, _rain, _hum, _buzz, _band, _buzz)
    sounds = [np.zeros(length)]
    for index in range(BACKGROUND_SEGMENTS - 1):
        sound = kinds[index % len(kinds)](np.roll(hiss[index % len(hiss)], random.randint(length)), random)
        sounds.append(sound * (10 ** random.uniform(-3.5, -0.2) / np.abs(sound).max()))
    return [_joined(sounds[first : first + 4], window_s) for first in range(0, len(sounds), 4)]


def _hiss(noise: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    return np.diff(noise, prepend=noise[0]) if random.uniform() < 0.3 else noise


def _wind(noise: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    knots = 2 + int(len(noise) / RATE_HZ * random.uniform(0.5, 8))
    gusts = np.interp(np.linspace(0, 1, len(noise)), np.linspace(0, 1, knots), random.standard_normal(knots))
    return _noise(len(noise), random, (0.5, 2.5)) * np.exp(random.uniform(0.6, 1.6) * gusts) + 0.01 * noise


def _rain(noise: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    sound = 0.1 * noise
    for _ in range(1 + int(len(noise) / RATE_HZ * 10 ** random.uniform(-0.3, 1.8))):
        drop = sound[random.randint(len(sound)) :][: int(RATE_HZ * 10 ** random.uniform(-2.7, -1.3))]
        smoothed = np.convolve(random.standard_normal(len(drop) + 40), np.ones(random.randint(1, 40)))[: len(drop)]
        drop += smoothed * np.exp(np.linspace(0, -6, len(drop))) * random.lognormal(0, 0.8)
    return sound


def _hum(noise: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    period = RATE_HZ // random.choice([50, 60, 100, 120, random.randint(30, 200)])
    harmonics = np.exp(2j * np.pi * random.uniform(size=period // 2)) * np.arange(
        1, period // 2 + 1
    ) ** -random.uniform(1, 2.5)
    cycle = np.fft.irfft(np.r_[0, harmonics], period)
    return np.resize(cycle / cycle.std(), len(noise)) + noise * 10 ** random.uniform(-2.5, -0.5)


def _buzz(noise: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """A hum with next to no noise under it, so that the beating of its harmonics is all that moves."""
    period = RATE_HZ // random.choice([50, 60, random.randint(30, 250), random.randint(30, 250)])
    order = np.arange(1, int(10 ** random.uniform(0, 1.8)) + 1)
    cycle = np.fft.irfft(np.r_[0, 1j * order ** -random.uniform(0.5, 1.5)], period)
    return np.resize(cycle / cycle.std(), len(noise)) + noise * 10 ** random.uniform(-5, -1.5)


def _band(noise: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    octaves = np.log2((np.fft.rfftfreq(len(noise), 1 / RATE_HZ) + 1) / 10 ** random.uniform(2.7, 4))
    sound = np.fft.irfft(np.fft.rfft(noise) / (1 + (octaves / random.uniform(0.2, 0.8)) ** 4), len(noise))
    return sound / sound.std() + noise * 10 ** random.uniform(-4, -1.5)


def _noise(length: int, random: np.random.RandomState, slopes: tuple[float, float]) -> np.ndarray:
    """Unit variance, falling above 300 Hz by a power of the frequency that is drawn from `slopes`."""
    tilt = (1 + np.fft.rfftfreq(length, 1 / RATE_HZ) / 300) ** -random.uniform(*slopes)
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal(length)) * tilt, length)
    return noise / noise.std()


def _scenes(window_s: float, count: int, seed: int) -> Span:
    random = np.random.RandomState(seed)  # unlike Generator, its stream is fixed across NumPy versions
    return _joined([_scene(to_samples(window_s, RATE_HZ), random) for _ in range(count)], window_s)


def _joined(sounds: list[np.ndarray], window_s: float) -> Span:
    start_s = np.arange(len(sounds)) * window_s
    return Span(np.concatenate(sounds, dtype=np.float32), RATE_HZ, 0.0, start_s, start_s + window_s)


def _scene(length: int, random: np.random.RandomState) -> np.ndarray:
    """A few series of swept, harmonic notes over coloured noise."""
    time_s = np.arange(length) / RATE_HZ
    scene = _noise(length, random, (0, 1.2)) * 10 ** random.uniform(-3.2, -1.5)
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
