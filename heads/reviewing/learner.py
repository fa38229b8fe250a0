"""The model behind a review: it learns from the answers so far, and chooses what to ask next."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from featstore import Store, one_blas_thread
from featstore.arrays import sigmoid, widen
from heads.data.dataset import read_features
from heads.models.background import is_background
from heads.models.scores import softmax
from heads.reviewing.answers import Answer, as_dataset
from heads.reviewing.held_out import held_out_figures
from heads.reviewing.pool import Pool
from heads.reviewing.selection import Selection
from heads.training.ridge import USUAL_STRENGTH, fit_ridge
from heads.training.scaling import balancing_weights

__all__ = ["Answer", "Learner", "Suggestion"]

GAIN = 10.0  # from ridge's logits to rough probabilities
STAND_INS = 256  # random segments that count as "something else" when one species is sought
LEAST_DOUBT = 0.05
LIKELIEST_SHARE = 1 / 3  # of a page about one species
NEW_SHARES = (1 / 12, 1 / 2)  # of such a page: while at most half of the answers are a yes for it, and if all are
SOUGHT_SHARES = (1 / 12, 3 / 4)  # of a page about all species: if every answer so far named one, and if none did
MOST_SOUGHT = 3  # species on one page, as each takes a pass over the pool


class Suggestion(NamedTuple):
    row: int  # in the store
    label: str | None  # the model's guess
    score: float | None  # from 0 to 1, not calibrated


class _Ridge(NamedTuple):
    classes: list[str]
    weights: np.ndarray  # (the pool's width, class)
    bias: np.ndarray


class Learner:
    """Every valid segment is held in memory in a reduced form, and is a candidate for every page.

    >>> learner = Learner(Store("features.zarr"), ["denoised"])
    >>> learner.fit([Answer(17, "Wren", True), Answer(90, "Wren", False)])
    >>> learner.suggest(12, exclude=[])[0]
    Suggestion(row=412, label='Wren', score=0.81)
    """

    def __init__(self, store: Store, entries: list[str], seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        self._store, self._entries, self._seed, self._pool = store, entries, seed, Pool(store, entries, random)
        self._stand_ins = random.choice(len(self._pool), min(STAND_INS, len(self._pool)), replace=False)
        self._features: dict[int, tuple[np.ndarray, ...]] = {}  # of the answered rows, in full
        self.fit([])

    def fit(self, answers: Sequence[Answer]) -> None:
        """Retrain from all the answers. The last on a row and label holds; those on invalid rows are left out."""
        latest = sorted({(row, label): Answer(int(row), label, bool(yes)) for row, label, yes in answers}.values())
        index = self._pool.find([answer.row for answer in latest])
        self._answers = [answer for answer, place in zip(latest, index, strict=True) if place >= 0]
        self._answered = index[index >= 0]
        self._confirmed = [answer.label for answer in self._answers if answer.present]
        self._species = sorted(name for name in set(self._confirmed) if not is_background(name))
        with one_blas_thread():
            self._all = self._fit(self._answers, self._answered) if len(self._species) > 1 else None

    def suggest(self, count: int, exclude: Collection[int], label: str | None = None) -> list[Suggestion]:
        """The unanswered segments that teach most, about `label` if it is given. No two of them overlap.

        There are fewer than `count` only if the store has no more. There is no guess until there is a yes to go by.
        """
        pool, excluded = self._pool, self._pool.find(list(exclude))
        seen = np.union1d(self._answered, excluded[excluded >= 0])
        random = np.random.default_rng([self._seed, len(seen)])
        if label is None and len(self._species) == 1:
            label = self._species[0]
        with one_blas_thread():  # the matrices are small, and waiting threads would cost more than they save
            page = Selection(pool, seen, random)
            if label is not None and label in self._confirmed:
                return self._about_one(page, count, label)
            if label is None and self._all:
                return self._about_all(page, count, self._all, random)
            page.add(count, np.sqrt(pool.liveliness), pool.liveliness)
        return [Suggestion(int(pool.row[index]), None, None) for index in page.chosen]

    def figures(self) -> dict[str, Any] | None:
        """Counts, and figures on held-out recordings, for JSON. None before the first answer.

        The reduced form was fitted to the whole store, so these heads take the answered rows' own features instead.
        """
        if not self._answers:
            return None
        if new := sorted({answer.row for answer in self._answers} - self._features.keys()):
            read = [read_features(self._store, entry, np.array(new)) for entry in self._entries]
            self._features.update(zip(new, zip(*read, strict=True), strict=True))
        branches = zip(*(self._features[answer.row] for answer in self._answers), strict=True)
        features, audio = [widen(np.stack(rows)) for rows in branches], self._pool.audio[self._answered]
        counts = {"answers": len(self._answers), "recordings": len(np.unique(self._pool.recording[self._answered]))}
        with one_blas_thread():
            return counts | held_out_figures(self._answers, features, audio, self._seed)

    def _fit(self, answers: Sequence[Answer], index: np.ndarray) -> _Ridge:
        data = as_dataset(answers, [self._pool.vectors(index)])
        centre = balancing_weights(data.examples.label) @ data.features[0] / len(data)
        absent = data.absent and replace(data.absent, features=[data.absent.features[0] - centre])
        centred = replace(data, features=[data.features[0] - centre], absent=absent)
        weights = fit_ridge(centred, {}, USUAL_STRENGTH).parameters["layer0.weight"] * np.float32(GAIN)
        return _Ridge(data.examples.classes, weights, -centre @ weights)

    def _odds(self, label: str) -> np.ndarray:
        """(segment,) the log odds of `label`, against what is known not to be it and against the store at large."""
        yes = {a.row for a in self._answers if a.present and a.label == label}
        no = {a.row for a in self._answers if a.present or a.label == label} - yes
        sides = {"is": yes, "is not": no, "unknown": set(self._pool.row[self._stand_ins].tolist()) - yes - no}
        answers = [Answer(row, side, True) for side, rows in sides.items() for row in sorted(rows)]
        ridge = self._fit(answers, self._pool.find([answer.row for answer in answers]))
        halfway = GAIN * (0.5 - 1 / len(ridge.classes))  # between the targets of a yes and a no
        return np.concatenate(list(self._pool.times(ridge.weights[:, :1])))[:, 0] + (ridge.bias[0] - halfway)

    def _about_one(self, page: Selection, count: int, label: str) -> list[Suggestion]:
        """If the species is rare, the boundary lies among its best scores too, so the page is hits and near misses."""
        pool, chance = self._pool, sigmoid(self._odds(label))
        page.add(int(np.ceil(count * LIKELIEST_SHARE)), chance**2)
        # A detector needs ordinary sounds on its no side too, and a good encoder's near misses are few.
        new = round(count * np.interp(self._confirmed.count(label) / len(self._answers), (0.5, 1), NEW_SHARES))
        page.add(count - new - len(page.chosen), (chance * (1 - chance)) ** 2, chance)
        page.add(new, np.sqrt(pool.liveliness), pool.liveliness)
        return [Suggestion(int(pool.row[index]), label, float(chance[index])) for index in page.chosen]

    def _seek_rare_species(self, page: Selection, count: int, random: np.random.Generator) -> None:
        """Where most of a store is background, so is most of what the model doubts: the likeliest must be asked too."""
        yes_counts = np.array([self._confirmed.count(name) for name in self._species])
        places = round(count * np.interp(1 - yes_counts.sum() / len(self._answers), (0, 1), SOUGHT_SHARES))
        sought = np.argsort(yes_counts**2 * random.standard_exponential(len(yes_counts)))[:MOST_SOUGHT]
        chances = [sigmoid(self._odds(self._species[index])) ** 2 / int(yes_counts[index]) for index in sought]
        page.add(places, np.max(chances, axis=0))

    def _about_all(self, page: Selection, count: int, ridge: _Ridge, random: np.random.Generator) -> list[Suggestion]:
        """Active segments that lie between two classes, above all classes with few answers."""
        pool = self._pool
        self._seek_rare_species(page, count, random)
        rarity = 1 / np.array([1 + self._confirmed.count(name) for name in ridge.classes], np.float32)
        wanted = []
        for products in pool.times(ridge.weights):
            chances = softmax(products + ridge.bias)
            second, first = np.sort(chances)[:, -2:].T
            wanted.append((1 + LEAST_DOUBT - first + second) * (chances @ rarity))
        page.add(count - len(page.chosen), np.concatenate(wanted) * np.sqrt(pool.liveliness), pool.liveliness)
        chances = softmax(pool.vectors(np.array(page.chosen, int)) @ ridge.weights + ridge.bias)
        return [
            Suggestion(int(pool.row[index]), ridge.classes[own.argmax()], float(own.max()))
            for index, own in zip(page.chosen, chances, strict=True)
        ]
