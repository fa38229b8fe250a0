"""Rows that say "not this species": reading them, placing them, and training on them."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from test_models import blobs

import heads
from featstore import Store, UsageError
from heads.data.claims import claim_segments, deny_segments
from heads.data.examples import find_examples
from heads.labels import Event
from heads.models.kernel import likeness
from heads.reviewing.answers import with_background
from heads.reviewing.ledger import Ledger
from heads.reviewing.precision import draw_sample
from heads.training.plan import make_plan
from heads.training.ridge import fit_kernel_ridge, fit_ridge
from heads.training.scaling import balancing_weights, fit_scaling

HEADER = "file,start_s,end_s,label,present"
OVERLAPPING = np.arange(6) * 1.5, np.arange(6) * 1.5 + 3


def write(path, rows, header=HEADER):
    Path(path).write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
    return path


def answers(folder, label, present, takes=range(6), start_s=0):
    return [f"audio/{folder}/take{take}.wav,{start_s},{start_s + 3},{label},{present}" for take in takes]


@pytest.fixture
def folders(project):
    return sorted(path.name for path in (project / "audio").iterdir())


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [("present", "yes", "no"), ("Presence", "Y", "n"), ("PRESENT", "TRUE", "False"), ("present", "1", "0"),
     ("presence", "Present", " absent ")],
)  # fmt: skip
def test_usual_spellings(tmp_path, column, yes, no):
    rows = [f"a.wav,0,3,Wren,{yes}", f"a.wav,3,6,wren,{no}"]
    labels = heads.read_labels(write(tmp_path / "r.csv", rows, f"file,start_s,end_s,label,{column}"))
    assert (labels.events, labels.absent) == ([Event("a.wav", "Wren", 0, 3)], [Event("a.wav", "Wren", 3, 6)])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a.wav,0,3,wren,maybe"], "line 2 has 'maybe'"),
        (["a.wav,0,3,wren,"], "line 2 has ''"),
        (["a.wav,0,3,wren,yes", "./a.wav,0.0,3.0,Wren,no"], "line 2 says .* present, and .* line 3"),
    ],
)
def test_doubt_is_never_a_yes(tmp_path, rows, message):
    with pytest.raises(UsageError, match=message):
        heads.read_labels(write(tmp_path / "r.csv", rows))


def test_only_the_formula_guard_is_undone(tmp_path):
    labels = heads.read_labels(write(tmp_path / "r.csv", ["'-a.wav,0,3,'=x,yes", "'b.wav,0,3,'I'iwi,no"]))
    assert [(e.file, e.label) for e in labels.events + labels.absent] == [("-a.wav", "=x"), ("'b.wav", "'I'iwi")]


def test_a_raven_table_may_say_no(tmp_path):
    header = "Selection\tBegin Time (s)\tEnd Time (s)\tSpecies\tPresent"
    labels = heads.read_labels(write(tmp_path / "a.txt", ["1\t0\t1\twren\ty", "2\t4\t5\twren\tn"], header))
    assert ([e.start_s for e in labels.events], [e.start_s for e in labels.absent]) == ([0], [4])


def test_the_listing_counts_no_rows_and_does_not_print_them(tmp_path, run):
    result = run(f"heads labels {write(tmp_path / 'r.csv', ['a.wav,0,3,wren,yes', 'a.wav,3,6,wren,no'])}")
    assert result.stdout.splitlines() == ["file,start_s,end_s,label", "a.wav,0.0,3.0,wren"]
    assert "not listed: 1" in result.stderr


def test_a_review_is_the_default_only_where_there_is_nothing_else(folders, tmp_path):
    write("audio/review.csv", [f"{folders[0]}/take0.wav,0,3,wren,yes"])
    labels = heads.read_labels(None, Store("features.zarr"))
    assert {event.label for event in labels.events} == set(folders)
    assert labels.notes == ["Not read, unless given as --labels: review.csv."]
    write("audio/labels.csv", [f"{folders[0]}/take0.wav,{folders[0]}"], "file,label")
    assert "labels.csv" in heads.read_labels("audio").source
    write(f"audio/{folders[1]}/review.csv", ["take0.wav,0,3,wren,no"])
    assert len(heads.read_labels(f"audio/{folders[1]}").absent) == 1


def test_class_from_does_not_rename_a_no(folders):
    write("r.csv", answers(folders[0], "song", "yes", [0]) + answers(folders[1], "wren", "no", [0]))
    labels = heads.read_labels("r.csv", class_from="folder")
    assert (labels.events[0].label, labels.absent[0].label) == (folders[0], "wren")


def said(label, start_s, end_s, present):
    return Event("", label, start_s, end_s, present=present)


@pytest.mark.parametrize(
    ("events", "complete", "claimed", "denied"),
    [
        ([said("x", 3, 6, None)], False, {"x": {1, 2, 3}}, {}),
        ([said("x", 3.004, 5.996, True)], False, {"x": {2}}, {}),
        ([said("x", 3, 6, True), said("x", 4.5, 7.5, False)], False, {"x": {2}}, {"x": {3}}),
        ([said("x", 3, 6, True), said("noise", 4.5, 7.5, True)], False, {"x": {2}, "noise": {3}}, {}),
        ([said("x", None, None, True), said("x", 3, 6, False)], False, {"x": {0, 1, 3, 4}}, {"x": {2}}),
        ([said("x", None, None, False), said("x", 0, 1, True)], False, {"x": {0}}, {"x": {1, 2, 3, 4, 5}}),
        ([said("x", 1, 8, False)], False, {}, {"x": {1, 2, 3}}),
        ([said("x", 0, 3, True), said("y", 7.5, 10.5, False)], True, {"x": {0}, "background": {2, 3}}, {"y": {5}}),
    ],
)
def test_segments_of_answers_on_overlapping_windows(events, complete, claimed, denied):
    assert claim_segments(events, *OVERLAPPING, np.zeros(6), complete=complete)[0] == claimed
    assert deny_segments(events, *OVERLAPPING)[0] == denied


@pytest.mark.parametrize(("fit", "count"), [(fit_ridge, 20), (fit_ridge, 140), (fit_kernel_ridge, 60)])
def test_ridge_equals_a_separate_fit_for_each_class(fit, count):
    everything = blobs()
    order = np.random.default_rng(0).permutation(len(everything))
    data, absent = everything[order[:count]], everything[order[count : count + 24]]
    absent = replace(absent, examples=replace(absent.examples, label=np.repeat([0, 1], [21, 3])))
    label, classes = data.examples.label, len(data.examples.classes)
    model = fit(replace(data, absent=absent), fit_scaling(data.features, label, np.array([0.8, 0.6])), 0.5)

    x, others, tested = (np.hstack(model.branches(part.features)) for part in (data, absent, everything))
    curve = likeness if fit is fit_kernel_ridge else np.asarray
    for index in range(classes):
        own = others[absent.examples.label == index]
        weight = min(1, count / len(set(label)) / max(len(own), 1))
        rows, weights = np.r_[x, own].astype(float), np.r_[balancing_weights(label), [weight] * len(own)]
        target = np.r_[label == index, np.zeros(len(own))] - 1 / classes
        expected = curve(tested @ rows.T) @ np.linalg.solve(curve(rows @ rows.T) + np.diag(0.5 / weights), target)
        np.testing.assert_allclose(model.logits(everything.features)[:, index], expected, atol=1e-4)


def test_one_species_trains_a_detector(folders, run):
    write("r.csv", answers(folders[0], "wren", "yes") + answers(folders[1], "wren", "no"))
    result = run("heads train --labels r.csv --features denoised --no-report")
    assert "no rows" in result.stderr
    assert "per segment" in result.stdout
    head, store = heads.load_head(), Store("features.zarr")
    assert head.classes == ["background", "wren"]
    for folder, expected in ((folders[0], 1), (folders[1], -1)):
        rows = np.array([r.first_segment for r in store.recordings if folder in r.path])
        assert set(head.answers(head.model.logits([store.features("denoised", rows)])).label) == {expected}
    figures = heads.evaluate(write("new.csv", answers(folders[2], "Wren", "no")))
    assert list(figures["segment"]["classes"]) == ["background"]


def test_with_several_species_a_no_lowers_only_its_own(folders, caplog):
    yes = answers(folders[0], "x", "yes") + answers(folders[1], "y", "yes")
    write("yes.csv", yes), write("r.csv", yes + answers(folders[2], "x", "no") + answers(folders[2], "z", "no"))
    options = {"features": "denoised", "classifier": "ridge", "report": False}
    with caplog.at_level(logging.WARNING, "heads"):
        plain, taught = (heads.train(labels=name, **options) for name in ("yes.csv", "r.csv"))
    assert "with no yes: z" in caplog.text
    assert taught.head.classes == ["x", "y"]
    assert len(taught.head.training["recordings"]) == 18
    before, after = (t.head.model.logits(taught.data.absent.features) for t in (plain, taught))
    assert (after[:, 0] < before[:, 0]).all()
    np.testing.assert_allclose(after[:, 1], before[:, 1], atol=1e-5)
    with pytest.raises(UsageError, match="trained on all"):
        heads.evaluate(write("new.csv", answers(folders[2], "y", "yes")))

    swept = [
        heads.sweep(labels=name, features="denoised", n_per_class=[3], seeds=1, report=False).runs[0].scored.logits
        for name in ("yes.csv", "r.csv")
    ]
    assert not np.allclose(swept[0][:, 0], swept[1][:, 0])
    heads.sweep(labels="r.csv", features="denoised", n_per_class=[3], seeds=1, split="segment", out=None)
    heads.train(labels="r.csv", features="denoised", classifier="mlp", out=None)
    assert "6 segments are not used by the mlp" in caplog.text


def test_no_rows_are_held_out_with_their_groups(folders):
    rows = answers(folders[0], "x", "yes") + answers(folders[1], "y", "yes") + answers(folders[2], "x", "no")
    store = Store("features.zarr")
    examples = find_examples(store, heads.read_labels(write("r.csv", rows)), ["denoised"], r"take\d", complete=True)
    assert not np.isin(examples.absent.recording, examples.recording).any()  # not background, even if complete
    plan = make_plan(examples, None, 0)
    assert len(plan.absent[0]) == 6
    for fold, used in zip(plan.folds, plan.absent[1:], strict=True):
        assert set(examples.absent.group[used]) == set(range(6)) - set(plan.examples.group[fold.test])


def test_no_rows_of_the_test_split_are_not_trained_on(folders):
    rows = answers(folders[0], "x", "yes") + answers(folders[1], "y", "yes") + answers(folders[2], "x", "no")
    write("r.csv", [row + (",test" if "take0" in row else ",train") for row in rows], HEADER + ",split")
    training = heads.train(labels="r.csv", features="denoised", out=None)
    assert training.metrics["trained_on_absent"]["x"]["segments"] == 5
    assert len(training.head.training["recordings"]) == 15


def named_in(head, folder):
    store = Store("features.zarr")
    rows = np.array([r.first_segment for r in store.recordings if folder in r.path])
    return set(head.answers(head.model.logits([store.features("denoised", rows)])).label)


def test_naming_another_species_twice_leaves_the_head_its_none(folders, caplog):
    rows = answers(folders[0], "x", "yes") + answers(folders[2], "x", "no")
    rows += answers(folders[1], "x", "no", [0, 1]) + answers(folders[1], "y", "yes", [0, 1])
    training = heads.train(labels=write("r.csv", rows), features="denoised", out=None)
    assert "The 6 segments that have only a no count as background" in caplog.text
    trained = {name: counts["segments"] for name, counts in training.metrics["trained_on"].items()}
    assert trained == {"background": 6, "x": 6, "y": 2}
    assert (named_in(training.head, folders[0]), named_in(training.head, folders[2])) == ({1}, {-1})

    given = Ledger(Path("r.csv"), Store("features.zarr")).for_learning()
    assert Counter(answer.label for answer in with_background(given) if answer.present) == trained


def test_a_no_is_not_background_where_another_species_is_said_to_be(folders):
    rows = [*answers(folders[0], "x", "yes"), f"audio/{folders[1]}/take0.wav,2.9,3.5,y,yes"]
    rows += answers(folders[1], "x", "no", range(3))
    examples = find_examples(Store("features.zarr"), heads.read_labels(write("r.csv", rows)), ["denoised"])
    assert (examples.counts()["background"]["segments"], len(examples.absent)) == (2, 1)


def test_a_review_of_rain_trains(folders):
    write("r.csv", answers(folders[0], "rain", "yes") + answers(folders[1], "rain", "no"))
    head = heads.train(labels="r.csv", features="denoised", out=None).head
    assert (head.classes, named_in(head, folders[0])) == (["background", "rain"], {1})


def test_precision_leaves_out_the_groups_that_evaluate_does(folders):
    write("r.csv", answers(folders[0], "x", "yes", [0, 1]) + answers(folders[1], "x", "no", [0, 1]))
    head = heads.train(labels="r.csv", features="denoised", group_by="folder:3", report=False).head
    sample = draw_sample(head, Store("features.zarr"), "x", 0)
    assert sample.left_out and not sample.detections
    with pytest.raises(UsageError, match="trained on all"):
        heads.evaluate(write("new.csv", answers(folders[2], "x", "no")))
