"""Which segments of one recording its events give to which class."""

from collections import defaultdict

import numpy as np

from heads.labels import Event
from heads.models.background import BACKGROUND, is_background
from heads.models.recordings import most_active


def segments_of(event: Event, start_s: np.ndarray, end_s: np.ndarray) -> np.ndarray:
    """The segments that hold half of the event or are half filled by it; failing that, the one that holds most."""
    assert event.start_s is not None and event.end_s is not None
    first, stop = np.searchsorted(end_s, event.start_s), np.searchsorted(start_s, event.end_s, "right")
    start_s, end_s = start_s[first:stop], end_s[first:stop]
    if first >= stop:
        return np.empty(0, int)
    overlap_s = np.minimum(end_s, event.end_s) - np.maximum(start_s, event.start_s)
    enough_s = np.minimum(end_s - start_s, event.end_s - event.start_s) / 2
    if event.end_s > event.start_s and overlap_s.max() <= 0:
        return np.empty(0, int)
    return first + np.flatnonzero(overlap_s >= np.minimum(enough_s, overlap_s.max()) - 1e-9)


def claim_segments(
    events: list[Event], start_s: np.ndarray, end_s: np.ndarray, activity: np.ndarray, *, complete: bool
) -> tuple[dict[str, set[int]], list[Event]]:
    """Each class's segments, and the events that lie past the end. Events with no label only keep background out.

    If the events are `complete`, the segments that none of them touches are background.
    """
    claimed: dict[str, set[int]] = defaultdict(set)
    marked, late = np.zeros(len(start_s), bool), []  # marked: some of a call may be heard there
    for event in events:
        quiet = is_background(event.label)
        if event.start_s is None or event.end_s is None:
            covered = np.arange(len(start_s)) if quiet else most_active(activity)
            marked |= not quiet
        elif not len(covered := segments_of(event, start_s, end_s)):
            late += [event] if event.label else []
        elif not quiet:
            marked[covered] = True
            marked[np.searchsorted(end_s, event.start_s, "right") : np.searchsorted(start_s, event.end_s)] = True
        if event.label:
            claimed[event.label].update(covered.tolist())
    heard = set(np.flatnonzero(marked).tolist())
    for label in filter(is_background, claimed):
        claimed[label] -= heard
    if complete:
        claimed[BACKGROUND] |= set(range(len(start_s))).difference(heard, *claimed.values())
    return {label: rows for label, rows in claimed.items() if rows}, late
