"""`heads train`, `evaluate` and `predict`, as users run them."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from synthetic_songs import sing

import heads
from heads.data.claims import segments_of
from heads.labels import Event

CLASSES = ["synthetic-chipper", "synthetic-triller", "synthetic-whistler"]


def write_labels(name, takes, **columns):
    """`columns` maps further names to functions of the class and the take."""
    rows = [
        {"file": f"audio/{label}/take{take}.wav", "label": label} | {k: v(label, take) for k, v in columns.items()}
        for label in CLASSES
        for take in takes
    ]
    with open(name, "w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def metrics():
    return json.loads(Path("head/metrics.json").read_text())


def test_class_folders_to_species_with_the_head_folder_alone(project, run):
    result = run("heads train")
    assert "class folders" in result.stderr and "per recording" in result.stdout
    assert metrics()["recording"]["accuracy"] == 1
    assert json.loads(Path("head/head.json").read_text())["features"]["denoised"]["precision"] == "int8"
    shutil.rmtree("features.zarr")
    soundfile.write("new.flac", np.r_[sing(CLASSES[1], 6, 90, 44_100), sing(CLASSES[2], 3, 91, 44_100)], 44_100)
    Path("broken.wav").touch()
    predicted = run("heads predict new.flac broken.wav")
    assert "broken.wav: the file is empty" in predicted.stderr
    rows = [list(row.values())[:4] for row in rows_of(predicted)]
    assert rows == [["new.flac", f"{3.0 * i}", f"{3.0 * i + 3}", CLASSES[c]] for i, c in enumerate([1, 1, 2])]


@pytest.mark.parametrize("per", ["segment", "recording"])
def test_audio_and_store_give_the_same_answers(project, run, per, monkeypatch):
    monkeypatch.setattr("featstore.store.read.READ_BYTES", 25_000)  # blocks that end inside recordings
    run("heads train --fusion shared")
    from_store = run(f"heads predict --store features.zarr --per {per}")
    assert from_store.stdout == run(f"heads predict audio --per {per} --device cpu").stdout
    rows = rows_of(from_store)
    assert ",".join(rows[0]) == {"segment": "file,start_s,end_s,label,score", "recording": "file,label,score"}[per]
    assert len(rows) == {"segment": 54, "recording": 18}[per]
    assert all(row["label"] in row["file"] and 1 / 3 < float(row["score"]) <= 1 for row in rows)


def test_the_seed_fixes_the_head_and_training_needs_no_audio(project):
    shutil.rmtree("audio")
    weights = []
    for seed in (0, 0, 1):
        head = heads.train(fusion="sampling", n_per_class=5, seed=seed, out=None).head
        head.save(Path("head"))
        weights.append(Path("head/weights.safetensors").read_bytes())
    assert weights[0] == weights[1] != weights[2]


def test_n_per_class_says_which_classes_have_fewer(project, run):
    write_labels("labels.csv", range(6))
    Path("labels.csv").write_text("".join(Path("labels.csv").read_text().splitlines(True)[:14]))
    result = run("heads train --labels labels.csv --n-per-class 7")
    assert "Fewer than 7 segments, so all are used: synthetic-whistler (3)" in result.stderr
    assert metrics()["trained_on"][CLASSES[0]] == {"segments": 7, "recordings": 6, "groups": 6}
    assert metrics()["not_evaluated"] == [CLASSES[2]]
    assert heads.load_head().classes == CLASSES


def test_labels_that_only_memory_could_learn_score_at_chance(project):
    """Each recording's segments are alike, so any leak between the sides would be rewarded."""
    write_labels("labels.csv", range(6), label=lambda _, take: f"take{take}")
    assert heads.train(labels="labels.csv", out=None).metrics["segment"]["accuracy"] < 0.4


def test_groups_come_from_the_labels_a_pattern_and_identical_audio(project, run):
    def groups(**options):
        return len(set(heads.train(out=None, **options).data.examples.group))

    write_labels("labels.csv", range(6), group=lambda label, take: f"{label}{take // 2}")
    assert (groups(), groups(labels="labels.csv"), groups(group_by=r"take(\d)")) == (18, 9, 6)
    shutil.copy(f"audio/{CLASSES[0]}/take0.wav", f"audio/{CLASSES[0]}/copy.wav")
    run("featstore extract")
    assert groups() == 18


def test_a_given_split_is_kept_out_of_the_saved_head(project, run):
    write_labels("labels.csv", range(6), split=lambda _, take: "Test" if take > 3 else "train")
    run("heads train --labels labels.csv")
    assert (metrics()["recording"]["count"], metrics()["trained_on"][CLASSES[0]]["recordings"]) == (6, 4)
    evaluated = json.loads(run("heads evaluate --labels labels.csv --json").stdout)
    assert evaluated["segment"] == metrics()["segment"]
    assert "both the train and the test" in run("heads train --labels labels.csv --group-by folder", fails=True).stderr


def test_evaluate_leaves_out_what_the_head_has_seen(project, run):
    write_labels("train.csv", range(3), group=lambda label, take: f"{label}{take // 2}")
    write_labels("test.csv", range(3, 6), group=lambda label, take: f"{label}{take // 2}")
    run("heads train --labels train.csv")
    result = heads.evaluate("test.csv")
    assert (result["recording"]["count"], result["left_out"]["seen_recordings"]) == (6, 3)
    assert "trained on all these" in run("heads evaluate --labels train.csv", fails=True).stderr


@pytest.mark.parametrize(
    ("start_s", "end_s", "expected"),
    [(0.5, 1, [0]), (2.9, 3.5, [1]), (1, 8, [0, 1, 2]), (2, 7, [1]), (4, 4, [1]), (8.9, 20, [2]), (9.5, 11, [])],
)
def test_events_claim_the_segments_that_they_share_most_with(start_s, end_s, expected):
    starts_s = np.array([0.0, 3, 6])
    assert segments_of(Event("x", "y", start_s, end_s), starts_s, starts_s + 3).tolist() == expected


def test_labels_stay_text_in_a_spreadsheet(project, run):
    write_labels("labels.csv", range(3), label=lambda label, _: f'=Grünfink_{label[10]}, "x"')
    run("heads train --labels labels.csv")
    assert rows_of(run("heads predict"))[0]["label"] == '\'=Grünfink_c, "x"'


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("featstore extract --backbone beets", "Choose from denoised"),
        ("featstore extract nowhere", "nowhere' does not exist"),
        ("featstore extract --window 5", "Keep --window 3"),
        ("featstore extract --precision fp32", "Leave --precision out"),
        ("featstore extract --weights beats=x.pt", "network called 'beats'"),
        ("featstore extract --weights x.pt", "NAME=FILE"),
        ("featstore extract audio --store audio", "not a feature store"),
        ("featstore extract audio --store new --device tpu", "Choose from auto"),
        ("featstore info --store nowhere", "featstore extract"),
        ("heads train --store nowhere", "featstore extract"),
        ("heads train --labels nowhere.csv", "Give a label file"),
        ("heads train --labels audio/synthetic-chipper", "--labels"),
        ("heads train --features denoised --fusion shared", "--features denoised,spectral"),
        ("heads train --features leaf", "--backbone leaf"),
        ("heads train --fusion shared --classifier ridge", "--classifier mlp"),
        ("heads train --out audio", "new or empty folder"),
        ("heads predict", "heads train"),
    ],
)
def test_a_mistake_gets_a_short_message_with_the_cure(project, run, line, cure):
    before = sorted(project.rglob("[!.]*"))
    result = run(line, fails=True)
    assert cure in result.stderr
    assert len(result.stderr.splitlines()) <= 2 and not result.stdout
    assert sorted(project.rglob("[!.]*")) == before


def test_predictions_replace_predictions_and_nothing_else(project, run):
    write_labels("labels.csv", range(3))
    run("heads train")
    run("heads predict --out answers.csv")
    run("heads predict --out answers.csv --per recording")
    assert len(Path("answers.csv").read_text().splitlines()) == 19
    assert "does not hold predictions" in run("heads predict --out labels.csv", fails=True).stderr


def test_a_damaged_or_newer_head_is_refused(project, run):
    run("heads train")
    Path("head/weights.safetensors").write_bytes(b"")
    assert "damaged" in run("heads predict", fails=True).stderr
    settings = Path("head/head.json")
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"format_version": 99}))
    assert "format version 99" in run("heads predict", fails=True).stderr


@pytest.mark.parametrize(
    ("call", "heavy"),
    [
        ("cli.heads(['train', '--help'], standalone_mode=False)", "numpy"),
        ("cli.heads(['predict', 'audio', '--device', 'cpu'], standalone_mode=False)", "torch"),
    ],
)
def test_heavy_imports_are_spared(project, run, call, heavy):
    run("heads train")
    script = f"import sys, cli; {call}; sys.exit({heavy!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).returncode == 0


def test_the_demo_runs(project):
    script = Path(__file__).parents[1] / "examples" / "end_to_end.py"
    output = subprocess.run([sys.executable, script, "audio"], capture_output=True, text=True, check=True).stdout
    assert Path(output.split("Open ")[-1].strip()).name == "report.html"
    assert Path(output.split("Open ")[-1].strip()).is_file()
