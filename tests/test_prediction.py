"""`heads predict` and `heads export` with trained heads."""

import csv
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
from synthetic_songs import SINGERS, sing

import featstore
import heads
from featstore.arrays import widen
from heads.models.network import Network

WHISTLER, TRILLER, CHIPPER = list(SINGERS)[:3]


@pytest.fixture(scope="module")
def _trained(_project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    for name, features in {"head": "denoised", "both": "denoised,spectral"}.items():
        heads.train(_project / "features.zarr", features=features, classifier="ridge", out=folder / name, report=False)
    return folder


@pytest.fixture
def trained(project, _trained):
    shutil.copytree(_trained, project, dirs_exist_ok=True)


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_several_heads_share_a_pass_and_answer_as_they_do_alone(trained, run, monkeypatch):
    alone = {name: rows_of(run(f"heads predict --head {name}")) for name in ("head", "both")}
    read, features = [], featstore.Store.features
    monkeypatch.setattr(featstore.Store, "features", lambda *a, **k: read.append(a[1]) or features(*a, **k))
    monkeypatch.setattr("heads.prediction.predict.BATCH_SCORES", 42)
    together = rows_of(run("heads predict --head head --head both"))
    assert read == ["denoised", "spectral"]
    assert together[0::2] == [row | {"head": "head"} for row in alone["head"]]
    assert together[1::2] == [row | {"head": "both"} for row in alone["both"]]
    heard = rows_of(run(f"heads predict {together[0]['file']} --head head --head both --device cpu"))
    assert [row | {"score": ""} for row in heard] == [row | {"score": ""} for row in together[:6]]


def test_every_half_is_widened_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert widen(halves).tobytes() == halves.astype(np.float32).tobytes()
    for values in ([1, np.nan], [1, -np.nan], [-1, np.inf], [1, -np.inf], []):
        np.testing.assert_array_equal(widen(np.array(values, np.float16)), np.array(values, np.float32), strict=True)


def test_thresholds_turn_weak_answers_into_none(trained, run):
    rows = rows_of(run("heads predict --min-score 0"))
    least = float(np.median([float(row["score"]) for row in rows]))
    for before, after in zip(rows, rows_of(run(f"heads predict --min-score {least}")), strict=True):
        if abs(float(before["score"]) - least) > 1e-4:
            assert after["label"] == (before["label"] if float(before["score"]) > least else "none")
    events = rows_of(run("heads predict --precision 0.5 --merge"))
    assert [(row["start_s"], row["end_s"]) for row in events] == [("0.0", "7.0")] * 18


def test_clock_time_and_recorder_come_from_the_name_or_the_header(trained, run):
    Path("field").mkdir()
    for name in ("S4A03895_20190522_235958", "plain", "with-header"):
        with soundfile.SoundFile(f"field/{name}.wav", "w", 32_000, 1) as file:
            if name == "with-header":
                file.comment = "Recorded at 04:00:00 02/05/2021 (UTC+1) by AudioMoth 24F319055FDF2F5B at medium gain"
            file.write(sing(WHISTLER, 6, 50))
    heard = run("heads predict field --device cpu")
    assert heard.stdout.startswith("file,start_s,end_s,label,score,clock_time,recorder\n")
    assert [(row["clock_time"], row["recorder"]) for row in rows_of(heard)[1::2]] == [
        ("2019-05-23T00:00:01.000", "S4A03895"),
        ("", ""),
        ("2021-05-02T04:00:03.000+01:00", "AudioMoth 24F319055FDF2F5B"),
    ]
    run("featstore extract field --store field.zarr --device cpu")
    options = "--format raven --per recording"
    assert run(f"heads predict --store field.zarr {options}").stdout == run(f"heads predict field {options}").stdout


def test_an_event_late_in_a_long_file_is_placed_to_the_window(trained, run):
    """The hop is no whole number of samples at this rate, so any rounding that adds up would show."""
    rate_hz, hop_s, at_s = 22_050, 2.345, 291
    sound = np.random.default_rng(0).normal(0, 0.01, 300 * rate_hz)
    sound[at_s * rate_hz : (at_s + 4) * rate_hz] = sing(TRILLER, 4, 3, rate_hz)
    soundfile.write("long.wav", sound, rate_hz)
    first = f"audio/{WHISTLER}/take0.wav"
    run(f"heads predict {first} long.wav --hop {hop_s} --merge --min-score 0.6 --out all.selections.txt --device cpu")
    events = heads.read_labels("all.selections.txt", class_from="Common Name").events
    (event,) = [event for event in events if event.label == TRILLER]
    assert at_s - 3 < event.start_s < at_s + 1 and at_s + 3 < event.end_s < at_s + 7
    assert event.start_s / hop_s == pytest.approx(round(event.start_s / hop_s), abs=1e-5)
    assert f"\t{7 + event.start_s:.6f}\t{7 + event.end_s:.6f}\t0\t11025\t" in Path("all.selections.txt").read_text()


def test_a_short_clip_needs_no_heavy_import_and_no_network(trained):
    script = f"""
import sys, cli
def watch(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(watch)
cli.heads(["predict", "audio/{WHISTLER}/take0.wav", "--device", "cpu"], standalone_mode=False)
sys.exit(" ".join({{"torch", "sklearn", "matplotlib", "pyarrow", "pandas"}} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and done.stdout.count(f",{WHISTLER},") == 3, done.stderr


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("predict --merge --per recording", "Drop one"),
        ("predict --min-score 50", "from 0 to 1"),
        ("predict --hop 1", "Give AUDIO"),
        ("predict audio --hop 4", "Give --hop from"),
        ("predict --head head --head ./head", "each --head once"),
        ("predict --out found.txt --summary summary", "--format raven"),
        ("predict --format audacity", "--out FOLDER/"),
        ("predict --summary head/head.json", "new folder"),
        ("export --to head/head.json", "head.onnx"),
    ],
)
def test_a_mistake_names_its_cure(trained, run, line, cure):
    result = run(f"heads {line}", fails=True)
    assert cure in result.stderr and not result.stdout and not Path("summary").exists()


def test_heads_with_other_windows_cannot_share_a_pass(trained):
    head = heads.load_head("head")
    with pytest.raises(featstore.UsageError, match="head1 3 s, head2 5 s"):
        heads.predict("audio", head=[head, replace(head, grid=featstore.Grid(5, 5))])


def test_a_head_on_maps_scores_audio_as_it_scores_the_store(project, run):
    run("featstore extract --backbone denoised --maps")
    run("heads train --features denoised --classifier prototype --no-report")
    assert run("heads predict audio --device cpu").stdout == run("heads predict").stdout


def exported_scores(head, features):
    session = onnxruntime.InferenceSession("head.onnx", providers=["CPUExecutionProvider"])
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == head.classes
    return session.run(["scores"], {e: f.astype(np.float32) for e, f in zip(head.entries, features, strict=True)})[0]


def test_an_exported_ridge_head_scores_the_same(trained, run):
    Path("encoder.onnx").write_text("somebody's model")
    assert "not an exported head" in run("heads export --to encoder.onnx", fails=True).stderr
    run("heads export --head both --to head.onnx")
    head = heads.load_head("both")
    features = [featstore.Store().features(entry) for entry in head.entries]
    scores = exported_scores(head, features)
    predicted = list(heads.predict(head=head, min_score=0))
    np.testing.assert_allclose(scores.max(axis=1), np.concatenate([p.score for p in predicted]), atol=1e-4)
    assert [head.classes[index] for index in scores.argmax(axis=1)] == [label for p in predicted for label in p.label]
    np.testing.assert_allclose(exported_scores(head, [f[:1] for f in features]), scores[:1], atol=1e-5)
    assert str(Path(heads.__file__).parent).encode() not in Path("head.onnx").read_bytes()


@pytest.mark.parametrize(("fusion", "multi_label"), [("fixed", True), ("shared", False), ("sampling", False)])
def test_an_exported_fusion_scores_the_same(trained, fusion, multi_label):
    """With random weights, which leave no score at 0 or 1, and a background class."""
    head, random = heads.load_head("both"), np.random.default_rng(0)
    features = [featstore.Store().features(entry) for entry in head.entries]
    preparation = dict(head.model.preparation)
    for index, values in enumerate(features):
        preparation[f"branch{index}.projection"] = random.standard_normal((values[0].size, 16), np.float32)
        preparation[f"branch{index}.offset"] = np.zeros(16, np.float32)
    network = Network((16, 16), len(head.classes), fusion)
    model = replace(head.model, preparation=preparation, network=network, parameters=network.initial_parameters(0))
    offsets, species = {"segment": np.float32([-1, 0, 1])}, np.array([True, True, False])
    calibration = replace(head.calibration, species=species, offsets=offsets, multi_label=multi_label)
    head = replace(head, model=model, calibration=calibration)
    heads.export_head(head, to="head.onnx")
    expected = head.scores(head.model.logits(features), "segment")
    assert expected.std(axis=0).min() > 0.01
    np.testing.assert_allclose(exported_scores(head, features), expected, atol=1e-4)
