"""How many answers the order of `heads review` saves, with known labels standing in for the listener.

usage: python benchmarks/active_learning.py DATA_FOLDER [--work FOLDER] [--backbone denoised] [--plot FILE.png]

DATA_FOLDER has `recordings.csv` with the columns file, species and fold. Each fold in turn is the test set, and the
others are extracted into a store of their own, which is all that the learner sees. The answer for a segment is its
recording's species. Every order is judged by the head that `heads train` would fit to its first answers.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import featstore
from heads.data.dataset import Dataset, choose_entries, load_dataset
from heads.data.examples import find_examples
from heads.labels import Event, Labels
from heads.metrics import Scored
from heads.models.recordings import most_active
from heads.reviewing.learner import Answer, Learner
from heads.score_metrics import average_precision_and_auc
from heads.text import text_table
from heads.training.design import Design
from heads.training.fit import Sample, fit

PAGE = 12
SIZES, ONE_SPECIES_SIZES = (24, 48, 72, 96, 120, 150, 192, 240, 300), (12, 24, 48, 72, 96)
ORDERS = ("suggested", "active and spread", "random")
Curves = dict[str, np.ndarray]  # for each order: (seed, run, size, figure)


@dataclass(frozen=True)
class Fold:
    store: featstore.Store
    entries: list[str]
    pool: Dataset  # every segment of `store`, in its order
    test: Dataset  # the segments that `heads train` would test: the most active of each recording


def load_folds(data: Path, work: Path, backbone: str, weights: dict[str, str]) -> list[Fold]:
    with open(data / "recordings.csv", encoding="utf-8", newline="") as stream:
        recordings = list(csv.DictReader(stream))

    def extracted(name: str, part: list[dict[str, str]], span_s: tuple[float, ...]) -> tuple[featstore.Store, Dataset]:
        path = work / f"{backbone}-{name}.zarr"
        featstore.extract([data / r["file"] for r in part], path, backbones=[backbone], weights=weights)
        store, labels = featstore.Store(path), Labels("", data, [Event(r["file"], r["species"], *span_s) for r in part])
        entries = choose_entries(store, (), None)
        return store, load_dataset(store, entries, find_examples(store, labels, entries))

    folds = []
    for fold in sorted({r["fold"] for r in recordings}):
        store, pool = extracted(f"pool{fold}", [r for r in recordings if r["fold"] != fold], (0, 1e9))
        test = extracted(f"test{fold}", [r for r in recordings if r["fold"] == fold], ())[1]
        assert len(pool) == store.segment_count
        folds.append(Fold(store, choose_entries(store, (), None), pool[np.argsort(pool.examples.row)], test))
    return folds


def unaided_orders(fold: Fold, seed: int) -> dict[str, np.ndarray]:
    """The orders that need no model. In the stronger, recordings take turns to give one of their active segments."""
    random, count = np.random.default_rng(seed), len(fold.pool)
    turn = np.full(count, np.inf)
    for recording in fold.store.recordings:
        active = recording.rows.start + most_active(fold.store.segments.activity[recording.rows])
        turn[random.permutation(active)] = np.arange(len(active))
    return {"active and spread": np.lexsort((random.random(count), turn)), "random": random.permutation(count)}


def suggested_order(learner: Learner, answer: Callable[[int], Answer], start: list[int], count: int) -> np.ndarray:
    rows = list(start)
    while len(rows) < count:
        learner.fit([answer(row) for row in rows])
        rows += [suggestion.row for suggestion in learner.suggest(PAGE, ())]
    return np.array(rows)


def test_logits(fold: Fold, rows: np.ndarray, names: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Each class's logits on the test set, from the default head on `rows` with these class `names`."""
    classes, label = np.unique(names, return_inverse=True)
    data = fold.pool[rows]
    data = replace(data, examples=replace(data.examples, classes=classes.tolist(), label=label))
    order = np.lexsort((-data.examples.activity, label, data.examples.group))  # as `find_examples` leaves them
    (model,) = next(fit(data, [Sample(order, seed)], [Design(classifier="auto")]))
    return dict(zip(classes.tolist(), model.logits(fold.test.features).T, strict=True))


def name_every_species(fold: Fold, learner: Learner, seed: int) -> dict[str, list]:
    """For each order and size, the accuracy per segment and per recording."""
    names, unknown = np.array(fold.pool.examples.classes)[fold.pool.examples.label], np.full(len(fold.test), -1e3)
    suggested = suggested_order(learner, lambda row: Answer(row, str(names[row]), True), [], SIZES[-1])

    def accuracies(rows: np.ndarray) -> list[float]:
        logits = test_logits(fold, rows, names[rows], seed)
        classes = list(dict.fromkeys([*fold.test.examples.classes, *logits]))  # either side may lack some
        columns = np.column_stack([logits.get(name, unknown) for name in classes])
        scored = Scored(replace(fold.test.examples, classes=classes), columns)
        return [scored.figures()["accuracy"], scored.per_recording().figures()["accuracy"]]

    orders = {"suggested": suggested} | unaided_orders(fold, seed)
    return {name: [accuracies(order[:size]) for size in SIZES] for name, order in orders.items()}


def find_one_species(fold: Fold, learner: Learner, seed: int, species: str) -> dict[str, list]:
    """For each order and size, the average precision and the count of yes. All start from the same one yes."""
    examples = fold.pool.examples
    present = examples.label == examples.classes.index(species)
    truth = fold.test.examples.label == fold.test.examples.classes.index(species)
    recording = np.random.default_rng(seed).choice(np.unique(examples.recording[present]))
    first = int(np.where(examples.recording == recording, examples.activity, -np.inf).argmax())
    orders = {name: np.r_[first, order[order != first]] for name, order in unaided_orders(fold, seed).items()}
    orders["suggested"] = suggested_order(
        learner, lambda row: Answer(row, species, bool(present[row])), [first], ONE_SPECIES_SIZES[-1]
    )

    def figures(rows: np.ndarray) -> list[float]:
        logits = test_logits(fold, rows, np.where(present[rows], species, "background"), seed)
        return [average_precision_and_auc(logits[species], truth)[0], present[rows].sum()]

    return {name: [figures(order[:size]) for size in ONE_SPECIES_SIZES] for name, order in orders.items()}


def simulate(folds: list[Fold], seeds: range, one_species_seeds: int) -> tuple[Curves, Curves]:
    every, one = (defaultdict(lambda: defaultdict(list)) for _ in range(2))
    for seed in seeds:
        for fold in folds:
            learner = Learner(fold.store, fold.entries, seed)
            for name, curve in name_every_species(fold, learner, seed).items():
                every[name][seed].append(curve)
            shared = sorted(set(fold.pool.examples.classes) & set(fold.test.examples.classes))
            for species in shared if seed in seeds[:one_species_seeds] else ():
                for name, curve in find_one_species(fold, learner, seed, species).items():
                    one[name][seed].append(curve)
    every, one = ({name: np.array(list(runs[name].values())) for name in ORDERS} for runs in (every, one))
    return every, one


def mean_and_error(curve: np.ndarray, figure: int) -> tuple[np.ndarray, np.ndarray]:
    """For each size. The standard error is over seeds, so it says nothing of other recordings."""
    by_seed = curve[..., figure].mean(axis=1)
    return by_seed.mean(axis=0), by_seed.std(axis=0, ddof=min(1, len(by_seed) - 1)) / len(by_seed) ** 0.5


def panels(every: Curves, one: Curves) -> list[tuple[str, tuple[int, ...], dict[str, np.ndarray]]]:
    """The title, the sizes and each order's (mean or error, size)."""
    shown = [
        ("All species: accuracy per segment, %", SIZES, every, 0, 100),
        ("All species: accuracy per recording, %", SIZES, every, 1, 100),
        ("One species: average precision, %", ONE_SPECIES_SIZES, one, 0, 100),
        ("One species: answers that are yes", ONE_SPECIES_SIZES, one, 1, 1),
    ]
    return [
        (title, sizes, {name: scale * np.array(mean_and_error(curves[name], figure)) for name in ORDERS})
        for title, sizes, curves, figure, scale in shown
        if curves["random"].size
    ]


def plot(every: Curves, one: Curves, path: Path) -> None:
    from matplotlib.figure import Figure

    from heads.plot_style import ACCENT, AMBER, GREY, MARKERS, RULE

    figure = Figure(figsize=(9, 6.4), layout="constrained")
    for axes, (title, sizes, lines) in zip(figure.subplots(2, 2).flat, panels(every, one), strict=False):
        for (name, (mean, error)), colour, marker in zip(lines.items(), (ACCENT, AMBER, GREY), MARKERS, strict=True):
            axes.plot(sizes, mean, color=colour, marker=marker, markersize=4, label=name)
            axes.fill_between(sizes, mean - 2 * error, mean + 2 * error, color=colour, alpha=0.15, linewidth=0)
        if sizes == SIZES:
            axes.axhline(lines["random"][0][-1], color=GREY, linestyle=":", label=f"{SIZES[-1]} random answers")
        axes.set_title(title, loc="left", fontsize=11)
        axes.set(xlabel="answers", xlim=(0, None))
        axes.grid(color=RULE)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, help="Keep the stores here, for the next run.")
    parser.add_argument("--backbone", default="denoised")
    parser.add_argument("--weights", help="The backbone's weights file.")
    parser.add_argument("--first-seed", type=int, default=200, help="The method was chosen on seeds below 200.")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--one-species-seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    weights = {options.backbone: options.weights} if options.weights else {}
    with tempfile.TemporaryDirectory() as scratch:
        folds = load_folds(options.data.resolve(), options.work or Path(scratch), options.backbone, weights)
        with featstore.one_blas_thread():
            seeds = range(options.first_seed, options.first_seed + options.seeds)
            every, one = simulate(folds, seeds, options.one_species_seeds)
    for title, sizes, lines in panels(every, one):
        rows = [[name, *(f"{m:.1f} ±{e:.1f}" for m, e in line.T)] for name, line in lines.items()]
        print(f"{title}\n{text_table(['answers', *map(str, sizes)], rows)}\n")
    if options.plot:
        plot(every, one, options.plot)


if __name__ == "__main__":
    main()
