"""`evaluate`: a saved head on labelled recordings that it has never seen."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from featstore import DEFAULT_STORE, Store, StrPath, UsageError, name_some
from heads.data.loading import load_examples
from heads.head import DEFAULT_HEAD, load_head
from heads.labels import class_key
from heads.metrics import Scored, summarise
from heads.prediction.sources import Scorer

log = logging.getLogger("heads")


def evaluate(
    labels: StrPath,
    *,
    head: StrPath = DEFAULT_HEAD,
    store: StrPath = DEFAULT_STORE,
    class_from: str | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Figures per segment and per recording, shaped like those of metrics.json.

    Recordings that the head was trained on, under any name, and others of their groups are left out. So are classes
    that it does not know. Only a head of `finetune` uses `device`.

    >>> evaluate("next_season.csv")["recording"]["accuracy"]
    0.74
    """
    loaded, opened = load_head(head), Store(store)
    loaded.check_store(opened)
    group_by = loaded.training["group_by"]
    examples, source = load_examples(opened, labels, loaded.entries, group_by, class_from=class_from, fewest_classes=1)

    hashes, group_names = set(loaded.training["recordings"]), set(loaded.training["groups"])
    trained = [index for index in np.unique(examples.recording) if opened.recordings[index].content_hash in hashes]
    named = [group for group, names in enumerate(examples.group_names) if names & group_names]
    seen = np.isin(examples.group, [*named, *examples.group[np.isin(examples.recording, trained)]])
    if seen.all():
        raise UsageError(
            "the head was trained on all these recordings, or on others of their groups. Give labels of new ones; "
            f"the cross-validated figures are in {head}/metrics.json."
        )
    if seen_count := len(np.unique(examples.recording[seen])):
        log.warning("Left out, as the head was trained on them or their groups: %d recordings.", seen_count)

    index_of = {class_key(name): index for index, name in enumerate(loaded.classes)}
    known = np.array([index_of.get(class_key(name), -1) for name in examples.classes])
    unknown = [name for name, index in zip(examples.classes, known, strict=True) if index < 0]
    examples = replace(examples, classes=loaded.classes, label=known[examples.label])
    examples = examples[~seen & (examples.label >= 0)]
    if not len(examples):
        raise UsageError(f"the head knows none of {name_some(unknown)}. Use its names: {name_some(loaded.classes)}.")
    if unknown:
        log.warning("Left out, as the head does not know them: %s.", name_some(unknown))

    scorer, order = Scorer(loaded, device), np.argsort(examples.row)  # in the store's order, each chunk is read once
    step = scorer.block_rows(opened)
    blocks = [
        scorer.stored_logits(opened, rows) for rows in np.split(examples.row[order], range(step, len(order), step))
    ]
    scored = Scored(examples, np.concatenate(blocks)[np.argsort(order)])
    return {
        "labels": source,
        "evaluation": "recordings that training never saw",
        "left_out": {"seen_recordings": seen_count, "unknown_classes": unknown},
        **summarise(scored),
    }
