"""Finding labels in folders, and the recordings that they belong to."""

import shutil
from pathlib import Path

import pytest

from featstore import Store, UsageError
from heads.labels import Event, read_labels
from heads.labels.matching import PathFinder, RecordingFinder

RAVEN = "Selection\tView\tBegin Time (s)\tEnd Time (s)\tSpecies\n"
WREN = RAVEN + "1\tSpectrogram 1\t1\t2\twren\n"


@pytest.fixture
def tree(tmp_path):
    """Write empty files from names, and text files from a dict."""

    def write(*names, texts=None):
        for name, text in (dict.fromkeys(names, "") | (texts or {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return write


def test_class_folders(tree):
    texts = {"README.txt": "Birds", "owl/a.xml": "<tags/>", "sweep/results.csv": "seed,accuracy\n0,1\n"}
    labels = read_labels(tree("owl/a.wav", "wren/b.MP3", "wren/site/c.wav", "d.wav", "wren/._b.wav", texts=texts))
    assert labels.events == [Event("owl/a.wav", "owl"), Event("wren/b.MP3", "wren"), Event("wren/site/c.wav", "wren")]
    assert labels.notes[0] == "Left out, as they are in no class folder: d.wav."
    assert labels.reviewed == []


def test_class_folders_inside_split_folders(tree):
    labels = read_labels(tree("set/train/owl/a.wav", "set/train/wren/b.wav", "set/Test/owl/c.wav"))
    assert [(e.label, e.split) for e in labels.events] == [("owl", "test"), ("owl", "train"), ("wren", "train")]


def test_folders_that_are_not_plainly_classes(tree):
    root = tree("set/owl/site/a.wav", "set/wren/site/b.wav")
    with pytest.raises(UsageError, match="not plain which folders"):
        read_labels(root)
    assert [event.label for event in read_labels(root / "set").events] == ["owl", "wren"]
    with pytest.raises(UsageError, match="not in class folders"):
        read_labels(root / "set/owl")
    with pytest.raises(UsageError, match="no labels at"):
        read_labels(root / "absent")


def test_a_store_has_class_folders_without_its_audio(project):
    shutil.rmtree("audio")
    events = read_labels(store=Store()).events
    assert len(events) == 18 and events[0] == Event("synthetic-chipper/take0.wav", "synthetic-chipper")


def test_annotations_beside_a_stores_audio_come_before_its_folders(project):
    Path("audio/synthetic-chipper/take1.txt").write_text("1\t2\tsong\n")
    Path("audio/synthetic-triller/take1.txt").write_text("3\t4\tcall\n")
    with pytest.raises(UsageError, match=r"says 'song' in the folder 'synthetic-chipper'.\n.*--class-from folder"):
        read_labels(store=Store())
    assert [event.label for event in read_labels(store=Store(), class_from="label").events] == ["song", "call"]
    assert read_labels(store=Store(), class_from="folder").events == [
        Event("synthetic-chipper/take1.wav", "synthetic-chipper", 1, 2),
        Event("synthetic-triller/take1.wav", "synthetic-triller", 3, 4),
    ]


def test_annotations_that_agree_with_their_folders_need_no_option(tree):
    root = tree("Wren/a.wav", "owl/b.wav", texts={"Wren/a.txt": WREN, "owl/b.txt": "3\t4\towl"})
    assert read_labels(root).events == [Event("Wren/a.wav", "wren", 1, 2), Event("owl/b.wav", "owl", 3, 4)]


def test_empty_tables_are_reviewed_and_gaps_are_reported(tree):
    texts = {"a.Table.1.selections.txt": WREN, "b.Table.1.selections.txt": RAVEN, "c.txt": "", "lost.txt": WREN}
    labels = read_labels(tree("a.wav", "b.wav", "c.wav", "d.wav", "todo.txt", texts=texts))
    assert labels.events == [Event("a.wav", "wren", 1, 2), Event("lost", "wren", 1, 2)]
    assert labels.reviewed == ["a.wav", "b.wav", "c.wav", "lost"]
    assert labels.notes == ["No recording was found for lost.txt.", "Left out, with no annotations: d.wav."]


def test_tables_that_fit_no_recording_are_still_listed(tree):
    labels = read_labels(tree("a.wav", "a.flac", texts={"a.txt": "Recorded at dawn", "b.txt": WREN}))
    assert labels.events == [Event("b", "wren", 1, 2)]
    assert labels.notes[0] == "No recording was found for b.txt."


def test_a_table_is_not_paired_with_a_namesake_in_another_class(tree):
    root = tree("owl/a.wav", "wren/b.wav", texts={"wren/a.txt": WREN, "wren/b.txt": WREN})
    assert [event.file for event in read_labels(root).events] == ["wren/a", "wren/b.wav"]


def test_a_fault_in_a_recordings_own_table_stops_the_search(tree):
    with pytest.raises(UsageError, match="'x' is not a time"):
        read_labels(tree("owl/a.wav", "wren/b.wav", texts={"wren/b.txt": WREN.replace("\t2\t", "\tx\t")}))


def test_detections_are_not_picked_up(tree):
    texts = {"owl/a.BirdNET.results.txt": "0\t3\tcrow\t0.9\n", "found.csv": "file,label,score\nowl/a.wav,crow,1\n"}
    root = tree("owl/a.wav", "wren/b.wav", texts=texts)
    labels = read_labels(root)
    assert [event.label for event in labels.events] == ["owl", "wren"]
    assert "detector's output" in labels.notes[0] and "a.BirdNET.results.txt" in labels.notes[0]
    tree(texts={"wren/b.txt": "1\t2\tsong\n"})
    assert read_labels(root, class_from="label").events == [Event("wren/b.wav", "song", 1, 2)]


def test_one_list_is_found_and_two_are_not_merged(tree):
    root = tree("a.wav", "b.wav", texts={"train.csv": "file,label\na.wav,owl\n"})
    assert read_labels(root).events == [Event("a.wav", "owl")]
    with pytest.raises(UsageError, match=r"unless given as --labels: test\.csv, train\.csv"):
        read_labels(tree(texts={"test.csv": "file,label\nb.wav,owl\n"}))


def test_a_separate_tree_is_paired_by_stem_and_split_by_folder(tree):
    texts = {"boxes/Training/a.txt": "1\t2\tOwl,8\n", "boxes/Validation/b.txt": "3\t4\tOwl,10\n"}
    root = tree("sound/Training/a.wav", "sound/Validation/b.wav", texts=texts)
    with pytest.raises(UsageError, match="'Owl,8' end in a grade"):
        read_labels(root)
    assert read_labels(root, class_from="filename").events == [
        Event("sound/Training/a.wav", "a", 1, 2, split="train"),
        Event("sound/Validation/b.wav", "b", 3, 4, split="test"),
    ]
    assert read_labels(root / "boxes/Validation", class_from="label").events == [Event("b", "Owl,10", 3, 4)]


@pytest.mark.parametrize(
    ("name", "class_from", "label"),
    [
        ("Paridae_Saxicola_rubetra_Sweden_2007-05-06_XC121169_song.wav", "filename", "Saxicola rubetra"),
        ("Turdidae_Catharus_guttatus_United States_2010-00-00_XC1_call, song.wav", "filename", "Catharus guttatus"),
        ("XC12 - Eurasian Wren - Troglodytes troglodytes.mp3", "filename", "Troglodytes troglodytes"),
        ("barn_owl_XC012.wav", "filename", "barn owl"),
        ("wren.wav", "filename", "wren"),
        ("0412_WOTH_a.wav", "filename:_([A-Z]{4})_", "WOTH"),
    ],
)
def test_classes_from_file_names(tree, name, class_from, label):
    assert read_labels(tree(name), class_from=class_from).events == [Event(name, label)]


@pytest.mark.parametrize(
    ("class_from", "message"),
    [("filename", "no class in '2024.wav'"), ("filename:(", "no regular expression"), ("Tag", "a column 'Tag'")],
)
def test_a_class_from_that_does_not_fit(tree, class_from, message):
    with pytest.raises(UsageError, match=message):
        read_labels(tree("2024.wav"), class_from=class_from)


@pytest.mark.parametrize(
    ("file", "index"),
    [
        ("owl/a.wav", 0),
        ("D:/Field/WREN/A.WAV", 1),
        ("wren/a", 1),
        ("gru\u0308n.wav", 2),
        ("elsewhere/grün.flac", 2),
        ("owl/grün.wav", None),
        ("absent.wav", None),
    ],
)
def test_matching_by_path_ending_or_stem(tmp_path, file, index):
    finder = PathFinder(dict(enumerate(tmp_path / name for name in ["owl/a.wav", "wren/a.wav", "wren/grün.wav"])))
    assert finder.find(file, tmp_path) == index


def test_namesakes_are_told_apart_by_nearness_or_not_at_all(tmp_path):
    finder = PathFinder({site: tmp_path / f"site{site}/audio/a.wav" for site in (1, 2)})
    assert finder.find("a.wav", tmp_path / "site2/labels") == 2
    with pytest.raises(UsageError, match="could be"):
        finder.find("a.wav", tmp_path)


def test_a_real_file_matches_only_its_copy(project):
    store = Store()
    Path("other").mkdir()
    shutil.copy("audio/synthetic-triller/take0.wav", "other/take0.wav")
    shutil.copy("audio/synthetic-triller/take0.wav", "other/take1.wav")
    finder = RecordingFinder(store)
    assert store.recordings[finder.find("other/take0.wav", project)].path == "audio/synthetic-triller/take0.wav"
    assert finder.find("other/take1.wav", project) is None
