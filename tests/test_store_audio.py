"""Awkward files and settings, from the audio to the store."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from synthetic_songs import sing
from test_audio import decoded
from test_extract import TAKE, by_path

import featstore
from featstore import AudioError, Grid, Store
from featstore.audio.find import find_audio
from featstore.extraction.pipeline import Reading
from featstore.runtime.cpu import CpuEngine
from featstore.runtime.engine import open_engine

SONG = sing("synthetic-riser", 10, 0, 48_000)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("declared_bytes", [0, 4800, 10**9, 2**32 - 1])
def test_a_wav_with_an_unfinished_header_gives_all_its_samples(monkeypatch, subtype, declared_bytes):
    said = []
    monkeypatch.setattr("featstore.audio.decode.log.warning", lambda *text: said.append(text))
    soundfile.write(path := Path("x.wav"), np.c_[SONG, -SONG / 2], 48_000, subtype)
    expected, content = decoded(path)[0], bytearray(path.read_bytes())
    at = content.index(b"data") + 4
    content[4:8], content[at : at + 4] = bytes(4), declared_bytes.to_bytes(4, "little")
    path.write_bytes(content + b"\1")  # and half a sample
    np.testing.assert_array_equal(decoded(path)[0], expected)
    assert [text[-1] for text in said] == [10.0]
    np.testing.assert_array_equal(featstore.read_clip(path, 8, 9)[0], expected[384_000:432_000])


def test_chunks_after_the_samples_are_not_taken_for_sound():
    soundfile.write(path := Path("x.wav"), SONG, 48_000)
    path.write_bytes(path.read_bytes() + b"guan" + (2000).to_bytes(4, "little") + b"x" * 2000)
    assert len(decoded(path)[0]) == len(SONG)


@pytest.mark.parametrize("suffix", ["flac", "ogg", "mp3"])
@pytest.mark.parametrize("damage", ["hole", "cut"])
def test_damage_part_way_never_gives_a_silently_shorter_file(monkeypatch, suffix, damage):
    said = []
    monkeypatch.setattr("featstore.audio.decode.log.warning", lambda *text: said.append(text))
    noise = np.random.default_rng(0).normal(0, 0.1, 480_000)
    soundfile.write(path := Path(f"x.{suffix}"), noise, 48_000)
    content = path.read_bytes()
    half, lost = len(content) // 2, len(content) // 8
    path.write_bytes(content[:half] + (bytes(lost) + content[half + lost :]) * (damage == "hole"))
    try:
        decoded(path)
    except AudioError as error:
        assert "damaged" in str(error)
    else:
        assert said


def test_an_mp3_longer_than_its_header_says_is_read_to_its_end():
    soundfile.write(path := Path("x.mp3"), SONG, 48_000)
    path.write_bytes(path.read_bytes() * 2)
    assert len(decoded(path)[0]) / 48_000 == pytest.approx(20, abs=0.15)


def test_absurd_files_are_refused_with_the_limit():
    soundfile.write("slow.wav", SONG[:100], 1)
    os.mkfifo("pipe.wav")
    soundfile.write("fast.wav", SONG[:100], 384_000)
    assert "the limits are 100 and 1,000,000 Hz" in str(Reading(Path("slow.wav"), Grid()).peek())
    assert "a pipe" in str(Reading(Path("pipe.wav"), Grid()).peek())
    assert "plays at 3,840,000 Hz" in str(Reading(Path("fast.wav"), Grid(speed=10)).peek())


def test_an_unreadable_folder_costs_only_itself(monkeypatch):
    def scandir(folder, scandir=os.scandir):
        if folder.name == "locked":  # by hand, as permissions do not bind root
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    for folder in ("locked", "open"):
        os.mkdir(folder)
        Path(folder, "x.wav").touch()
    os.symlink("loop", "loop")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert find_audio(["."]) == [Path("open/x.wav").absolute()]


def test_memory_does_not_grow_with_the_file_and_a_late_event_keeps_its_time():
    def read(minutes):
        with soundfile.SoundFile("x.wav", "w", 192_000, 1, "PCM_U8") as file:
            for second in range(60 * minutes):
                file.write(np.full(192_000, 16_384 * (second == 60 * minutes - 10), np.int16))
        tracemalloc.start()
        for span in Reading(Path("x.wav"), Grid(3.0, 0.3)).spans():
            if span.samples.max():
                event_s = span.offset_s + span.samples.argmax() / span.rate_hz
                break
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert event_s == pytest.approx(60 * minutes - 10, abs=1e-9)
        return peak_bytes

    assert read(5) < 1.25 * read(1)


def test_any_rate_silence_and_names_reach_the_store():
    names = {"鳥/x.WAV": 8000, "größe/x.WAV": 384_000}
    for name, rate_hz in names.items():
        os.mkdir(Path(name).parent)
        soundfile.write(name, np.zeros(rate_hz), rate_hz, format="WAV")
        Path(name).with_name("._x.WAV").write_bytes(b"\0\5\26\7")
    assert featstore.extract(device="cpu").skipped == {}
    assert {r.path: r.sample_rate_hz for r in Store().recordings} == names
    assert np.isfinite(Store().features("denoised")).all()


def test_a_chosen_channel_is_recorded_and_used_again(project, run):
    song, rate_hz = soundfile.read(TAKE)
    soundfile.write("stereo.wav", np.c_[song[::-1], song], rate_hz)
    result = run(f"featstore extract stereo.wav {TAKE} --store two.zarr --channel 2 --device cpu")
    assert "it has no channel 2, only 1" in result.stderr
    assert "channel 2" in run("featstore info --store two.zarr").stdout
    soundfile.write("later.wav", np.c_[song * 0, song], rate_hz)
    run("featstore extract later.wav --store two.zarr --device cpu")
    np.testing.assert_equal(list(by_path(Store("two.zarr")).values()), [by_path(Store())[TAKE]] * 2)


def test_a_speed_factor_lets_bats_through_in_the_files_own_time(project, run):
    for path in Path("audio").rglob("take[012].wav"):  # the same songs, ten times higher and shorter
        (bat := "bats" / path.relative_to("audio")).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(bat, soundfile.read(path, dtype="int16")[0], 320_000)
    run("featstore extract bats --store bats.zarr --speed 0.1 --device cpu")
    bats = Store("bats.zarr")
    np.testing.assert_array_equal(by_path(bats)[TAKE.replace("audio", "bats")], by_path(Store())[TAKE])
    assert (bats.segments.start_s[:3].tolist(), bats.segments.end_s[:3].tolist()) == ([0, 0.3, 0.4], [0.3, 0.6, 0.7])
    assert (bats.grid.speed, bats.recordings[0].duration_s, bats.recordings[0].sample_rate_hz) == (0.1, 0.7, 320_000)

    run("heads train --store bats.zarr --no-report")
    assert run("heads predict bats --device cpu").stdout == run("heads predict --store bats.zarr").stdout
    assert "--speed 0.1" in run("heads predict --store features.zarr", fails=True).stderr


def test_features_that_are_not_finite_are_never_stored(project, monkeypatch):
    def overflowing(engine, work, span, encode=CpuEngine._encode):
        encoded = encode(engine, work, span)
        if span.rate_hz == 11_111:
            encoded["denoised/features"][-1, 5] = np.inf
        return encoded

    monkeypatch.setattr(CpuEngine, "_encode", overflowing)
    soundfile.write("audio/odd.wav", SONG[:50_000], 11_111)
    (reason,) = featstore.extract(backbones="denoised").skipped.values()
    assert "not finite" in reason and Store().segment_count == 54


def test_workers_default_to_the_cores_that_this_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 4, 9}, raising=False)
    (engine := open_engine("cpu", None)).close()
    assert engine.workers == 3
