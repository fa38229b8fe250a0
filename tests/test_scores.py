"""Calibration, thresholds and answers, on logits whose true probabilities are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from test_models import blobs, examples

from featstore import UsageError
from heads.data import splits
from heads.data.claims import claim_segments
from heads.data.dataset import Dataset
from heads.labels import Event
from heads.metrics import Scored
from heads.models.background import is_background
from heads.models.calibration import Calibration
from heads.score_metrics import average_precision_and_auc, calibration_error, score_figures
from heads.training.calibrate import cross_fit, fit_calibration
from heads.training.design import Design
from heads.training.fit import Sample, fit
from heads.training.plan import make_plan

GAINS = {"segment": 1.0, "recording": 1.0}


def softmax_world(seed, rows=4000, mislabelled=0.15, prior=0.0):
    random, recording = np.random.default_rng(seed), np.arange(rows) // 4
    logits = random.normal(size=(rows, 5)).astype(np.float32)
    label = (3 * logits + prior + random.gumbel(size=logits.shape)).argmax(axis=1)
    label = np.where(random.random(rows) < mislabelled, random.integers(5, size=rows), label)
    return Scored(examples(label, recording, recording), logits)


def test_background_names_are_whole_names():
    assert all(map(is_background, ["Background", "_noise", "wind+rain", "no_bird", "nocall", "Non-bird", "Noise 2"]))
    assert not any(map(is_background, ["Rain Quail", "Noisy Miner", "Hummingbird", "Windhover", "NOCA", "", "12"]))


def test_answers_of_a_single_label_head():
    calibration = Calibration(np.array([True, True, False]), GAINS)
    logits = np.c_[np.log([[0.3, 0.6, 0.1], [0.2, 0.1, 0.7], [0.9, 0.05, 0.05]]), [20, 20, -20]]
    answers = calibration.answers(logits, "segment")
    assert answers.label.tolist() == [1, -1, -1] and answers.score == pytest.approx([0.6, 0.7, 1])
    assert calibration.answers(logits, "recording").label.tolist() == [1, 0, 0]
    assert calibration.answers(logits, "segment", min_score=0.15).label.tolist() == [1, 0, -1]
    assert calibration.answers(logits, "segment", min_score=0.65).label.tolist() == [-1, -1, -1]
    for options, cure in [({"precision": 0.9}, "give --min-score"), ({"precision": 90}, "such as 0.9")]:
        with pytest.raises(UsageError, match=cure):
            calibration.answers(logits, "segment", **options)


def test_answers_of_a_multi_label_head():
    calibration = Calibration(np.array([True, True, False]), GAINS, multi_label=True)
    logits = np.array([[1.0, 2, -3], [-1, -2, 3], [3, -1, 1]])
    answers = calibration.answers(logits, "segment")
    assert list(zip(answers.row, answers.label, strict=True)) == [(0, 1), (0, 0), (1, -1), (2, 0)]
    assert calibration.answers(logits, "recording").label.tolist() == [1, 0, 0]


def test_calibration_and_thresholds_hold_on_new_data():
    calibration, new = fit_calibration(softmax_world(0)), softmax_world(1)
    scores = calibration.scores(new.logits, "segment")
    assert calibration_error(scores, new.examples)["ece"] < 0.025
    np.testing.assert_allclose(calibration.scores(torch.tensor(new.logits), "segment"), scores, atol=1e-5)
    for wanted in (0.7, 0.8):
        label = calibration.answers(new.logits, "segment", precision=wanted).label
        assert (label == new.examples.label)[label >= 0].mean() == pytest.approx(wanted, abs=0.03)


def test_calibration_learns_how_common_background_is():
    scored = softmax_world(0, mislabelled=0, prior=np.array([0, 0, 0, 0, 4]))
    scored = replace(scored, examples=replace(scored.examples, classes=[*"abcd", "noise"]))
    assert fit_calibration(scored).offsets["segment"] == pytest.approx([0, 0, 0, 0, 4], abs=0.4)


def test_multi_label_calibration_finds_the_gain_and_offsets():
    random, offsets = np.random.default_rng(0), np.array([-2, -1, 0.5])
    logits = random.normal(size=(6000, 3))
    truth = 2 * logits + offsets + random.logistic(size=logits.shape) > 0
    rows = np.arange(6000)
    pool = examples(np.full(6000, 3), rows, rows)
    pool = replace(pool, others=np.where(truth, np.arange(3), -1))
    calibration = fit_calibration(Scored(pool, np.c_[logits, np.full(6000, 9)]))
    assert calibration.gains["segment"] == pytest.approx(2, abs=0.1)
    assert calibration.offsets["segment"][:3] == pytest.approx(offsets, abs=0.15)


def test_no_group_is_measured_with_a_calibration_fitted_on_it():
    scored = softmax_world(0, rows=400)
    parts = cross_fit(scored, 0)
    assert sorted(np.concatenate([groups for groups, _ in parts])) == list(range(100))
    own = np.isin(scored.examples.group, parts[0][0])[:, None]
    spoiled = cross_fit(replace(scored, logits=np.where(own, -scored.logits, scored.logits)), 0)
    assert spoiled[0][1].gains == parts[0][1].gains and spoiled[1][1].gains != parts[1][1].gains
    error = score_figures(scored, None, parts)["calibration"]["labelled_segments"]
    assert error["interval"][0] < error["ece"] < error["interval"][1] < 0.15


def test_score_figures_match_the_textbook():
    random = np.random.default_rng(0)
    truth = random.random(500) < 0.2
    score = (truth + random.normal(size=500)).round(1)  # with ties
    expected = average_precision_score(truth, score), roc_auc_score(truth, score)
    assert average_precision_and_auc(score, truth) == pytest.approx(expected)
    scores = np.array([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.35, 0.65]])
    assert calibration_error(scores, examples([0, 1, 1, 1], range(4), range(4)))["ece"] == pytest.approx(0.4)


@pytest.mark.parametrize(("complete", "background"), [(False, {}), (True, {"background": {2, 5}})])
def test_background_is_only_where_no_box_reaches(complete, background):
    events = [Event("x", "a", 2.9, 4), Event("x", "b", 4, 5), Event("x", "", 10, 11), Event("x", "rain", 9, 15)]
    start_s = np.arange(6) * 3.0
    claimed, late = claim_segments(events, start_s, start_s + 3, np.zeros(6), complete=complete)
    assert claimed == {"a": {1}, "b": {1}, "rain": {4}} | background and not late


def test_auto_takes_the_kernel_only_where_a_line_cannot_part_the_classes():
    data, sample = blobs(signal=(0.5,)), [Sample(np.arange(180), 0)]
    assert next(fit(data, sample, [Design(classifier="auto")]))[0].network.kind == "layers"
    sign = np.where(np.arange(240) % 2, 1, -1).astype(np.float16)[:, None]
    mirrored = Dataset(data.examples, [blobs(signal=(1.5,)).features[0] * sign])
    (model,) = next(fit(mirrored, sample, [Design(classifier="auto")]))
    assert model.network.kind == "kernel"
    assert (model.logits(mirrored.features).argmax(axis=1) == data.examples.label)[180:].mean() > 0.9


def test_a_small_sample_of_a_huge_store_reads_little(monkeypatch):
    monkeypatch.setattr(splits, "MOST_TESTED", 400)
    recording = np.arange(20_000) // 10
    plan = make_plan(examples(recording % 4, recording, recording), 5, 0)
    tested = plan.examples[np.concatenate([fold.test for fold in plan.folds])]
    assert np.bincount(tested.label).tolist() == [100] * 4 and len(set(tested.recording)) == 40
    assert len(plan.examples) <= 400 + 6 * 20 and "a random 400 of 20,000" in plan.method
    for train, test in plan.folds:
        assert not set(plan.examples.group[train]) & set(plan.examples.group[test])
