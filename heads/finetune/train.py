"""`finetune`: labels and a store's images in, a head with encoders of its own out."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

import featstore
from featstore import DEFAULT_STORE, Store, StrPath, UsageError, digest
from heads.data.dataset import Dataset, choose_entries
from heads.data.examples import Examples
from heads.data.loading import load_examples, warn_of_unused_absent
from heads.data.splits import Split, draw_absent
from heads.finetune.checkpoint import CHECKPOINT_FILE, Checkpoint
from heads.finetune.division import divide
from heads.finetune.images import Images
from heads.finetune.schedule import best_epoch
from heads.head import DEFAULT_HEAD, SETTINGS_FILE, Head, check_images
from heads.metrics import Scored
from heads.models.network import Network
from heads.outputs import check_output_folder
from heads.training.calibrate import fit_calibration, uncalibrated
from heads.training.result import Training, held_out_metrics, seen

log = logging.getLogger("heads")


def finetune(
    store: StrPath = DEFAULT_STORE,
    labels: StrPath | None = None,
    *,
    features: str | Iterable[str],
    class_from: str | None = None,
    n_per_class: int | None = None,
    group_by: str | None = None,
    complete: bool = False,
    epochs: int = 30,
    seed: int = 0,
    device: str = "auto",
    weights: Mapping[str, StrPath] | None = None,
    out: StrPath = DEFAULT_HEAD,
    report: bool = True,
    progress: bool = False,
) -> Training:
    """Train the entries' encoders and a linear classifier on cached images. No audio is decoded.

    The saved head is the one that was tested: it never saw the test groups. Other arguments are as in `train`.

    Args:
        features: Entries extracted with `images=True`. Each has its own encoder, and their vectors are joined.
        n_per_class: Use at most this many segments of each class, for training and validation together.
        epochs: The total. A run goes on from the checkpoint in `out`, so a larger number extends a finished one.
        weights: Where the encoders' first weights are now, if the store was made with files that have moved.
        report: Also write report.html.

    >>> finetune("features.zarr", "labels.csv", features="mel-high,mel-low").metrics["parameters"]
    22375574
    """
    for option, value, least in (("epochs", epochs, 1), ("seed", seed, 0), ("n-per-class", n_per_class, 1)):
        if value is not None and value < least:
            raise UsageError(f"--{option} {value} is too low. Give {least} or more.")
    folder = Path(out)
    check_output_folder(folder, CHECKPOINT_FILE if (folder / CHECKPOINT_FILE).exists() else SETTINGS_FILE)
    opened = Store(store)
    entries = choose_entries(opened, features, None)
    check_images(opened, entries)
    signatures = {entry: opened.signature(entry) for entry in entries}
    examples, source = load_examples(opened, labels, entries, group_by, class_from=class_from, complete=complete)
    if examples.multi_label:
        raise UsageError(
            "some segments have several species, and `heads finetune` learns one a segment. Use `heads train`."
        )
    warn_of_unused_absent(examples, "`heads finetune`")
    division = divide(examples, n_per_class, seed)
    settings = {"features": entries, "n_per_class": n_per_class, "seed": seed, "group_by": group_by}
    recipes = [asdict(opened.grid), *(signature.recipe for signature in signatures.values())]
    settings["the digest of the recipes"] = digest(recipes)[:12]
    settings["the digest of the labels"] = digest([_identify(opened, examples[part]) for part in division[:2]])[:12]

    from heads.finetune.descent import Descent  # torch is slow to import
    from heads.finetune.network import Encoders, WholeNetwork

    chosen = featstore.torch_device(device)
    branches = featstore.pretrained_encoders(signatures, opened.grid.window_s, weights or {}, f"'{opened.name}'")
    classifier = Network(tuple(s.probe[0].size for s in signatures.values()), len(examples.classes), hidden=())
    network = WholeNetwork(Encoders(branches, chosen), classifier, seed)
    log.info(
        "Training %s on %s: %d segments, with %d for validation and %d for the test.",
        *(" + ".join(entries), chosen, len(division.train), len(division.validation), len(division.test)),
    )
    descent = Descent(network, Images(opened, entries, examples.row), examples.label, division, seed, progress)
    descent.run(epochs, Checkpoint(folder / CHECKPOINT_FILE, settings))

    pooled, ms_per_sample = descent.pooled(np.arange(len(examples)))
    model = network.model()
    scored = Scored(examples, model.logits(pooled))
    held_out, validated = scored[division.test] if len(division.test) else None, len(division.validation) > 0
    calibration = fit_calibration(scored[division.validation]) if validated else uncalibrated(examples.classes)
    sample = np.union1d(division.train, division.validation)
    options = {"fusion": None, "classifier": "finetuned", "n_per_class": n_per_class, "seed": seed, "epochs": epochs}
    metrics: dict[str, Any] = {
        "labels": source,
        "features": entries,
        **options,
        "complete": complete,
        "multi_label": False,
        "calibrated": validated,
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "branch_weights": dict.fromkeys(entries, 1.0),
        "device": chosen.type,
        "ms_per_sample": ms_per_sample,
        "samples_per_s": 1000 / ms_per_sample,
        "best_epoch": best_epoch(descent.history),
        "history": [asdict(epoch) for epoch in descent.history],
        "trained_on": examples[sample].counts(),
        "of_which_validation": examples[division.validation].counts() if len(division.validation) else {},
        **held_out_metrics(examples.classes, division.method, held_out, None, [(examples.group, calibration)]),
    }
    absent = examples.absent and examples.absent[draw_absent(examples, Split(division.allowed, division.test))]
    record = options | {"group_by": group_by} | seen(opened, replace(examples[division.allowed], absent=absent))
    head = Head(examples.classes, opened.grid, signatures, model, calibration, record, network.encoders.arrays())
    data = Dataset(examples, [values.astype(np.float16) for values in pooled])
    training = Training(head, metrics, data, sample, held_out)
    training.save(folder, opened, report=report)
    return training


def _identify(store: Store, examples: Examples) -> list[tuple[str, float, str]]:
    """What each example is, whatever its file's name and its row in the store."""
    return [
        (store.recordings[recording].content_hash, float(store.segments.start_s[row]), examples.classes[label])
        for recording, row, label in zip(examples.recording, examples.row, examples.label, strict=True)
    ]
