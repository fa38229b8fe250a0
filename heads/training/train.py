"""`train`: labels and a store in, a head and honest figures out."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from featstore import DEFAULT_STORE, Store, StrPath, UsageError, name_some
from heads.data.dataset import Dataset, choose_entries, load_dataset
from heads.data.loading import load_examples
from heads.data.splits import cross_validation, draw, given_split
from heads.head import DEFAULT_HEAD, SETTINGS_FILE, Head
from heads.metrics import Scored, summarise
from heads.models.background import species_mask
from heads.models.calibration import Calibration
from heads.models.network import count_parameters
from heads.models.scores import fit_gain
from heads.outputs import check_output_folder, write_json
from heads.training.design import choose_design
from heads.training.fit import Sample, fit

log = logging.getLogger("heads")
FOLDS = 5


@dataclass(frozen=True)
class Training:
    head: Head
    metrics: dict[str, Any]  # as in metrics.json
    data: Dataset
    trained_on: np.ndarray  # the indices into `data` that the saved head was fitted to
    held_out: Scored | None  # None if no class has two groups


def train(
    store: StrPath = DEFAULT_STORE,
    labels: StrPath | None = None,
    *,
    features: str | Iterable[str] = (),
    fusion: str | None = None,
    classifier: str = "auto",
    n_per_class: int | None = None,
    class_from: str | None = None,
    group_by: str | None = None,
    seed: int = 0,
    out: StrPath | None = DEFAULT_HEAD,
    report: bool = True,
) -> Training:
    """Fit a head to cached features. No audio is decoded and no encoder is run.

    Figures come from heads that are fitted, and tuned, without the groups that they are tested on. The saved head is
    then fitted to all the labels allowed.

    Args:
        labels: A CSV or a folder of class folders. By default the class folders of the store's recordings.
        features: The store's entries to use. By default the main entry of each backbone.
        fusion: "fixed", "shared" or "sampling".
        classifier: "mlp" or "ridge"; "auto" is the MLP if a fusion is named, else ridge.
        n_per_class: Train on at most this many segments of each class.
        class_from: "folder", "filename" or a column, where annotations and folders disagree on the class.
        group_by: "folder", "folder:N" or a regular expression on file names. Equal matches stay on one side of a split.
        out: The folder to write, or None to write nothing.
        report: Also write report.html and its plots there.

    >>> train("features.zarr", "labels.csv").metrics["recording"]["accuracy"]
    0.78
    """
    design = choose_design(fusion, classifier)
    if seed < 0 or (n_per_class is not None and n_per_class < 1):
        raise UsageError(f"--seed {seed} or --n-per-class {n_per_class} is too low. Their least values are 0 and 1.")
    if out is not None:
        check_output_folder(Path(out), SETTINGS_FILE)
    opened = Store(store)
    entries = choose_entries(opened, features, fusion)
    examples, source = load_examples(opened, labels, entries, group_by, class_from=class_from)
    log.info("Features: %s.", " + ".join(entries))

    if given := given_split(examples):
        splits, allowed, method = [given] if len(given.test) else [], given.train, "the labels' test split"
    else:
        splits, allowed = list(cross_validation(examples.label, examples.group, FOLDS, seed)), np.arange(len(examples))
        method = f"{len(splits)}-fold cross-validation over {len(np.unique(examples.group))} groups"
    if untrained := [name for name, count in examples[allowed].counts().items() if not count["segments"]]:
        raise UsageError(f"{name_some(untrained)} is only in the test split. Give it training labels, or drop it.")
    samples = [Sample(draw(examples, rows, n_per_class, seed), seed) for rows in [allowed, *(s.train for s in splits)]]
    used = examples[samples[0].rows].counts()
    if short := [f"{name} ({n['segments']})" for name, n in used.items() if n["segments"] < (n_per_class or 0)]:
        log.warning("Fewer than %d segments, so all are used: %s.", n_per_class, name_some(short, 20))

    data = load_dataset(opened, entries, examples)
    model, *fold_models = next(fit(data, samples, [design]))
    held_out, gains = None, {"segment": 1.0, "recording": 1.0}
    if splits:
        tested = np.concatenate([split.test for split in splits])
        logits = np.concatenate([m.logits(data[s.test].features) for m, s in zip(fold_models, splits, strict=True)])
        held_out = Scored(examples[np.sort(tested)], logits[np.argsort(tested)])
        groups = len(np.unique(held_out.examples.group))
        for level, scored in (("segment", held_out), ("recording", held_out.per_recording())):
            gains[level] = fit_gain(scored.logits, scored.examples.label, groups)[0]

    options = {"fusion": fusion, "classifier": design.classifier, "n_per_class": n_per_class, "seed": seed}
    metrics = {
        "labels": source,
        "features": entries,
        **options,
        "parameters": count_parameters(model.parameters),
        "branch_weights": {e: float(model.preparation[f"branch{i}.weight"][0]) for i, e in enumerate(entries)},
        "trained_on": used,
        "evaluation": method if held_out else None,
        **(summarise(held_out) if held_out else {}),
    }
    metrics["not_evaluated"] = [name for name in used if name not in metrics.get("segment", {}).get("classes", {})]
    if metrics["not_evaluated"]:
        log.warning("Trained but not evaluated, with no second group: %s.", name_some(metrics["not_evaluated"], 20))

    seen = {opened.recordings[index].content_hash for index in np.unique(examples.recording[allowed])}
    groups_seen = {name for group in np.unique(examples.group[allowed]) for name in examples.group_names[group]}
    record = options | {"group_by": group_by, "recordings": sorted(seen), "groups": sorted(groups_seen)}
    head = Head(
        examples.classes,
        opened.grid,
        {e: opened.signature(e) for e in entries},
        model,
        Calibration(species_mask(examples.classes), gains),
        record,
    )
    training = Training(head, metrics, data, samples[0].rows, held_out)
    if out is not None:
        head.save(Path(out))
        write_json(Path(out, "metrics.json"), metrics)
        if report:
            from heads.report.head_report import write_head_report  # matplotlib is slow to import

            write_head_report(Path(out), opened, training)
    return training
