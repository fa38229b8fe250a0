"""Formats, events and summaries, on answers that are written out by hand."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

import heads
from featstore import UsageError
from heads.prediction.sources import Origin
from heads.prediction.timeline import MOST_BINS, Timeline

NAMES = {"csv": "a.csv", "parquet": "a.parquet", "raven": "a.selections.txt", "audacity": "a.audacity.txt"}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answers(file, rows, duration_s=12.0, start_time=None, recorder=None, head=None):
    start_s, label, score = zip(*rows, strict=True)
    origin = Origin(str(Path(file).absolute()), None, 48_000, start_time, recorder)
    times = np.array(start_s, float), np.array(start_s) + 3.0
    return heads.Prediction(file, *times, list(label), np.float32(score), head, duration_s, origin)


def dawn(file="a.wav", **facts):
    return answers(file, [(0, "wren", 0.5), (3, "wren", 0.75), (6, "none", 0.9), (9, '=owl, "x"', 0.25)], **facts)


def silent(file, **facts):
    return answers(file, [(0, "none", 1)], **facts)


def table(path, delimiter=","):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def test_csv_has_the_plain_columns_and_no_formulas():
    heads.write_predictions([dawn("-a.wav")], "a.csv")
    assert Path("a.csv").read_text().splitlines() == [
        "file,start_s,end_s,label,score",
        *["'-a.wav,0.0,3.0,wren,0.5", "'-a.wav,3.0,6.0,wren,0.75", "'-a.wav,6.0,9.0,none,0.9"],
        '\'-a.wav,9.0,12.0,"\'=owl, ""x""",0.25',
    ]


def test_parquet_has_types_true_labels_and_clock_times(monkeypatch):
    monkeypatch.setattr("heads.prediction.tables.BLOCK_ROWS", 2)
    timed = dawn(start_time="2021-12-31T23:59:55-04:00", recorder="AudioMoth 24F")
    heads.write_predictions([timed, silent("b.wav", start_time="", recorder="")], "a.parquet")
    rows = [list(row.values()) for row in pyarrow.parquet.read_table("a.parquet").to_pylist()]
    assert rows[3] == ["a.wav", 9, 12, '=owl, "x"', 0.25, "2022-01-01T00:00:04.000-04:00", "AudioMoth 24F"]
    assert rows[4:] == [["b.wav", 0, 3, "none", 1, None, None]]


def test_raven_times_run_on_through_files_with_no_detections():
    heads.write_predictions([dawn(), silent("b.wav", duration_s=3600.25), dawn("site/a.wav")], NAMES["raven"])
    rows = table(NAMES["raven"], "\t")
    assert [row["Selection"] for row in rows] == list("123456")
    assert [float(row["Begin Time (s)"]) for row in rows] == [0, 3, 9, 3612.25, 3615.25, 3621.25]
    assert (rows[0]["High Freq (Hz)"], rows[2]["Common Name"]) == ("24000", '\'=owl, "x"')
    last = heads.read_labels(NAMES["raven"], class_from="Common Name").events[-1]
    assert (Path(last.file), last.start_s, last.end_s) == (Path("site/a.wav").absolute(), 9, 12)


def test_audacity_takes_a_track_for_each_recording():
    found = [dawn("x/a.wav"), dawn("x/a.flac"), dawn("y/a.wav", head=["one", "two", "one", "one"]), silent("b.wav")]
    with pytest.raises(UsageError, match="FOLDER/"):
        heads.write_predictions(found, "all.txt", format="audacity")
    heads.write_predictions(found, "out/", format="audacity")
    written = sorted(path.as_posix() for path in Path().rglob("*.txt"))
    assert written == ["out/x/a.detections.txt", "out/x/a.flac.detections.txt", "out/y/a.detections.txt"]
    assert Path(written[2]).read_text().splitlines()[1] == "3.000000\t6.000000\twren (two)\t0.7500"


@pytest.mark.parametrize("format", ["csv", "raven", "audacity"])
@pytest.mark.parametrize("make", [dawn, silent])
def test_our_output_is_never_taken_for_truth(format, make):
    for name in ("wren", "owl"):
        Path(name).mkdir()
        Path(name, "a.wav").touch()
        heads.write_predictions([make(f"{name}/a.wav")], f"{name}/a.txt", format=format)
    labels = heads.read_labels(".")
    assert [(event.label, event.start_s) for event in labels.events] == [("owl", None), ("wren", None)]
    assert not labels.reviewed


def test_merging_keeps_labels_and_heads_apart():
    rows = [(0, "wren", 0.5), (0, "owl", 0.6), (1, "none", 1), (2, "wren", 0.7), (5, "wren", 0.6), (9, "wren", 0.9)]
    events = answers("a.wav", rows).merged()
    assert list(zip(events.start_s, events.end_s, events.label, events.score, strict=True)) == [
        (0, 8, "wren", np.float32(0.7)),
        (0, 3, "owl", np.float32(0.6)),
        (9, 12, "wren", np.float32(0.9)),
    ]
    assert answers("a.wav", rows, head=list("aaabaa")).merged().end_s.tolist() == [3, 3, 5, 8, 12]
    assert silent("a.wav").merged().label == []


@pytest.mark.parametrize("format", NAMES)
def test_a_file_is_whole_or_as_it_was(format):
    def interrupted():
        yield dawn()
        raise KeyboardInterrupt

    heads.write_predictions([silent("z.wav").merged()], path := Path(NAMES[format]))
    heads.write_predictions([dawn()], path)
    heads.write_predictions([dawn()], path)
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        heads.write_predictions(interrupted(), path)
    assert list(Path().iterdir()) == [path] and path.read_bytes() == before


@pytest.mark.parametrize(
    "content",
    [
        "file,start_s,end_s,label,score,checked\n",
        "\nfile,label\n",
        "0.000000\t3.000000\twren\n",
        "0.0\t3.0\tTroglodytes, Wren\t0.9000\n",
        "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies\n",
    ],
)
def test_other_files_are_not_overwritten(content):
    Path("a.txt").write_text(content)
    with pytest.raises(UsageError, match="does not hold predictions"):
        heads.write_predictions([dawn()], "a.txt", format="raven")
    assert Path("a.txt").read_text() == content


def test_the_summary_counts_overlap_once_and_lists_silent_files():
    first = answers("a.wav", [(0, "wren", 0.5), (1, "wren", 0.75), (9, "=owl", 0.25)], start_time="2021-05-02T04:00:00")
    later = replace(first, file="b.wav", score=first.score + 0.125)
    found = [first, later, silent("c.wav", start_time="2021-05-02T05:00:00")]
    assert len(list(heads.summarise(found, "summary"))) == 3
    recordings, species = (Path(f"summary/{name}.csv").read_text().splitlines() for name in ("recordings", "species"))
    assert recordings[2] == "a.wav,wren,2,4.0,0.75,0.0,4.0,12.0,,2021-05-02T04:00:00,"
    assert recordings[5:] == ["c.wav,,0,0.0,,,,12.0,,2021-05-02T05:00:00,"]
    assert species[1:] == ["wren,2,4,8.0,0.875,b.wav,1.0,", "'=owl,2,2,6.0,0.375,b.wav,9.0,"]
    assert "grey was not recorded" in Path("summary/detections.svg").read_text("utf-8")

    list(heads.summarise([silent("c.wav")], "summary"))
    assert "nothing detected" in Path("summary/detections.svg").read_text("utf-8")
    Path("summary/species.csv").write_text("my own list\n")
    with pytest.raises(UsageError, match="new folder"):
        heads.summarise(found, "summary")


def test_a_timeline_keeps_every_second_as_it_widens():
    timeline = Timeline()
    for day in range(100):
        timeline.add("wren", day * 86_400 + np.array([0.5, 7.0]), day * 86_400 + np.array([3.5, 8.5]))
    assert len(timeline.edges_s) <= MOST_BINS + 2
    np.testing.assert_allclose(timeline.seconds("wren"), np.full(100, 4.5))
