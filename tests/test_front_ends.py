"""The pictures that image encoders are given, against librosa and torch."""

import librosa
import literal
import numpy as np
import pytest
import torch
from synthetic_songs import sing

from featstore.audio.cut import Span
from featstore.audio.windows import View, windows_of
from featstore.backbones import beats, denoised, dualstack, spectra, spectral
from featstore.backbones.spectra import BIRD_BAND

TIME_S = np.arange(96_000) / 32_000
NOISE = np.random.default_rng(0).normal(0, 0.003, 96_000)


def windows(samples, *rates_hz):
    span = Span(samples.astype(np.float32), 32_000, 0.0, np.zeros(1), np.array([len(samples) / 32_000]))
    return windows_of(span, 3.0, [View(rate_hz, 3.0) for rate_hz in rates_hz or [32_000]])


@pytest.mark.parametrize("settings", [BIRD_BAND, dualstack.HIGH, dualstack.LOW])
def test_mel_power_is_librosas(settings):
    batch = windows(sing("synthetic-riser", 3, 0), settings.rate_hz)
    expected = librosa.feature.melspectrogram(
        y=batch.at(settings.rate_hz)[0],
        sr=settings.rate_hz,
        n_fft=settings.fft_samples,
        hop_length=settings.hop_samples,
        n_mels=settings.bands,
        fmin=settings.low_hz,
        fmax=settings.high_hz,
        center=False,
    )
    np.testing.assert_allclose(10 ** (settings.mel_db(batch)[0].T / 10), expected, rtol=2e-3, atol=1e-8)


def test_spectral_channels_are_librosas_resized_by_torch():
    batch = windows(song := sing("synthetic-chipper", 3, 0))
    power = np.abs(librosa.stft(song, n_fft=1024, hop_length=320, center=False)) ** 2
    mel_db = librosa.power_to_db(librosa.feature.melspectrogram(S=power, sr=32_000, fmin=150, fmax=14_000))
    expected = [mel_db, librosa.power_to_db(power), librosa.feature.mfcc(S=mel_db, n_mfcc=40)]
    for channel, values in zip(spectral.CHANNELS["spectral"], expected, strict=True):
        np.testing.assert_allclose(channel(batch), literal.resized_image(torch.tensor(values.T)[None]), atol=1e-3)


@pytest.mark.parametrize("sweep_hz", [0, 1000, 2000])
def test_a_trill_that_fills_the_window_is_not_taken_for_noise(sweep_hz):
    frequency_hz = 4500 + sweep_hz * (TIME_S * 40 % 1 - 0.5)
    batch = windows(NOISE + 0.1 * np.sin(2 * np.pi * np.cumsum(frequency_hz) / 32_000))
    assert denoised.activity_db(batch)[0] > denoised.activity_db(windows(NOISE))[0] + 10
    image = denoised.draw(batch)[0, 0]
    assert image.max(axis=0).min() > 0.2
    assert image[:32].max() < 0.01


def test_steady_coloured_noise_is_removed():
    rumble = np.cumsum(NOISE) * 0.5 + NOISE
    assert denoised.activity_db(windows(rumble))[0] < 10
    assert denoised.draw(windows(rumble)).mean() < 0.01


@pytest.mark.parametrize("padding", [0, 64_000])
def test_a_short_clip_has_the_floor_of_its_real_samples(padding):
    """With its own padding, or with digital silence in the file."""
    levels_db = denoised.above_floor_db(windows(np.pad(NOISE[:32_000], (0, padding))))[0]
    assert (levels_db[:97] > 0).mean() == pytest.approx(0.5, abs=0.03)
    assert levels_db[:97].max() < 15
    assert not levels_db[100:].any()


def test_a_short_clip_is_drawn_like_a_long_one_of_the_same_call():
    note = (0.1 * np.sin(2 * np.pi * 3000 * TIME_S) * np.sin(np.pi * TIME_S) ** 20 + NOISE)[:32_000]
    short, long = (denoised.draw(windows(np.tile(note, repeats)))[0, 0] for repeats in (1, 3))
    assert short.mean() == pytest.approx(long.mean(), rel=0.1)


@pytest.mark.parametrize("samples", [np.zeros(96_000), np.zeros(5), NOISE[:320]])
def test_silence_and_tiny_clips_are_finite(samples):
    batch = windows(samples)
    for draw in (denoised.draw, denoised.activity_db, *spectral.CHANNELS["spectral"]):
        assert np.isfinite(draw(batch)).all()
    if not samples.any():
        assert not denoised.draw(batch).any()
        assert denoised.activity_db(batch)[0] == 0


@pytest.mark.parametrize(
    ("start_s", "frames"),
    [
        ([0, 1, 2, 2.5], [297, 100, 100, 50]),
        ([0, 0.01, 2.97, 5.94], [297, 1, 296, 297]),
        ([0, 0.125, 1.125, 1.3333], [297, 297, 100, 297]),  # off the frames' own grid, as a file's last segment is
    ],
)
def test_overlapping_windows_transform_only_their_new_frames(start_s, frames, monkeypatch):
    span = Span(sing("synthetic-chipper", 9, 0), 32_000, 0.0, np.array(start_s), np.add(start_s, 3))
    batch = windows_of(span, 3.0, [View(rate_hz, 3.0) for rate_hz in (32_000, 16_000, 44_100)])

    def front_ends(some):
        bank = some.shared_frames(beats._filter_bank_of, beats.RATE_HZ, beats.HOP_SAMPLES)
        images = [draw(some) for draw in (denoised.draw, *spectral.CHANNELS["spectral"])]
        return [*images, bank, dualstack.LOW.mel_db(some), dualstack.HIGH.mel_db(some)]

    expected, transform, counts = front_ends(batch), spectra.power_spectrum, []
    for row, single in enumerate(batch.one_by_one()):
        for found, whole in zip(front_ends(single), expected, strict=True):
            np.testing.assert_allclose(found[0], whole[row], atol=1e-4)

    monkeypatch.setattr(spectra, "power_spectrum", lambda x, size: counts.append(x.shape[1]) or transform(x, size))
    for single in batch.one_by_one():
        denoised.draw(single), spectral.stft(single)
    assert counts == frames
