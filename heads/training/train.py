"""`train`: labels and a store in, a head and honest figures out."""

import logging
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from featstore import DEFAULT_STORE, Store, StrPath, UsageError, one_blas_thread
from heads.data.dataset import Dataset, choose_entries, load_dataset
from heads.data.loading import load_examples, warn_of_unused_absent
from heads.data.maps import READ_ROWS, check_maps, load_maps
from heads.data.splits import Split
from heads.head import DEFAULT_HEAD, SETTINGS_FILE, Head
from heads.metrics import Scored
from heads.models.model import BLOCK_ROWS, Model
from heads.models.network import count_parameters
from heads.outputs import check_output_folder
from heads.score_metrics import every_segment
from heads.training.calibrate import cross_fit, fit_calibration, uncalibrated
from heads.training.design import MAP_CLASSIFIERS, Design, choose_head_design
from heads.training.fit import MOST_UNTHREADED_ROWS, Sample, fit
from heads.training.plan import Plan, make_plan
from heads.training.presence import with_presence
from heads.training.result import Training, held_out_metrics, seen
from heads.training.scaling import blocks

log = logging.getLogger("heads")
Tests = list[tuple[Model, Split]]  # each model with the split that it was fitted for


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
    complete: bool = False,
    seed: int = 0,
    out: StrPath | None = DEFAULT_HEAD,
    report: bool = True,
) -> Training:
    """Fit a head to cached features. No audio is decoded and no encoder is run.

    Figures come from heads that are fitted, and tuned, without the groups that they are tested on. The saved head is
    then fitted to all the labels allowed.

    Args:
        labels: A label file or a folder. By default the annotations beside the audio, else its class folders.
        features: The store's entries to use. By default the main entry of each backbone, and BirdNET's second.
        fusion: "fixed", "shared" or "sampling".
        classifier: "mlp", "ridge", or on a store with maps "prototype" or "attentive". "auto" is the MLP if a fusion is
            named; else inner validation chooses between ridge and kernel ridge.
        n_per_class: Train on at most this many segments of each class.
        class_from: "folder", "filename" or a column, where annotations and folders disagree on the class.
        group_by: "folder", "folder:N" or a regular expression on file names. Equal matches stay on one side of a split.
        complete: Every call is boxed, so the time outside the boxes is background.
        out: The folder to write, or None to write nothing.
        report: Also write report.html and its plots there.

    >>> train("features.zarr", "labels.csv").metrics["recording"]["accuracy"]
    0.78
    """
    design = choose_head_design(fusion, classifier)
    if seed < 0 or (n_per_class is not None and n_per_class < 1):
        raise UsageError(f"--seed {seed} or --n-per-class {n_per_class} is too low. Their least values are 0 and 1.")
    if out is not None:
        check_output_folder(Path(out), SETTINGS_FILE)
    opened = Store(store)
    entries = choose_entries(opened, features, fusion)
    if on_maps := design.classifier in MAP_CLASSIFIERS:
        check_maps(opened, entries)
    examples, source = load_examples(opened, labels, entries, group_by, class_from=class_from, complete=complete)
    log.info("Features: %s.", " + ".join(entries))
    if not (by_ridge := design.classifier in ("auto", "ridge")):
        warn_of_unused_absent(examples, f"the {design.classifier} classifier")

    plan = make_plan(examples, n_per_class, seed)
    pooled = load_dataset(opened, entries, plan.examples)
    data = load_maps(opened, entries, plan.examples) if on_maps else pooled
    with one_blas_thread() if len(data) <= MOST_UNTHREADED_ROWS else nullcontext():
        final, *folds = _fit_all(opened, entries, pooled, data, plan, design, seed)
        model, out_of_fold = final[0], _test(data, folds)
        if out_of_fold:
            calibration = fit_calibration(out_of_fold)
        elif examples.multi_label:  # bare logits have no zero point, so the training rows must stand in
            calibration = fit_calibration(Scored(plan.examples, model.logits(data.features))[plan.final.train])
            calibration = replace(calibration, thresholds=None)
        else:
            calibration = uncalibrated(examples.classes)
        if plan.given:
            tests, held_out, calibrations = [final], _test(data, [final]), [(plan.examples.group, calibration)]
        else:
            tests, held_out, calibrations = folds, out_of_fold, cross_fit(out_of_fold, seed) if out_of_fold else []
        whole = _test_every_segment(opened, entries, data, held_out, tests) if held_out else None

    chosen = {"layers": "ridge", "kernel": "kernel ridge"}[model.network.kind] if design.classifier == "auto" else None
    options = {"fusion": fusion, "classifier": chosen or design.classifier, "n_per_class": n_per_class, "seed": seed}
    options |= {"complete": complete}
    metrics = {
        "labels": source,
        "features": entries,
        **options,
        "multi_label": examples.multi_label,
        "calibrated": out_of_fold is not None,
        "parameters": count_parameters(model.parameters),
        "ridge_strength": model.ridge_strength,
        "branch_weights": {e: float(model.preparation[f"branch{i}.weight"][0]) for i, e in enumerate(entries)},
        "trained_on": plan.examples[plan.final.train].counts(),
        **held_out_metrics(examples.classes, plan.method, held_out, whole, calibrations),
    }
    if examples.absent and by_ridge:
        metrics["trained_on_absent"] = examples.absent[plan.absent[0]].counts()
    record = options | {"group_by": group_by} | seen(opened, plan.allowed)
    head = Head(examples.classes, opened.grid, {e: opened.signature(e) for e in entries}, model, calibration, record)
    training = Training(head, metrics, data, plan.final.train, held_out)
    if out is not None:
        training.save(Path(out), opened, report=report)
    return training


def _fit_all(
    store: Store, entries: list[str], pooled: Dataset, data: Dataset, plan: Plan, design: Design, seed: int
) -> Tests:
    """The head to save, then one for each fold."""
    splits = [plan.final, *plan.folds]
    samples = [Sample(split.train, seed, absent) for split, absent in zip(splits, plan.absent, strict=True)]
    models = next(fit(data, samples, [design]))
    tests = list(zip(models, splits, strict=True))
    noise = [store.background(entry) for entry in entries]
    return [(with_presence(model, pooled, split.train, noise, seed), split) for model, split in tests]


def _test(data: Dataset, tests: Tests) -> Scored | None:
    parts = [(model, split.test[block]) for model, split in tests for block in blocks(len(split.test))]
    if not parts:
        return None
    tested = np.concatenate([rows for _, rows in parts])
    logits = np.concatenate([model.logits(data[rows].features) for model, rows in parts])
    return Scored(data.examples[np.sort(tested)], logits[np.argsort(tested)])


def _test_every_segment(
    store: Store, entries: list[str], data: Dataset, held_out: Scored, tests: Tests
) -> Scored | None:
    """The quiet segments of the tested recordings too, each by the model that was tested on its group."""
    if (whole := every_segment(store, held_out.examples)) is None:
        return None
    logits = np.empty((len(whole), held_out.logits.shape[1]), np.float32)
    tested = [np.isin(whole.group, data.examples.group[split.test]) for _, split in tests]
    order, (array, step) = np.argsort(whole.row), ("map", READ_ROWS) if data.maps else ("features", BLOCK_ROWS)
    for block in np.split(order, range(step, len(order), step)):
        features = [store.features(entry, whole.row[block], array=array) for entry in entries]
        for (model, _), own in zip(tests, tested, strict=True):
            if own[block].any():
                logits[block[own[block]]] = model.logits([values[own[block]] for values in features])
    return Scored(whole, logits)
