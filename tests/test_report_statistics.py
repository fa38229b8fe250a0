"""The numbers behind the reports, against known answers."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import confusion_matrix

from heads.clips import RATE_HZ, spectrogram
from heads.data.examples import Examples
from heads.intervals import figure_intervals
from heads.metrics import Scored
from heads.report.confusion import confusion_counts
from heads.report.curves import arrange, describe_step
from heads.report.embedding import choose_points
from heads.report.labels import shorten
from heads.report.mistakes import worst_mistakes
from heads.report.ranking import rank
from heads.report.tsne import tsne
from heads.sweeps.results import Run


def make_examples(recordings, classes=2, segments=1, recordings_per_group=1):
    recording = np.repeat(np.arange(recordings), segments)
    group, count = recording // recordings_per_group, len(recording)
    rest = np.zeros(count), np.ones(count, bool), np.full(count, "")
    return Examples([f"c{i}" for i in range(classes)], [], np.arange(count), group % classes, recording, group, *rest)


def score(examples, right):
    classes = len(examples.classes)
    return Scored(examples, np.eye(classes)[(examples.label + ~np.asarray(right)) % classes])


def make_run(name, scored, seed=0, n_per_class=5, segments=10, recordings=4):
    return Run(name, "denoised", "none", "ridge", n_per_class, seed, segments, recordings, 100, 0.1, scored)


def test_the_interval_of_independent_recordings_is_the_binomial_one():
    accuracy = figure_intervals(score(make_examples(400), np.arange(400) < 280))["accuracy"]
    assert accuracy == pytest.approx((0.7, *binomtest(280, 400).proportion_ci(method="wilson")), abs=0.008)


def test_more_segments_and_recordings_of_the_same_groups_do_not_narrow_the_interval():
    few, many = make_examples(40), make_examples(200, segments=4, recordings_per_group=5)
    intervals = [figure_intervals(score(examples, examples.group < 28))["accuracy"] for examples in (few, many)]
    assert intervals[1] == pytest.approx(intervals[0])
    assert intervals[1].high - intervals[1].low == pytest.approx(0.28, abs=0.03)


def test_a_perfect_score_is_no_certainty_and_one_group_has_no_interval():
    perfect = figure_intervals(score(make_examples(10), [True] * 10))["accuracy"]
    assert perfect == pytest.approx((1, *binomtest(10, 10).proportion_ci()))
    alone = figure_intervals(score(make_examples(1, segments=4), [True, True, True, False]))["accuracy"]
    assert alone.value == 0.75 and np.isnan(alone.low) and np.isnan(alone.high)


def test_macro_intervals_hold_their_value_when_classes_are_rare():
    scored = score(make_examples(400, classes=200), np.random.default_rng(0).random(400) < 0.6)
    assert all(low < value < high for value, low, high in figure_intervals(scored).values() if value < 1)


def test_pairing_finds_a_small_steady_lead_and_not_a_larger_erratic_one():
    examples, index = make_examples(200), np.arange(200)
    right = {"poor": index < 40, "steady": index < 110, "best": index < 120, "erratic": index >= 92}
    best, steady, erratic, poor = rank([[make_run(name, score(examples, hits))] for name, hits in right.items()])
    assert [place.verdict for place in (best, steady, erratic, poor)] == ["best", "behind", "within noise", "behind"]
    assert steady.accuracy.high > best.accuracy.value  # unpaired intervals could not tell them apart
    assert steady.difference == pytest.approx((-0.05, -0.08, -0.02), abs=0.007)
    assert erratic.difference.value == pytest.approx(-0.06)
    assert (best.ahead_of, steady.ahead_of, poor.ahead_of) == ("2, 4", "4", "")


def test_a_lead_from_one_lucky_seed_is_within_noise():
    examples, index = make_examples(200), np.arange(200)
    configurations = [
        [make_run(name, score(examples, index < hits), seed) for seed, hits in enumerate(seeds)]
        for name, seeds in {"lucky": (190, 110, 110), "even": (120, 120, 120), "same": (120, 120, 120)}.items()
    ]
    assert [place.verdict for place in rank(configurations)] == ["best", "within noise", "within noise"]


def test_steps_show_what_the_runs_really_had():
    examples = make_examples(10)
    runs = [
        make_run("a", score(examples, np.arange(10) < hits), seed, *size)
        for hits, seed, size in [(9, 0, (None, 1200, 30)), (6, 1, (50, 83, 19)), (4, 0, (50, 83, 17))]
    ]
    small, large = map(describe_step, arrange(runs).values())
    assert (small[:3], large[:3]) == (("50", "83", "17\N{EN DASH}19"), ("all", "1,200", "30"))
    assert small.figures["a"]["accuracy"].tolist() == [0.4, 0.6]


def test_confusion_counts_match_scikit_learn():
    scored = Scored(make_examples(300, classes=7), np.random.default_rng(0).normal(size=(300, 7)))
    assert (confusion_counts(scored) == confusion_matrix(scored.examples.label, scored.predicted)).all()


def test_worst_mistakes_come_surest_first_and_once_a_recording():
    examples = make_examples(3, segments=2)
    lead = np.array([1.0, 5.0, 9.0, 8.0, -3.0, -1.0])
    assert worst_mistakes(Scored(examples, np.eye(2)[1 - examples.label] * lead[:, None])) == [2, 1]


def test_tsne_keeps_neighbours_as_well_as_scikit_learn():
    random = np.random.default_rng(0)
    points = np.repeat(random.normal(size=(10, 30)), 20, axis=0) + random.normal(size=(200, 30))
    ours, theirs = tsne(points), TSNE(random_state=0, max_iter=500).fit_transform(points)
    assert trustworthiness(points, ours) > trustworthiness(points, theirs) - 0.01 > 0.9
    assert (tsne(points) == ours).all()


@pytest.mark.parametrize("points", [np.ones((1, 3)), np.eye(2), np.ones((9, 3)), np.repeat(np.eye(2), 150, axis=0)])
def test_tsne_of_few_or_equal_points_is_finite(points):
    assert np.isfinite(tsne(points)).all()


def test_a_large_set_is_mapped_by_a_balanced_sample_of_recordings():
    examples = make_examples(25_000, classes=1000, segments=2)
    shown = examples[choose_points(examples, np.arange(50_000))]
    assert np.bincount(shown.label).tolist() == [25] * 24
    assert len(set(shown.recording)) == 600


def test_a_tone_is_drawn_at_its_frequency():
    shades = spectrogram(np.sin(2 * np.pi * 3500 * np.arange(RATE_HZ) / RATE_HZ), 14_000)
    assert shades.mean(axis=1).argmax() / len(shades) == 0.25


def test_shortened_names_stay_distinct():
    names = shorten(["a" * 50 + middle + "z" * 50 for middle in "12"] + ["鳥" * 40, "b\x00\udcff"], 10)
    assert names == ["aaaaa…zzzz (1)", "aaaaa…zzzz (2)", "鳥鳥…鳥", "b\ufffd\ufffd"]
