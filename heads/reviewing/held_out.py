"""Figures for a review: each answer is judged by a head that was fitted without its recording."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from heads.data.denials import sought
from heads.data.splits import assign_folds
from heads.reviewing.answers import Answer, as_dataset, with_background
from heads.training.ridge import USUAL_STRENGTH, fit_ridge
from heads.training.scaling import fit_scaling

FOLDS = 5
MOST_TRAINING_ANSWERS = 1200  # for each fold, so that a long review stays quick; every answer is still tested


def held_out_figures(
    answers: Sequence[Answer], features: list[np.ndarray], audio: np.ndarray, seed: int
) -> dict[str, Any]:
    """`features` are the store's own, with a row for each answer. Answers with the same `audio` stay together."""
    guessed = list(_guesses(answers, features, audio, seed))
    tested = Counter(answer.label for answer, _ in guessed if answer.present)
    found = Counter(guess for answer, guess in guessed if answer.present and guess == answer.label)
    # After "not X", a guess of Y is neither right nor wrong about Y.
    mistakes = {(answer.row, guess) for answer, guess in guessed if (guess == answer.label) != answer.present}
    wrong, given = Counter(guess for _, guess in mistakes), Counter((a.label, a.present) for a in answers)
    right = sum((guess == answer.label) == answer.present for answer, guess in guessed)
    # If every yes is in one recording, only the no side is tested, and a head that finds nothing would score 100%.
    findable = tested.keys() & sought({answer.label for answer in answers})
    return {
        "accuracy": _share(right, len(guessed)) if findable else None,
        "classes": {
            name: {
                "yes": given[name, True],
                "no": given[name, False],
                "precision": _share(found[name], found[name] + wrong[name]) if tested[name] else None,
                "recall": _share(found[name], tested[name]),
            }
            for name in sorted({answer.label for answer in answers})
        },
    }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _guesses(
    answers: Sequence[Answer], features: list[np.ndarray], audio: np.ndarray, seed: int
) -> Iterator[tuple[Answer, str]]:
    """The answers whose class another fold has too, each with the best class for its segment."""
    kind = np.unique([f"{answer.present} {answer.label}" for answer in answers], return_inverse=True)[1]
    fold_of, confirmed = assign_folds(kind, audio, FOLDS, seed), {(a.row, a.label) for a in answers if a.present}
    taught = with_background(answers)
    for fold in np.unique(fold_of):
        train, test = _thinned(np.flatnonzero(fold_of != fold), kind, seed), np.flatnonzero(fold_of == fold)
        if not any(answers[index].present for index in train):
            continue
        data = as_dataset([taught[index] for index in train], [values[train] for values in features])
        if len(classes := data.examples.classes) < 2:
            continue
        scaling = fit_scaling(data.features, data.examples.label, np.full(len(features), len(features) ** -0.5))
        logits = fit_ridge(data, scaling, USUAL_STRENGTH).logits([values[test] for values in features])
        for answer, own in zip((answers[index] for index in test.tolist()), logits, strict=True):
            if answer.label in classes:
                # To put another species of the same segment first is no error.
                ranked = (classes[index] for index in np.argsort(-own).tolist())
                rivals = (name for name in ranked if name == answer.label or (answer.row, name) not in confirmed)
                yield answer, next(rivals if answer.present else ranked)


def _thinned(indices: np.ndarray, kind: np.ndarray, seed: int) -> np.ndarray:
    """The commonest kinds of answer give way first."""
    luck = np.random.default_rng(seed).random(len(indices)) * np.bincount(kind)[kind[indices]]
    return np.sort(indices[np.argsort(luck)[:MOST_TRAINING_ANSWERS]])
