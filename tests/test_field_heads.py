"""Heads on soundscapes and noise: several species at once, background, none of these, and heads on maps."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile
from synthetic_songs import SINGERS, sing

import featstore
import heads

RATE_HZ = 32_000
A, B = list(SINGERS)[:2]
SCENE = [[A], [B], [A, B], []]  # who sings in each segment


def noises(random):
    """Made in other ways than the sounds that stores keep."""
    white, time_s = random.normal(size=(4, 3 * RATE_HZ)), np.arange(3 * RATE_HZ) / RATE_HZ
    wind = scipy.signal.lfilter([0.004], [1, -0.98], white[1]) * (1.1 + np.sin(4 * time_s))
    rain = 0.01 * white[2] + 0.5 * white[3] * (random.random(len(time_s)) < 30 / RATE_HZ)
    hum = sum(0.1 * np.sin(2 * np.pi * 50 * k * time_s) / k for k in range(1, 8)) + 0.002 * white[0]
    return {"silence": 0 * time_s, "hiss": 0.1 * white[0], "wind": wind, "rain": rain, "hum": hum}


@pytest.fixture(scope="module")
def _field(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("field"), np.random.default_rng(0)
    (folder / "audio").mkdir()
    for take in range(8):
        parts = [sum(sing(name, 3, take) for name in names) + 0.01 * random.normal(size=3 * RATE_HZ) for names in SCENE]
        soundfile.write(folder / f"audio/take{take}.wav", np.concatenate(parts) / 2, RATE_HZ)
        boxes = [f"{3 * i + 0.2}\t{3 * i + 2.8}\t{name}\n" for i, names in enumerate(SCENE) for name in names]
        if take < 7:
            (folder / f"audio/take{take}.txt").write_text("".join(boxes))
    for name, sound in noises(random).items():
        soundfile.write(folder / f"audio/{name}.wav", sound, RATE_HZ)
    featstore.extract(folder / "audio", folder / "features.zarr", maps=True, device="cpu")
    return folder.rename(folder.with_name("field-moved"))


@pytest.fixture
def field(_field, tmp_path, monkeypatch):
    """audio/take0..7.wav follow `SCENE`, and all but the last have Audacity labels. The noises have no labels."""
    monkeypatch.chdir(shutil.copytree(_field, tmp_path / "field"))


def heard(name):
    """The saved head's answers for each segment of a recording in the store."""
    head, store = heads.load_head(), featstore.Store()
    rows = next(recording.rows for recording in store.recordings if recording.path == f"audio/{name}.wav")
    answers = head.answers(head.model.logits([store.features("denoised", rows, array=head.array)]))
    names = [
        [head.classes[i] for i in answers.label[answers.row == row] if i >= 0] for row in range(rows.stop - rows.start)
    ]
    return [set(row) for row in names]


@pytest.mark.parametrize("classifier", ["auto", "mlp", "prototype", "attentive"])
def test_two_species_at_once_are_both_named(field, run, classifier):
    assert "mAP" in run(f"heads train --complete --classifier {classifier} --no-report").stdout
    metrics = json.loads(Path("head/metrics.json").read_text())
    assert metrics["multi_label"] and metrics["scores"]["map"] > 0.95 and metrics["scores"]["roc_auc"] > 0.95
    assert {name: counts["segments"] for name, counts in metrics["trained_on"].items()} == {
        A: 14,
        B: 14,
        "background": 7,
    }
    assert heard("take7") == [set(names) for names in SCENE]
    assert heard("wind") == heard("silence") == [set()]


def test_only_an_empty_table_is_background_unless_tables_are_complete(field):
    assert heads.train(out=None).head.classes == sorted([A, B])
    Path("audio/wind.txt").touch()
    assert heads.train(out=None).metrics["trained_on"]["background"] == {"segments": 1, "recordings": 1, "groups": 1}


def test_evaluate_sweep_finetune_and_reports_meet_several_species(field, run):
    Path("new").mkdir()
    Path("audio/take6.txt").rename("new/take6.txt")
    run("heads train --complete")
    assert "Expected calibration error" in Path("head/report.html").read_text(encoding="utf-8")
    result = heads.evaluate("new/take6.txt", complete=True)
    assert (result["segment"]["accuracy"], result["scores"]["map"]) == (1, 1)
    assert result["scores"]["answered_none"] == {"species": 0, "background": 1}
    swept = heads.sweep(complete=True, features="denoised", n_per_class=[None], seeds=1, out=None)
    assert swept.runs[0].scored.figures()["accuracy"] == 1
    assert "Use `heads train --classifier prototype`" in run("heads sweep --classifier prototype", fails=True).stderr
    run("featstore extract --images")
    assert "Use `heads train`" in run("heads finetune --features denoised --out whole", fails=True).stderr


def test_noise_is_no_bird_to_a_head_trained_on_class_folders(project, _field, run):
    training = heads.train(features="denoised", out=None)
    head, scores = training.head, training.metrics["scores"]
    assert scores["answered_none"]["species"] <= 0.02 and scores["calibration"]["all_segments"]["count"] == 54
    store = featstore.Store(_field / "features.zarr")
    rows = np.array([recording.rows.start for recording in store.recordings if "take" not in recording.path])
    logits = head.model.logits([store.features("denoised", rows)])
    assert head.answers(logits).label.tolist() == [-1] * 5 and head.scores(logits).max() < 0.3
    assert "--maps" in run("heads train --classifier attentive", fails=True).stderr


def test_a_head_on_maps_scores_audio_as_it_scores_the_store(field, run):
    run("heads train --complete --classifier attentive --no-report")
    assert run("heads predict audio --device cpu").stdout == run("heads predict --store features.zarr").stdout
