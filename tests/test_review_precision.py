"""The estimate of a head's precision, and its interval."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

import featstore
import heads
from featstore import Store, UsageError
from heads.reviewing.detections import Shortlist, best_detections
from heads.reviewing.ledger import Ledger, Said
from heads.reviewing.precision import Sample, draw_sample, interval

TRILLER = "synthetic-triller"


@pytest.fixture
def head(project):
    rows = [f"{path},{path.parent.name}\n" for path in Path("audio").glob("*/take[01].wav")]
    Path("known.csv").write_text("file,label\n" + "".join(rows))
    return heads.train(labels="known.csv", features="denoised", report=False).head


def places(store, offers):
    return [(store.recordings[store.segments.recording[o.row]].path, store.segments.start_s[o.row]) for o in offers]


@pytest.mark.parametrize(("yes", "no"), [(0, 7), (1, 0), (18, 2), (400, 350)])
def test_the_interval_is_the_exact_binomial_one(yes, no):
    assert interval(yes, no) == pytest.approx(tuple(binomtest(yes, yes + no).proportion_ci()))


@pytest.mark.parametrize("precision", [0.1, 0.5, 0.8, 0.97])
@pytest.mark.parametrize("skipping", [False, True])
def test_the_interval_covers_the_truth_despite_chosen_answers_and_one_sided_skips(precision, skipping):
    random, rows, covered = np.random.default_rng(0), np.arange(400), []
    truth = rows < precision * len(rows)
    for _ in range(500):
        shortlist = Shortlist(60)
        for part in np.split(rows, 4):
            shortlist.add(random.random(len(part)), part, part)
        sample = Sample("Owl", 0.5, len(rows), 0, shortlist.in_order("Owl"))
        reviewed = {offer.row for offer in sample.order[:36]}
        chosen = set(rows[~truth][::2].tolist())  # a learner asks about the doubtful ones
        skipped = {row for row in reviewed - chosen if skipping and not truth[row]}
        known = {row: bool(truth[row]) for row in (reviewed | chosen) - skipped}
        estimate = sample.estimate(lambda row, _label, known=known: known.get(row), skipped)
        covered.append(estimate.low <= precision <= estimate.high)
    assert np.mean(covered) >= 0.94


def test_the_sample_is_of_what_predict_reports_in_recordings_new_to_the_head(head):
    store, reported = Store(), set()
    for found in heads.predict(store="features.zarr", min_score=0.4):
        reported |= {(found.file, s) for s, label in zip(found.start_s, found.label, strict=True) if label == TRILLER}
    new = {place for place in reported if not place[0].endswith(("take0.wav", "take1.wav"))}
    sample = draw_sample(head, store, TRILLER.upper(), 0.4)
    order = places(store, sample.order)
    assert set(order) == new and order != sorted(order)
    assert (sample.detections, sample.left_out) == (len(new), len(reported - new)) and sample.left_out
    higher = places(store, draw_sample(head, store, TRILLER, np.median([o.score for o in sample.order])).order)
    assert 0 < len(higher) < len(order) and higher == [place for place in order if place in higher]

    answers = Ledger(Path("review.csv"), store)
    for place, present in [(0, True), (1, False), (2, True), (4, True), (6, True)]:
        answers.change(sample.order[place].row, {TRILLER: Said(present)})
    assert heads.estimate_precision(TRILLER, 0.4, skipped=[sample.order[3].row]).yes == 3
    featstore.remove(["audio/synthetic-chipper/take0.wav"])
    featstore.compact()
    estimate = heads.estimate_precision(TRILLER, 0.4)
    assert (estimate.yes, estimate.no, estimate.precision) == (2, 1, 2 / 3)
    for label, threshold, words in [("Owl", 0.5, "does not detect"), (TRILLER, 50, "out of range")]:
        with pytest.raises(UsageError, match=words):
            heads.estimate_precision(label, threshold)


def test_the_groups_that_the_head_was_trained_on_are_left_out_too(head):
    head.training.update(group_by=r"take([012])", groups=["2"])
    files = {file for file, _ in places(Store(), draw_sample(head, Store(), TRILLER, 0).order)}
    assert {Path(file).stem for file in files} == {"take3", "take4", "take5"}


def test_detections_begin_with_each_class_and_each_recording(head):
    offers = best_detections(head, Store())
    assert [offer.label for offer in offers[:3]] == head.classes
    assert len({file for file, _ in places(Store(), offers[:18])}) == 18
