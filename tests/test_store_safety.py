"""Stopping inside a file, a full disk, reading during a write, and damage."""

import errno
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import soundfile
from synthetic_songs import sing
from test_extract import TAKE, by_path, write_song

import featstore
from featstore import Store, UsageError
from featstore.extraction import pipeline, recorder
from featstore.store import column, format, shards, write

SETTINGS = {"window_s": 0.25, "precision": "int8", "device": "cpu"}


def before_write(patch, number, action):
    """Do something just before the given span is written."""
    write_rows, calls = write.Writer.write_rows, []

    def watched(writer, first_row, arrays):
        if any(path.endswith("/features") for path in arrays):
            calls.append(first_row)
            if len(calls) == number:
                action()
        write_rows(writer, first_row, arrays)

    patch.setattr(write.Writer, "write_rows", watched)
    return calls


def extract_until_ctrl_c(monkeypatch, span, **settings):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_write(patch, span, lambda: signal.raise_signal(signal.SIGINT))
        featstore.extract("audio", **SETTINGS | settings)
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def long_file(tmp_path, monkeypatch, request):
    """A short file and one of three spans, in the current folder."""
    monkeypatch.chdir(tmp_path)
    write_song("audio/a.wav", 0.5)
    path = Path(f"audio/long.{getattr(request, 'param', 'wav')}")
    soundfile.write(path, sing("synthetic-riser", 18.1, 1, 44_100), 44_100)
    return path


@pytest.mark.parametrize("long_file", ["flac", "mp3"], indirect=True)
def test_ctrl_c_keeps_what_is_whole_and_a_rerun_resumes_inside_the_file(long_file, monkeypatch):
    extract_until_ctrl_c(monkeypatch, span=4)
    assert list(by_path(Store())) == ["audio/a.wav"]
    assert Store().attributes["unfinished"]["segments"] == 72
    written = before_write(monkeypatch, 0, None)
    assert featstore.extract().segments == 73
    assert written == [2 + 72]
    featstore.extract("audio", "calm.zarr", **SETTINGS)
    np.testing.assert_equal(by_path(Store()), by_path(Store("calm.zarr")))
    np.testing.assert_equal(vars(Store().segments), vars(Store("calm.zarr").segments))
    assert "unfinished" not in Store().attributes


@pytest.mark.parametrize("change", ["content", "another file"])
def test_rows_of_an_unfinished_file_are_not_trusted_after_a_change(long_file, monkeypatch, change):
    extract_until_ctrl_c(monkeypatch, span=3)
    if change == "content":
        write_song(long_file, 12.0)
    else:
        write_song("audio/b.wav", 1.0)
        featstore.extract("audio/b.wav")
    featstore.extract()
    featstore.extract("audio", "calm.zarr", **SETTINGS)
    np.testing.assert_equal(by_path(Store()), by_path(Store("calm.zarr")))


def test_a_backbone_added_later_resumes_too(long_file, monkeypatch):
    featstore.extract("audio", **SETTINGS)
    before = by_path(Store())
    shutil.rmtree("features.zarr/denoised/features/c")
    featstore.verify()
    extract_until_ctrl_c(monkeypatch, span=3)
    assert Store().valid("denoised").sum() == 2
    written = before_write(monkeypatch, 0, None)
    featstore.extract()
    assert written == [2 + 36, 2 + 72]
    np.testing.assert_equal(by_path(Store()), before)


def test_files_that_wait_their_turn_hold_a_bounded_amount_of_work(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(pipeline, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    backlog = pipeline.Backlog()
    backlog.add(100)
    backlog.add(-79)
    now[0] = 100.0  # one span a second, and 21 are held
    assert backlog.is_full()
    backlog.add(-1)
    assert not backlog.is_full()


def test_a_full_disk_is_named_and_costs_nothing_committed(project, monkeypatch, run):
    def full(_path):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_song("audio/new.wav")
    before = by_path(Store())
    with monkeypatch.context() as patch:
        patch.setattr(column, "flush_to_disk", full)
        assert "is full. What was committed is safe" in run("featstore extract", fails=True).stderr
    np.testing.assert_equal(by_path(Store()), before)
    (stray := Path("features.zarr/denoised/features/c/0/0/0.abc.partial")).write_bytes(b"half")
    assert "1 files encoded" in run("featstore extract").stdout
    assert not stray.exists()


def test_a_reader_keeps_its_commit_while_a_writer_replaces_the_shard_under_it(project, monkeypatch):
    store, checked, reads = Store(), shards._checked, []
    expected = store.features("denoised", slice(0, 2))
    write_song("audio/new.wav", 40.0)
    shutil.copytree("features.zarr", "later.zarr")
    featstore.extract(store="later.zarr", backbones="denoised")

    def read_then_replace(*arguments):
        content = checked(*arguments)
        if not reads:  # that was the index
            os.replace("later.zarr/denoised/features/c/0/0/0", "features.zarr/denoised/features/c/0/0/0")
        reads.append(content)
        return content

    monkeypatch.setattr(shards, "_checked", read_then_replace)
    np.testing.assert_array_equal(store.features("denoised", slice(0, 2)), expected)
    assert len(reads) == 2
    assert store.segment_count == len(store.valid("denoised")) == 54


def test_a_commit_rewrites_only_the_last_shard(long_file, monkeypatch):
    monkeypatch.setattr(format, "CHUNK_BYTES", 1 << 15)
    monkeypatch.setattr(format, "SHARD_BYTES", 1 << 16)
    monkeypatch.setattr(recorder, "COMMIT_EVERY_S", 0)
    featstore.extract("audio", **SETTINGS)
    shards = [Path(f"features.zarr/denoised/features/c/{index}/0/0") for index in range(5)]
    before = [shard.stat().st_mtime_ns for shard in shards]
    write_song("audio/new.wav", 0.25)
    featstore.extract()
    assert [shard.stat().st_mtime_ns == was for shard, was in zip(shards, before, strict=True)] == [True] * 4 + [False]


def flip(path):
    path.write_bytes(bytes([(content := path.read_bytes())[0] ^ 1]) + content[1:])


def truncate(path):
    os.truncate(path, 5)


@pytest.mark.parametrize("damage", [Path.unlink, flip, truncate])
def test_verify_finds_damage_in_every_file_and_extract_repairs_it(project, run, damage):
    def everything():
        store = Store()
        small = [(store.valid(e), store.signature(e).probe, store.background(e)) for e in store.entries]
        return by_path(store), by_path(store, "spectral"), store.recordings, vars(store.segments), small

    before = everything()
    assert "0 restored, 0 damaged" in run("featstore verify").stdout
    files = [path for path in Path("features.zarr").rglob("*") if path.is_file() and "spare" not in path.parts]
    files.remove(Path("features.zarr/spectral/features/c/0/0"))
    for path in files:
        damage(path)
    assert "featstore verify" in run("featstore info", fails=True).stderr
    result = run("featstore verify", fails=True)
    assert f"{len(files) - 1} restored, 1 damaged" in result.stdout and TAKE in result.stderr
    assert (Store().valid("denoised").sum(), Store().valid("spectral").sum()) == (0, 54)
    run("featstore extract")
    np.testing.assert_equal(everything(), before)
    assert "0 restored, 0 damaged" in run("featstore verify").stdout


def test_the_whole_chunks_of_a_damaged_shard_are_kept(long_file):
    featstore.extract([long_file, "audio/a.wav"], **SETTINGS)
    before = by_path(Store())
    flip(Path("features.zarr/denoised/features/c/0/0/0"))  # in the first chunk, of 64 rows
    assert featstore.verify().to_encode == ["audio/long.wav"]
    np.testing.assert_array_equal(Store().features("denoised", slice(73, 75)), before["audio/a.wav"])


@pytest.mark.parametrize("lost", ["recordings/current/c", "recordings/path/c"])
def test_a_lost_table_is_not_taken_for_an_empty_one(project, lost):
    shutil.rmtree(Path("features.zarr", lost))
    with pytest.raises(UsageError, match="featstore verify"):
        featstore.extract()
    shutil.rmtree(Path("features.zarr", lost).with_name("spare"))
    with pytest.raises(UsageError, match="backup"):
        featstore.verify()
