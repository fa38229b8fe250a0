"""One label file at a time, in each format."""

import csv
import io
from pathlib import PurePosixPath

import numpy as np
import pytest
import soundfile

from featstore import UsageError
from heads.labels import Event, read_labels
from heads.labels.listing import write_events

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
LAYER = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE sonic-visualiser>
<sv><data><model id="1" sampleRate="8000" start="4000" dataset="0" subtype="box"/><dataset id="0">
<point frame="4000" value="400" duration="8000" extent="100" label="wren"/><point frame="16000" label="owl"/>
</dataset></data></sv>"""


@pytest.fixture
def read(tmp_path):
    def save_and_read(text, name="labels.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_labels(tmp_path / name, **options)

    return save_and_read


@pytest.mark.parametrize(
    "text",
    [
        "file,label,start_s,end_s\na/x.wav,Grü wren,1.5,62\n",
        "\ufeffFile;Label;Start (s);End (s)\r\na\\x.wav;Grü wren;1,5;62\r\n;;;\r\n",
        "Survey 2024\n\nspecies\tfilename\tonset\toffset\n Gru\u0308\u00a0 wren \ta/x.wav\t0:01.5\t0:01:02",
        'file,label,start,end,notes\n"a/x.wav","Grü wren",1.5,62,"faint,\nfar"\nfile,label,start,end,notes\n',
        "file,species,label,start,duration\na/x.wav,other,Grü wren,1.5,60.5\n",
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(read, text):
    assert read(text).events == [Event("a/x.wav", "Grü wren", 1.5, 62)]


def test_csv_groups_splits_spellings_and_gaps(read):
    labels = read("file,label,group,split\na,Wren,hill,Training\nb,wren,,val\nc,Wren,Hill,test\nd,,,\n,owl,,test\n")
    assert labels.events == [
        Event("a", "Wren", group="hill", split="train"),
        Event("b", "Wren", split="test"),
        Event("c", "Wren", group="hill", split="test"),
    ]
    no_file, no_label, *respelled = labels.notes
    assert "no file" in no_file and "line 6" in no_file
    assert "no label" in no_label and "line 5" in no_label
    assert respelled == ["'wren' is read as 'Wren'.", "'Hill' is read as 'hill'."]
    assert labels.reviewed == []


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("l.csv", "a,b\n1,2\n", "no header"),
        ("l.csv", "file,label,Label\na,b,c\n", "two columns"),
        ("l.csv", "file,label,start_s\na,b,1\n", "only one of"),
        ("l.csv", "file,label,start_s,end_s\na,b,2,1\n", "line 2 ends at 1 s"),
        ("l.csv", "file,label,start_s,end_s\na,b,nan,1\n", "'nan' is not a time"),
        ("l.csv", "file,label\na,Wren, Eurasian\n", "line 2 has more cells"),
        ("l.csv", 'file,label,notes\na,b,"faint\nc,d,\n', "unclosed quote"),
        ("l.csv", "file,label,split\na,b,fold1\n", "split 'fold1'"),
        ("l.csv", "file,label\na,Grü\n".encode("cp1252"), "not UTF-8"),
        ("l.xlsx", "PK", "CSV UTF-8"),
        ("l.txt", "1\t2\twren\n3 4 owl\n", "line 2 is not an Audacity label"),
        ("l.txt", f"{RAVEN}\tBegin File\n1\tS\t1\t1\t2\t0\t9\ta.wav\n2\tS\t1\t71\t72\t0\t9\tb.wav\n", "File Offset"),
        ("l.txt", f"{RAVEN}\tBird\tWho\n1\tS\t1\t1\t2\t0\t9\twren\tme\n", "--class-from one of Bird, Who"),
        ("l.txt", "n/a\t2\twren\n3\t4\towl\n", "line 1: 'n/a' is not a time"),
        ("l.txt", "1\t2\twren\tfaint\n", "line 1 is not an Audacity label"),
        ("l.svl", LAYER[:-9], "not whole XML"),
        ("l.svl", LAYER.replace('"8000" start', '"0" start'), "no sample rate"),
        ("l.svl", LAYER.replace('"16000"', '"x"'), "point 2 has the frame 'x'"),
    ],
)
def test_a_fault_is_named(read, name, text, message):
    with pytest.raises(UsageError, match=message):
        read(text, name)


def test_raven_counts_a_selection_once_and_times_it_within_its_own_file(read):
    labels = read(
        f"{RAVEN}\tBegin Path\tFile Offset (s)\tNotes\tBird\n"
        "1\tWaveform 1\t1\t1.23456\t2\t0\t9\tC:\\audio\\a.wav\t1.2346\tfaint\twren\n"
        "1\tSpectrogram 1\t1\t1.23456\t2\t0\t9\tC:\\audio\\a.wav\t1.2346\tfaint\twren\n"
        "2\tWaveform 1\t1\t65\t66.5\t0\t9\tC:\\audio\\b.wav\t5\t\towl\n"
        "3\tWaveform 1\t1\t70\t71\t0\t9\tC:\\audio\\b.wav\t10\n",
        "night.txt",
    )
    assert labels.events == [Event("C:/audio/a.wav", "wren", 1.23456, 2), Event("C:/audio/b.wav", "owl", 5, 6.5)]
    assert labels.unlabelled == [Event("C:/audio/b.wav", "", 10, 11)]
    assert labels.reviewed == ["C:/audio/a.wav", "C:/audio/b.wav"]
    assert "'Bird'" in labels.source


def test_class_from_chooses_a_column(read):
    text = f"{RAVEN}\tSpecies\tAnnotation\tCall type\n1\tS\t1\t1\t2\t0\t9\t\twren\tsong\n"
    assert read(text, "a.Table.1.selections.txt").events == [Event("a", "wren", 1, 2)]
    assert read(text, "a.txt", class_from="call_type").events == [Event("a", "song", 1, 2)]
    for wrong in (text, "1\t2\twren\n"):
        with pytest.raises(UsageError, match="no column 'foldr'"):
            read(wrong, "a.txt", class_from="foldr")


def test_audacity_frequency_lines_points_and_empty_labels(read):
    labels = read("1,5\t2\twren, young\r\n\\\t300\t-1\r\n4\t4\t7\r\n5\t6\r\n", "a.wav.txt")
    assert labels.events == [Event("a.wav", "wren, young", 1.5, 2), Event("a.wav", "7", 4, 4)]
    assert labels.unlabelled == [Event("a.wav", "", 5, 6)]


@pytest.mark.parametrize("text", ['"1.5"\t"2e0"\t"a, b"', "1,5;2;a, b", '1.5,2,"a, b"'])
def test_audacity_as_a_spreadsheet_saves_it(read, text):
    assert read(text, "x.txt").events == [Event("x", "a, b", 1.5, 2)]


def test_an_audacity_label_is_not_taken_for_a_header(read):
    assert read("1\t2\trecording\n", "x.txt", class_from="filename").events == [Event("x", "x", 1, 2)]


def test_a_layer_uses_its_own_rate_and_reports_the_audios(read, tmp_path):
    soundfile.write(tmp_path / "a.WAV", np.zeros(10), 16_000)
    labels = read(LAYER, "a.xml")
    assert labels.events == [Event("a.WAV", "wren", 0.5, 1.5), Event("a.WAV", "owl", 2, 2)]
    assert "8000 Hz, its audio 16000 Hz" in labels.notes[0]


@pytest.mark.parametrize(
    ("name", "text", "column"),
    [
        ("a.csv", "file,start_s,end_s,label,score\na,1,2,wren,0.9\n", "label"),
        ("a.txt", f"{RAVEN}\tCommon Name\tConfidence\n1\tS\t1\t1\t2\t0\t9\twren\t0.9\n", "Common Name"),
        ("a.txt", "1\t2\twren\t0.9\n", "label"),
        ("a.csv", "IN FILE,OFFSET,DURATION,AUTO ID*,MANUAL ID\na,1,1,wren,\n", r"AUTO ID*"),
    ],
)
def test_a_detectors_output_is_read_only_when_its_column_is_named(read, name, text, column):
    for class_from in (None, "folder", "filename"):
        with pytest.raises(UsageError, match=f"detector.*--class-from '{column}"):
            read(text, name, class_from=class_from)
    assert read(text, name, class_from=column).events == [Event("a", "wren", 1, 2)]


def test_listing_keeps_formulas_as_text(read):
    stream = io.StringIO()
    write_events(read('file,label,start_s,end_s\nc,,3,4\na,=1+1,0.1234567,2\nb,"x, y",,\n'), stream)
    assert stream.getvalue() == 'file,start_s,end_s,label\na,0.123457,2.0,\'=1+1\nb,,,"x, y"\nc,3.0,4.0,\n'


def test_real_label_files(shared):
    folder = shared / "data" / "formats"
    with (folder / "expected.csv").open(encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if row["kind"] == "labels"]
    assert len(rows) >= 21
    for row in rows:
        path, column = folder / row["file"], None
        if row["format"].startswith(("birdnet", "kaleidoscope")):
            with pytest.raises(UsageError, match="detector"):
                read_labels(path)
            column = row["label_column"] or "label"
        labels = read_labels(path, class_from=column)
        events = labels.events + labels.unlabelled
        assert (len(events), len(labels.unlabelled)) == (int(row["n_events"]), int(row["n_unlabelled"])), path
        assert "|".join(sorted({event.label for event in labels.events})) == row["labels"], path
        if events:
            found_s = [events[0].start_s, events[0].end_s, max(event.end_s for event in events)]
            expected_s = [float(row[name]) for name in ("first_start_s", "first_end_s", "last_end_s")]
            assert found_s == pytest.approx(expected_s, abs=1e-4), path
            assert events[0].label == row["first_label"], path
        if row["first_audio"]:
            assert PurePosixPath(events[0].file).name == row["first_audio"], path
            assert len({event.file for event in events}) == int(row["n_audio_named"]), path
