"""`evaluate`: a saved head on labelled recordings that it has never seen."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from featstore import DEFAULT_STORE, Store, StrPath, UsageError, name_some
from heads.data.examples import Examples
from heads.data.groups import has_seen
from heads.data.loading import load_examples, warn_of_unused_absent
from heads.head import DEFAULT_HEAD, load_head
from heads.labels import class_key
from heads.metrics import Scored, all_figures
from heads.models.background import is_background
from heads.prediction.sources import Scorer
from heads.score_metrics import every_segment, score_figures

log = logging.getLogger("heads")


def evaluate(
    labels: StrPath,
    *,
    head: StrPath = DEFAULT_HEAD,
    store: StrPath = DEFAULT_STORE,
    class_from: str | None = None,
    complete: bool = False,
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
    examples, source = load_examples(
        opened, labels, loaded.entries, group_by, class_from=class_from, complete=complete, head_classes=loaded.classes
    )
    warn_of_unused_absent(examples, "these figures")

    trained_on, members = has_seen(loaded.training), np.unique(np.c_[examples.recording, examples.group], axis=0)
    met = [group for index, group in members if trained_on(opened.recordings[index], examples.group_names[group])]
    seen = np.isin(examples.group, met)
    if seen.all():
        raise UsageError(
            "the head was trained on all these recordings, or on others of their groups. Give labels of new ones; "
            f"the cross-validated figures are in {head}/metrics.json."
        )
    if seen_count := len(np.unique(examples.recording[seen])):
        log.warning("Left out, as the head was trained on them or their groups: %d recordings.", seen_count)

    index_of = {class_key(name): index for index, name in enumerate(loaded.classes)}
    quiet = [*np.flatnonzero(~loaded.calibration.species), -1][0]  # background goes by many names
    known = np.array([index_of.get(class_key(name), quiet if is_background(name) else -1) for name in examples.classes])
    unknown = [name for name, index in zip(examples.classes, known, strict=True) if index < 0]
    others = None if examples.others is None else np.append(known, -1)[examples.others]
    examples = replace(examples, classes=loaded.classes, label=known[examples.label], others=others, absent=None)
    examples = examples[~seen & (examples.label >= 0)]
    if not len(examples):
        raise UsageError(f"the head knows none of {name_some(unknown)}. Use its names: {name_some(loaded.classes)}.")
    if unknown:
        log.warning("Left out, as the head does not know them: %s.", name_some(unknown))

    scorer, everything = Scorer(loaded, device), every_segment(opened, examples)
    scored, whole = _score(scorer, opened, examples), _score(scorer, opened, everything) if everything else None
    return {
        "labels": source,
        "evaluation": "recordings that training never saw",
        "left_out": {"seen_recordings": seen_count, "unknown_classes": unknown},
        **all_figures(scored),
        "scores": score_figures(scored, whole, [(examples.group, loaded.calibration)]),
    }


def _score(scorer: Scorer, store: Store, examples: Examples) -> Scored:
    order, step = np.argsort(examples.row), store.block_rows(scorer.paths)  # in this order, each chunk is read once
    parts = np.split(examples.row[order], range(step, len(order), step))
    blocks = [scorer.logits(list(store.block(scorer.paths, rows).values())) for rows in parts]
    return Scored(examples, np.concatenate(blocks)[np.argsort(order)])
