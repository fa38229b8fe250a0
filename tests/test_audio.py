"""Finding, decoding and cutting."""

import csv
import os
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_songs import sing

from featstore import AudioError, Grid, UsageError, read_clip
from featstore.audio import decode
from featstore.audio.cut import cut, to_samples
from featstore.audio.decode import Audio, open_audio
from featstore.audio.find import find_audio
from featstore.audio.origin import start_and_recorder
from featstore.audio.windows import View, windows_of


def decoded(path):
    with open_audio(path) as audio:
        return np.concatenate([np.empty(0, np.float32), *audio.blocks]), audio


def spans_of(samples, rate_hz, grid, block=7001, context_s=0.0):
    blocks = (samples[first : first + block] for first in range(0, len(samples), block))
    return list(cut(Audio(rate_hz, 1, blocks), grid, context_s))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    hops=st.integers(0, 80),
    extra=st.integers(-5, 5),
    hop_s=st.sampled_from([0.1, 0.35, 1.0]),
    block=st.integers(500, 90_000),
)
def test_segments_cover_the_file_with_its_own_samples(hops, extra, hop_s, block):
    length = max(1, to_samples(hops * hop_s, 8000) + extra)
    samples, grid = np.arange(1, length + 1, dtype=np.float32), Grid(1.0, hop_s)
    spans = spans_of(samples, 8000, grid, block)

    starts = list(range(0, length - 8000 + 1, to_samples(hop_s, 8000)))
    if not starts or starts[-1] + 8000 < length:
        starts.append(max(0, length - 8000))
    np.testing.assert_allclose(np.concatenate([span.start_s for span in spans]), np.divide(starts, 8000), atol=1e-6)
    assert spans[-1].end_s[-1] == pytest.approx(length / 8000, abs=1e-6)
    windows = np.concatenate([windows_of(span, 1.0, [View(8000, 1.0)]).at(8000) for span in spans])
    np.testing.assert_array_equal(windows, [np.pad(samples, (0, 8000))[start : start + 8000] for start in starts])


@pytest.mark.parametrize("rate_hz", [8000, 11_025, 44_100, 44_101, 192_000])
def test_spans_resample_like_the_whole_file_and_centre_longer_inputs(rate_hz):
    samples, view = np.random.default_rng(0).normal(0, 0.1, 13 * rate_hz + 17).astype(np.float32), View(32_000, 2.0)
    whole = np.pad(soxr.resample(samples, rate_hz, 32_000), (16_000, 32_000))
    spans = spans_of(samples, rate_hz, Grid(1.0, 0.13), context_s=0.5)
    assert len(spans) > 2
    for span in spans:
        expected = [whole[to_samples(start_s, 32_000) :][:64_000] for start_s in span.start_s]
        np.testing.assert_allclose(windows_of(span, 1.0, [view]).waves[view], expected, atol=2e-6)


def test_times_late_in_a_long_file_have_no_drift():
    spans = spans_of(np.zeros(3600 * 1000, np.float32), 1000, Grid(3.0, 0.1), 100_000)
    assert spans[-1].start_s[-3:].tolist() == [3596.8, 3596.9, 3597.0]


@pytest.mark.parametrize(("window_s", "hop_s"), [(0, 0), (1e9, 1), (3, 4), (3, -1), (float("nan"), 1)])
def test_absurd_grids_are_refused(window_s, hop_s):
    with pytest.raises(UsageError, match="out of range"):
        Grid(window_s, hop_s)


@pytest.mark.parametrize(
    ("container", "subtype"),
    [("WAV", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT")]
    + [("RF64", None), ("FLAC", None), ("AIFF", None), ("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS")],
)
def test_streaming_equals_a_whole_read_whatever_the_name(tmp_path, monkeypatch, container, subtype):
    monkeypatch.setattr(decode, "BLOCK_SAMPLES", 10_001)
    stereo = np.stack([sing("synthetic-riser", 2, 0, 48_000), sing("synthetic-hooter", 2, 0, 48_000)], axis=1)
    soundfile.write(path := tmp_path / "鳥 sång.WAV", stereo, 48_000, subtype, format=container)
    samples, audio = decoded(path)
    assert (audio.sample_rate_hz, audio.channels) == (48_000, 2)
    np.testing.assert_allclose(samples, soundfile.read(path, dtype="float32")[0].mean(axis=1), atol=1e-6)
    clip, _ = read_clip(path, 1.25, 1.5)
    np.testing.assert_allclose(clip, samples[60_000:72_000], atol=0.02)


def test_m4a_goes_through_ffmpeg(tmp_path):
    song = sing("synthetic-whistler", 2, 0, 44_100)
    with av.open(tmp_path / "song.m4a", "w") as container:
        stream = container.add_stream("aac", 44_100, layout="mono")
        frame = av.AudioFrame.from_ndarray(song[None], "fltp", "mono")
        frame.sample_rate, frame.pts = 44_100, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    samples, audio = decoded(tmp_path / "song.m4a")
    assert audio.sample_rate_hz == 44_100
    assert np.corrcoef(samples[: len(song)], song)[0, 1] > 0.95


def test_a_playlist_under_an_audio_name_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("other.wav", sing("synthetic-riser", 1, 0), 32_000)
    Path("list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(AudioError):
        decoded(tmp_path / "list.wav")


def test_real_files_decode_to_their_known_lengths(shared):
    folder = shared / "data" / "formats"
    with (folder / "expected.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["kind"] == "audio"]
    assert len(rows) > 10
    for row in rows:
        samples, audio = decoded(folder / next(iter(row.values())))
        assert [audio.sample_rate_hz, audio.channels, len(samples)] == [
            int(row[name]) for name in ("sample_rate", "channels", "frames")
        ]


def test_finding_skips_what_is_not_audio_and_survives_a_link_loop(tmp_path):
    for name in ["a/x.WAV", "a/._x.WAV", "b/x.wav", "b/notes.txt", ".hidden/y.wav", "s/zarr.json", "s/z.wav"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    os.symlink(tmp_path, tmp_path / "b" / "loop")
    assert find_audio([tmp_path, tmp_path / "a"]) == [tmp_path / "a/x.WAV", tmp_path / "b/x.wav"]


@pytest.mark.parametrize(
    ("name", "comment", "expected"),
    [
        ("20210502_040000.WAV", "", ("2021-05-02T04:00:00", "")),
        ("S4A03895_20190522_060000.wav", "", ("2019-05-22T06:00:00", "S4A03895")),
        ("SITE1__0__20150601_051500.wav", "", ("2015-06-01T05:15:00", "SITE1")),
        (
            "x.wav",
            "Recorded at 19:30:05 12/06/2021 (UTC-4) by AudioMoth 24E1 at",
            ("2021-06-12T19:30:05-04:00", "AudioMoth 24E1"),
        ),
        ("20219999_040000.wav", "", ("", "")),
        ("XC173305.mp3", "", ("", "")),
    ],
)
def test_start_time_and_recorder(name, comment, expected):
    assert start_and_recorder(Path(name), comment) == expected
