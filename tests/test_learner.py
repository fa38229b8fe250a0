"""The learner of `heads review`. Its data are synthetic, so no figure here says anything of real accuracy."""

import json
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from featstore import Store
from heads.reviewing import pool, selection
from heads.reviewing.held_out import held_out_figures
from heads.reviewing.learner import Answer, Learner
from heads.reviewing.pool import Pool
from heads.reviewing.selection import Selection
from heads.training.ridge import USUAL_STRENGTH


class MemoryStore:
    """As much of a `Store` as the learner reads. Recordings have `length` segments of 3 s."""

    name, block = "memory", Store.block

    def __init__(self, values, length=10, hop_s=3.0, hashes=None, invalid=()):
        self.values, rows = values.astype(np.float16), np.arange(len(values))
        start_s, activity = rows % length * hop_s, np.random.default_rng(0).random(len(rows))
        self.segments = SimpleNamespace(recording=rows // length, start_s=start_s, end_s=start_s + 3, activity=activity)
        self.recordings = [SimpleNamespace(content_hash=str(h)) for h in hashes or range(rows[-1] // length + 1)]
        self._valid = ~np.isin(rows, invalid)

    def valid(self, *entries):
        return self._valid

    def block_rows(self, paths):
        return 1000

    def features(self, entry, rows, array="features"):
        assert self._valid[rows].all()
        return self.values[rows]


def sounds(kind, width=48, apart=1.0):
    random = np.random.default_rng(1)
    return apart * random.normal(size=(kind.max() + 1, width))[kind] + random.normal(size=(len(kind), width))


def learner_of(values, **options):
    return Learner(MemoryStore(values, **options), ["entry"])


def review(learner, answers, answer, pages, label=None):
    for _ in range(pages):
        learner.fit(answers)
        answers = answers + [answer(suggestion.row) for suggestion in learner.suggest(12, (), label)]
    return answers


def test_the_first_page_covers_every_kind_of_sound_and_repeats():
    kind = np.repeat(np.arange(6), [300, 60, 60, 60, 60, 60])
    page = learner_of(sounds(kind)).suggest(12, ())
    assert {(s.label, s.score) for s in page} == {(None, None)}
    assert set(kind[[s.row for s in page]]) == set(range(6))
    assert page == learner_of(sounds(kind)).suggest(12, ())


@pytest.mark.parametrize("others", [[], [1, 2]])
def test_a_rare_species_keeps_being_found(others, monkeypatch):
    monkeypatch.setattr(pool, "WIDTH", 96)  # narrower than the features, as with a real encoder
    monkeypatch.setattr(selection, "SHORTLIST", 200)
    random = np.random.default_rng(2)
    kind = random.integers(1, 40, 12_000)
    kind[rare := random.choice(len(kind), 24, replace=False)] = 0
    answers = [Answer(int(np.argmax(kind == k)), f"bird{k}", True) for k in [0, *others]]

    def answer(row):
        if not others:
            return Answer(row, "bird0", kind[row] == 0)
        return Answer(row, f"bird{kind[row]}" if kind[row] in (0, *others) else "background", True)

    answers = review(learner_of(sounds(kind, 200, 0.7)), answers, answer, 6)
    assert np.isin(rare, [a.row for a in answers]).sum() >= (6 if others else 20)  # random order adds 0.14


def test_a_named_label_gets_its_own_page():
    kind = np.arange(400) // 10 % 8
    learner = learner_of(sounds(kind, apart=2))
    learner.fit([Answer(10 * k, f"bird{k}", True) for k in range(4)] + [Answer(50, "bird2", False)])
    page = learner.suggest(12, (), "bird2")
    assert {s.label for s in page} == {"bird2"}
    assert (kind[[s.row for s in page]] == 2).sum() >= 6
    assert all(s.label == f"bird{kind[s.row]}" for s in learner.suggest(24, ()) if kind[s.row] < 4)
    assert {s.label for s in learner.suggest(3, (), "unheard")} == {None}


@pytest.mark.parametrize(
    "answers",
    [
        [],
        [Answer(0, "x", True)],
        [Answer(0, "x", False), Answer(9, "x", False)],
        [Answer(0, "noise", True), Answer(9, "x", False)],
        [Answer(0, "x", True), Answer(0, "y", True), Answer(9, "z", False), Answer(17, "x", False)],
        [Answer(0, "x", True), Answer(0, "x", False), Answer(5, "x", True)],
    ],
)
def test_a_store_is_used_up_without_repeats_or_overlaps(answers):
    store = MemoryStore(sounds(np.arange(24) % 3), length=8, hop_s=1.0, hashes="aba", invalid=[5, 6])
    learner, shown = Learner(store, ["entry"]), []
    learner.fit(answers)
    json.dumps(learner.figures(), allow_nan=False)
    while page := learner.suggest(12, shown):
        json.dumps(page, allow_nan=False)
        shown += [s.row for s in page]
        assert all(a.row // 8 % 2 != b.row // 8 % 2 or abs(a.row % 8 - b.row % 8) > 2 for a, b in combinations(page, 2))
    assert sorted(shown) == sorted(set(range(24)) - {5, 6} - {a.row for a in answers})


def test_a_store_of_one_silent_segment():
    learner = learner_of(np.zeros((1, 8)))
    assert [s.row for s in learner.suggest(12, ())] == [0]
    learner.fit([Answer(0, "x", True)])
    assert learner.suggest(12, ()) == []
    assert learner.figures()["accuracy"] is None


def test_choices_equal_trying_every_segment(monkeypatch):
    monkeypatch.setattr(selection, "JITTER", 0)
    random = np.random.default_rng(0)
    segments = Pool(MemoryStore(sounds(np.arange(40) % 5, 12), length=1), ["entry"], random)
    x, reach, known = segments.vectors(np.arange(40)).astype(float), random.random(40), [3, 4]
    page = Selection(segments, np.array(known), random)
    page.add(5, np.ones(40), reach)

    def variance(rows):
        return reach @ np.diag(x @ np.linalg.inv(x[rows].T @ x[rows] + USUAL_STRENGTH * np.eye(12)) @ x.T)

    for _ in range(5):
        known.append(min(set(range(40)) - set(known), key=lambda row: variance([*known, row])))
    assert page.chosen == known[2:]


def test_figures_of_a_plain_case():
    kind = np.arange(200) // 10 % 2
    learner = learner_of(sounds(kind, apart=2))
    assert learner.figures() is None
    learner.fit([Answer(row, "x", kind[row] == 0 or row == 10) for row in range(0, 200, 5)])  # one yes is wrong
    assert learner.figures() == {
        "answers": 40,
        "recordings": 20,
        "accuracy": 39 / 40,
        "classes": {"x": {"yes": 21, "no": 19, "precision": 1.0, "recall": 20 / 21}},
    }


def test_figures_cannot_gain_from_knowing_a_recording_or_its_copy():
    audio = np.arange(400) // 5 % 40  # each has a sound of its own, and a copy; the labels have nothing in common
    learner = learner_of(sounds(audio, 200, 3), length=5, hashes=[*range(40)] * 2)
    learner.fit([Answer(row, "xy"[audio[row] % 2], True) for row in range(400)])
    assert learner.figures()["accuracy"] < 0.75


def test_on_a_real_store_with_two_entries(project):
    store = Store("features.zarr")
    learner = Learner(store, ["denoised", "spectral"])
    learner.fit([Answer(r.first_segment, r.path.split("/")[1], True) for r in store.recordings])
    assert learner.figures()["accuracy"] > 0.8
    assert len(learner.suggest(12, ())) == 12


def test_there_is_no_accuracy_while_every_yes_is_in_one_recording():
    given = [Answer(row, "wren", row < 3) for row in range(12)]
    features = [np.random.default_rng(0).normal(size=(12, 8)).astype(np.float32)]
    assert held_out_figures(given, features, np.arange(12) // 3, 0)["accuracy"] is None
    assert held_out_figures(given, features, np.arange(12) // 2, 0)["accuracy"] is not None
