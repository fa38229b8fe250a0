"""`featstore extract` and the store that it writes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import xarray
import zarr
from synthetic_songs import sing

import featstore
from featstore import Store, UsageError
from featstore.extraction import pipeline, recorder, to_store
from featstore.store import column, format, write

TAKE = "audio/synthetic-chipper/take0.wav"


def by_path(store, entry="denoised"):
    return {r.path: store.features(entry, r.rows) for r in store.recordings if r.current}


def write_song(path, duration_s=4.0, seed=50):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sing("synthetic-riser", duration_s, seed), 32_000)


def test_plain_zarr_and_xarray_read_the_store(project):
    root = zarr.open_group("features.zarr", mode="r")
    assert (root.attrs["format_version"], root.attrs["window_s"], root.attrs["sources"]) == (1, 3.0, ["audio"])
    features = root["denoised/features"]
    assert (features.shape, features.dtype, features.metadata.zarr_format) == ((54, 512, 4), np.float16, 3)
    assert features.shards and np.isnan(features.fill_value)
    assert (features.attrs["precision"], features.attrs["recipe"]["encoder"]["model"]) == ("int8", "resnet18.tv_in1k")
    assert root["segments/start_s"][:4].tolist() == [0, 3, 4, 0]
    tree = xarray.open_datatree("features.zarr", engine="zarr")
    assert tree["denoised"].features.dims == ("segment", "channel", "frequency")
    assert tree["spectral"].valid.values.all()
    assert tree["recordings"]["path"].values[tree["segments"].recording.values[0]] == TAKE
    np.testing.assert_array_equal(tree["denoised"].features, Store().features("denoised"))


def test_info(project, run):
    facts = json.loads(run("featstore info --json").stdout)
    assert (facts["recordings"], facts["segments"], list(facts["backbones"])) == (18, 54, ["denoised", "spectral"])
    assert "spectral: 512, int8, 54 segments" in run("featstore info").stdout


def test_features_depend_on_the_sound_alone(project):
    """Not on other files, other backbones, the number of workers or the place in the file."""
    samples, rate_hz = soundfile.read(TAKE, dtype="float32")
    soundfile.write("later.wav", samples[3 * rate_hz :], rate_hz)
    featstore.extract([TAKE, "later.wav"], "alone.zarr", workers=1, device="cpu")
    alone, together = by_path(Store("alone.zarr")), by_path(Store())
    np.testing.assert_array_equal(alone[TAKE], together[TAKE])
    np.testing.assert_array_equal(alone["later.wav"], together[TAKE][1:])
    assert len({rows.tobytes() for rows in Store().features("denoised")}) == 54


def test_each_file_is_decoded_once_for_all_backbones(project, monkeypatch, run, small_beats):
    opened, open_audio = [], pipeline.open_audio
    monkeypatch.setattr(pipeline, "open_audio", lambda path, **more: opened.append(path) or open_audio(path, **more))
    os.chdir("audio")
    run(f"featstore extract --backbone beats --weights beats={small_beats} --device cpu")
    assert len(opened) == len(set(opened)) == 18
    assert Store().entries == ["denoised", "beats", "beats-resnet"]
    assert Store().features("beats").shape == (54, 192, 8)

    trained = run("heads train --fusion sampling --n-per-class 50")
    assert "Features: denoised + beats" in trained.stderr
    assert run("heads predict . --device cpu").stdout == run("heads predict").stdout


def test_maps_pool_to_the_features_and_can_be_added_later(project, run):
    before = by_path(Store())
    assert "GB of disk" in run("featstore extract --backbone denoised --maps").stderr
    store = Store()
    assert store.valid("denoised", "spectral").all()
    np.testing.assert_array_equal(store.features("denoised", array="map").max(axis=3), store.features("denoised"))
    np.testing.assert_equal(by_path(store), before)
    write_song("audio/new.wav")
    run("featstore extract")
    assert Store().features("denoised", array="map").shape == (56, 512, 4, 38)


def test_bad_files_cost_only_themselves(project, run):
    Path("audio/a-empty.wav").touch()
    Path("audio/b-text.mp3").write_text("not a sound\n" * 50)
    soundfile.write("audio/c-header-only.wav", np.zeros(0), 32_000)
    late_nan = np.r_[sing("synthetic-riser", 80, 0), np.nan]
    soundfile.write("audio/d-nan.wav", late_nan, 32_000, "FLOAT")
    write_song("audio/e-good.wav", 0.01)
    result = run("featstore extract")
    for reason in ("empty.wav: the file is empty", "text.mp3: it is not audio", "only.wav: it holds no samples", "NaN"):
        assert reason in result.stderr
    assert "1 files encoded (1 segments" in result.stdout and "18 unchanged, 4 skipped" in result.stdout
    assert Store().features("denoised").shape[0] == Store().info()["segments"] == 55


def test_with_nothing_readable_it_fails_and_leaves_no_store(tmp_path, run):
    (tmp_path / "x.wav").touch()
    result = run(f"featstore extract {tmp_path} --store {tmp_path}/s.zarr", fails=True)
    assert "x.wav (the file is empty)" in result.stderr
    assert not (tmp_path / "s.zarr").exists()


def test_a_rerun_does_only_what_is_missing(project, monkeypatch):
    before = by_path(Store())
    os.utime("audio/synthetic-chipper/take1.wav", (0, 0))
    shutil.move("audio/synthetic-triller", "audio/renamed")
    with monkeypatch.context() as patch:
        patch.setattr(to_store, "open_engine", None)  # no model may be loaded
        assert featstore.extract().unchanged == 18
    after = by_path(Store())
    np.testing.assert_array_equal(after["audio/renamed/take2.wav"], before["audio/synthetic-triller/take2.wav"])

    write_song(TAKE)
    write_song("audio/new.wav")
    assert featstore.extract(backbones="denoised").encoded == 2
    store = Store()
    np.testing.assert_array_equal(by_path(store)[TAKE], by_path(store)["audio/new.wav"])
    assert store.valid("denoised").tolist() == [False] * 3 + [True] * 55
    assert store.valid("spectral").tolist() == [False] * 3 + [True] * 51 + [False] * 4
    assert np.isnan(store.array("spectral/features")[54:]).all()
    assert (featstore.extract().encoded, Store().valid("spectral").sum()) == (2, 55)


@pytest.mark.parametrize("moved", [["features.zarr"], ["audio"], ["features.zarr", "audio"]])
def test_moving_the_store_or_the_audio_costs_nothing(project, moved):
    os.mkdir("elsewhere")
    place = {name: shutil.move(name, "elsewhere") if name in moved else name for name in ("features.zarr", "audio")}
    assert featstore.extract(place["audio"], place["features.zarr"]).unchanged == 18
    store = Store(place["features.zarr"])
    assert featstore.extract(store=store.path).unchanged == 18
    assert all(store.audio_path(recording).exists() for recording in store.recordings)


class Killed(BaseException):
    pass


def test_a_stop_at_any_write_leaves_whole_recordings_and_a_rerun_ends_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(format, "CHUNK_BYTES", 8192)
    monkeypatch.setattr(format, "SHARD_BYTES", 16_384)  # four rows: part-filled shards grow, and recordings span two
    monkeypatch.setattr(recorder, "COMMIT_EVERY_S", 0)
    for seed in range(3):
        write_song(tmp_path / "audio" / f"{seed}.wav", 8.0, seed)
    writes_left = [10**6]

    def counted(function):
        def call(*arguments):
            writes_left[0] -= 1
            if writes_left[0] < 0:
                raise Killed
            return function(*arguments)

        return call

    for module in (column, write):
        monkeypatch.setattr(module, "write_json", counted(module.write_json))
    monkeypatch.setattr(column.Column, "_write_held", counted(column.Column._write_held))

    def extract(name, writes):
        writes_left[0] = writes
        featstore.extract(tmp_path / "audio", tmp_path / name, precision="int8", device="cpu")
        return by_path(Store(tmp_path / name))

    expected = extract("whole.zarr", 10**6)
    kept = set()
    for writes in range(1, 10**6 - writes_left[0], 9):
        with pytest.raises(Killed):
            extract(name := f"{writes}.zarr", writes)
        if (tmp_path / name).exists() and (store := Store(tmp_path / name)).entries:
            kept.add(len(store.recordings))
            assert store.valid("denoised").tolist() == [True] * 3 * len(store.recordings)
            np.testing.assert_equal(by_path(store), dict(list(expected.items())[: len(store.recordings)]))
        np.testing.assert_equal(extract(name, 10**6), expected)
    assert kept >= {0, 1, 2}


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"\1" * 99 + path.read_bytes()[99:])])
def test_a_missing_or_damaged_shard_is_never_trained_on(project, run, damage):
    damage(Path("features.zarr/denoised/features/c/0/0/0"))
    assert "damaged in denoised/features" in run("heads train", fails=True).stderr


def test_a_second_writer_is_refused(project):
    with write.only_writer(project / "features.zarr"), pytest.raises(UsageError, match="another process"):
        featstore.extract()


def test_a_newer_format_is_refused(project):
    path = Path("features.zarr/zarr.json")
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(UsageError, match="format version 2"):
        Store()


def test_another_recipe_under_the_same_name_is_refused_with_the_difference(project):
    Path("other.pth").write_bytes(b"other weights")
    with pytest.raises(UsageError, match=r"encoder\.weights_sha256 was"):
        featstore.extract(weights={"resnet18": "other.pth"})


def test_the_example_reads_a_store_without_this_package(project):
    script = Path(__file__).parents[1] / "examples" / "read_store.py"
    blocked = (
        f"import runpy, sys; sys.modules['featstore'] = None; runpy.run_path({str(script)!r}, run_name='__main__')"
    )
    output = subprocess.run([sys.executable, "-c", blocked], capture_output=True, text=True, check=True).stdout
    assert "(54, 512, 4)" in output and "audio/synthetic-" in output
