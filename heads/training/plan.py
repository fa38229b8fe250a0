"""Which examples each of `train`'s fits learns from, and which it is tested on."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from featstore import UsageError, name_some
from heads.data.examples import Examples
from heads.data.splits import Split, cross_validation, draw, draw_absent, given_split, thin

log = logging.getLogger("heads")
FOLDS = 5


@dataclass(frozen=True)
class Plan:
    examples: Examples  # only those that some fit or test needs; the splits index these
    allowed: Examples  # all that the saved head's sample was drawn from
    final: Split  # the saved head's sample, and the labels' own test split if they have one
    folds: list[Split]  # within `allowed`; they calibrate, and with no split in the labels they give the figures
    absent: list[np.ndarray]  # for `final` and each fold, the indices into `examples.absent` that it learns from
    given: bool
    method: str


def make_plan(examples: Examples, n_per_class: int | None, seed: int) -> Plan:
    given = given_split(examples)
    allowed, test = given or Split(np.arange(len(examples)), np.empty(0, int))
    if untrained := [name for name, count in examples[allowed].counts().items() if not count["segments"]]:
        raise UsageError(f"{name_some(untrained)} is only in the test split. Give it training labels, or drop it.")
    inner = cross_validation(examples.label[allowed], examples.group[allowed], FOLDS, seed)
    splits = [Split(allowed, test), *(Split(allowed[fold.train], allowed[fold.test]) for fold in inner)]
    absent = [draw_absent(examples, split, n_per_class, seed) for split in splits]
    seen = replace(examples[allowed], absent=examples.absent and examples.absent[draw_absent(examples, splits[0])])
    groups = len(np.unique(examples.group))
    method = "the labels' test split" if given else f"{len(splits) - 1}-fold cross-validation over {groups} groups"

    if n_per_class is not None:  # a small sample of a huge store should not have to read all of it
        out_of_fold = np.sort(np.concatenate([test[:0], *(split.test for split in splits[1:])]))
        kept_test, kept_out_of_fold = thin(examples, test, seed), thin(examples, out_of_fold, seed)
        few, many = (kept_test, test) if given else (kept_out_of_fold, out_of_fold)  # those that give the figures
        if len(few) < len(many):
            method += f", on a random {len(few):,} of {len(many):,} held-out segments"
        kept = np.r_[kept_test, kept_out_of_fold]
        splits = [Split(draw(examples, s.train, n_per_class, seed), s.test[np.isin(s.test, kept)]) for s in splits]
        used = examples[splits[0].train].counts()
        if short := [f"{name} ({n['segments']})" for name, n in used.items() if n["segments"] < n_per_class]:
            log.warning("Fewer than %d segments, so all are used: %s.", n_per_class, name_some(short, 20))

    needed = np.unique(np.concatenate([rows for split in splits for rows in split]))
    final, *folds = (Split(*(np.searchsorted(needed, rows) for rows in split)) for split in splits)
    absent = [absent[0], *(rows for rows, fold in zip(absent[1:], folds, strict=True) if len(fold.test))]
    return Plan(examples[needed], seen, final, [f for f in folds if len(f.test)], absent, bool(given), method)
