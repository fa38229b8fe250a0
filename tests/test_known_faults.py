"""Ways in which a result was once silently wrong, each with its right value."""

import os
import shutil
from pathlib import Path

import pytest

import featstore
import heads
from featstore import Store, UsageError


def test_adding_maps_for_some_recordings_does_not_invalidate_the_others(project):
    with pytest.raises(UsageError, match="this run lacks audio/synthetic-triller"):
        featstore.extract("audio/synthetic-chipper", maps=True)
    assert Store().valid("denoised", "spectral").all()


def test_a_file_reached_by_another_path_is_not_stored_twice(project):
    os.symlink("audio", "link")
    assert featstore.extract("link").unchanged == 18
    assert featstore.extract().encoded == 0
    assert Store().info()["recordings"] == 18


def test_a_renamed_file_takes_its_time_from_the_new_name(project):
    os.rename("audio/synthetic-chipper/take0.wav", "audio/synthetic-chipper/S4A_20190522_060000.wav")
    assert featstore.extract().encoded == 0
    assert (Store().recordings[0].start_time, Store().recordings[0].recorder) == ("2019-05-22T06:00:00", "S4A")


def test_our_own_summary_is_not_truth_and_an_old_report_does_not_outlive_its_head(project, run):
    run("heads train")
    run("heads predict --summary audio/summary --out answers.csv")
    assert "class folders" in run("heads train --no-report").stderr
    assert not Path("head/report.html").exists() and not list(Path("head/plots").iterdir())


def test_a_box_around_noise_does_not_take_its_folders_class(project):
    for label in ("chipper", "triller"):
        Path(f"audio/synthetic-{label}/take0.txt").write_text("0\t1\tsong\n4\t5\tnoise\n")
    labels = [event.label for event in heads.read_labels("audio", class_from="folder").events]
    assert labels == ["synthetic-chipper", "noise", "synthetic-triller", "noise"]


def test_a_named_label_file_keeps_the_split_of_its_folders(tmp_path):
    (tmp_path / "labels.csv").write_text("file,label\ntrain/a.wav,wren\ntest/b.wav,wren\n")
    assert [event.split for event in heads.read_labels(tmp_path / "labels.csv").events] == ["train", "test"]


def test_time_columns_are_never_ignored(tmp_path):
    (path := tmp_path / "labels.csv").write_text("file,label,start_seconds,end_seconds\na.wav,wren,1,2\n")
    assert heads.read_labels(path).events[0].end_s == 2
    path.write_text("file,label,call_start_ms,call_end_ms\na.wav,wren,1000,2000\n")
    with pytest.raises(UsageError, match="start and end columns"):
        heads.read_labels(path)


def test_a_namesake_of_equal_size_and_time_is_another_recording(project):
    os.mkdir("site2")
    shutil.copy2("audio/synthetic-triller/take0.wav", "site2/take0.wav")
    first = os.stat("audio/synthetic-chipper/take0.wav")
    os.utime("site2/take0.wav", ns=(first.st_atime_ns, first.st_mtime_ns))
    Path("labels.csv").write_text("file,label\nsite2/take0.wav,a\naudio/synthetic-whistler/take0.wav,b\n")
    recording = heads.train(labels="labels.csv", out=None).data.examples.recording
    assert "audio/synthetic-chipper/take0.wav" not in {Store().recordings[index].path for index in recording}


def test_one_call_and_background_train(project, run):
    os.rename("audio/synthetic-triller", "audio/background")
    shutil.rmtree("audio/synthetic-whistler")
    run("featstore extract")
    run("featstore remove --missing")
    run("heads train --n-per-class 1 --no-report")
    named = {p.file: p.label[0] for p in heads.predict(store="features.zarr")}
    assert named["audio/synthetic-chipper/take0.wav"] == "synthetic-chipper"
    assert named["audio/background/take0.wav"] == "none"
