"""A class's precision at a threshold, from answers to a random sample of a fixed head's detections."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import betaincinv

from featstore import DEFAULT_STORE, Recording, Store, StrPath, UsageError
from heads.data.groups import group_of, has_seen
from heads.head import DEFAULT_HEAD, Head, load_head
from heads.intervals import TAIL
from heads.reviewing.detections import Shortlist, class_index, detect
from heads.reviewing.labels_file import DEFAULT_LABELS
from heads.reviewing.learner import Suggestion
from heads.reviewing.ledger import Ledger

LARGEST_SAMPLE = 5000


@dataclass(frozen=True)
class Estimate:
    label: str
    threshold: float
    detections: int  # how many the sample stands for
    left_out: int  # detections in recordings that the head was trained on, or in their groups
    yes: int
    no: int
    skipped: int
    precision: float | None  # None before the first answer
    low: float
    high: float


@dataclass(frozen=True)
class Sample:
    label: str
    threshold: float
    detections: int
    left_out: int
    order: list[Suggestion]

    def estimate(self, verdict: Callable[[int, str], bool | None], skipped: Collection[int] = ()) -> Estimate:
        """Counts up to the first segment that was neither answered nor skipped: later answers were not drawn by lot."""
        counts: Counter[bool | None] = Counter()
        for offer in self.order:
            if (present := verdict(offer.row, self.label)) is None and offer.row not in skipped:
                break
            counts[present] += 1
        yes, no, unsure = counts[True], counts[False], counts[None]
        figures = yes / (yes + no) if yes + no else None, *interval(yes, no, unsure)
        return Estimate(self.label, self.threshold, self.detections, self.left_out, yes, no, unsure, *figures)


def interval(yes: int, no: int, skipped: int = 0) -> tuple[float, float]:
    """Clopper and Pearson's. People skip the hard ones, so skips count as no for the low end and yes for the high."""
    low = betaincinv(yes, no + skipped + 1, TAIL) if yes else 0.0
    high = betaincinv(yes + skipped + 1, no, 1 - TAIL) if no else 1.0
    return float(low), float(high)


def draw_sample(head: Head, store: Store, label: str, threshold: float, seed: int = 0) -> Sample:
    """The segments that `heads predict --min-score` gives to `label`, shuffled.

    A segment's lot depends on its audio and not on its row or score, so the order outlasts `compact`, and the sample
    at one threshold shares its answers with that at another.
    """
    if not 0 <= threshold <= 1:
        raise UsageError(f"a threshold of {threshold:g} is out of range. Give a fraction from 0 to 1, such as 0.5.")
    index, shortlist, trained_on = class_index(head, label), Shortlist(LARGEST_SAMPLE), has_seen(head.training)
    left_out, copies = 0, Counter[str]()
    for found in detect(head, store, threshold):
        recording, own = store.recordings[found.recording], found.label == index
        copies[recording.content_hash] += 1
        if trained_on(recording, _group_names(head, store, recording)):
            left_out += int(own.sum())
        elif own.any():
            random = np.random.default_rng([seed, int(recording.content_hash, 16), copies[recording.content_hash]])
            lots = random.random(recording.segment_count)[found.row[own] - recording.first_segment]
            shortlist.add(lots, found.row[own], found.score[own])
    return Sample(head.classes[index], threshold, shortlist.added, left_out, shortlist.in_order(head.classes[index]))


def _group_names(head: Head, store: Store, recording: Recording) -> list[str]:
    with suppress(UsageError):  # a name that the pattern does not fit is in none of its groups
        if group_by := head.training["group_by"]:
            return [group_of(store, recording, group_by)]
    return []


def estimate_precision(
    label: str,
    threshold: float,
    *,
    labels: StrPath = DEFAULT_LABELS,
    head: StrPath = DEFAULT_HEAD,
    store: StrPath = DEFAULT_STORE,
    skipped: Collection[int] = (),
) -> Estimate:
    """The share of a head's detections that are right, with a 95% interval, from the answers of `review`.

    Args:
        labels: The answers. Only those at the start of the random order that the page's Precision tab offers count.
        skipped: Rows of the store that could not be judged. Any other segment with no answer ends the sample.

    >>> estimate = estimate_precision("Bananaquit", 0.7)
    >>> estimate.precision, round(estimate.low, 2), round(estimate.high, 2), estimate.detections
    (0.9, 0.78, 0.97, 4210)
    """
    if not Path(labels).is_file():
        raise UsageError(
            f"there are no answers at '{labels}'. Give some in the Precision tab of `heads review --head`."
        )
    opened = Store(store)
    answers = Ledger(Path(labels), opened)
    return draw_sample(load_head(head), opened, label, threshold).estimate(answers.verdict, set(skipped))
