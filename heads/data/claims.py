"""Which segments of one recording its events give to which class, and which they deny to it."""

from collections import defaultdict

import numpy as np

from heads.labels import Event
from heads.models.background import BACKGROUND, is_background
from heads.models.recordings import most_active

ROUNDING_S = 0.006  # a spreadsheet may keep only two decimals of a segment's times
Claims = dict[str, set[int]]  # each class's segments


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


def _answered(event: Event, start_s: np.ndarray, end_s: np.ndarray) -> set[int]:
    """The one segment, if any, that a yes or a no is about. A call may lie in the part that a neighbour lacks."""
    if event.present is None or event.start_s is None or event.end_s is None:
        return set()
    near = range(*np.searchsorted(start_s, [event.start_s - ROUNDING_S, event.start_s + ROUNDING_S]))
    return {index for index in near if abs(end_s[index] - event.end_s) <= ROUNDING_S}


def _touched(event: Event, start_s: np.ndarray, end_s: np.ndarray) -> range:
    if event.start_s is None or event.end_s is None:
        return range(len(start_s))
    return range(np.searchsorted(end_s, event.start_s, "right"), np.searchsorted(start_s, event.end_s))


def reached_by_others(events: list[Event], label: str, start_s: np.ndarray, end_s: np.ndarray) -> set[int]:
    """The segments in which a species other than `label` may be heard, by the yes rows among `events`."""
    others = (e for e in events if e.present is not False and e.label not in (label, "") and not is_background(e.label))
    return {index for event in others for index in _touched(event, start_s, end_s)}


def claim_segments(
    events: list[Event], start_s: np.ndarray, end_s: np.ndarray, activity: np.ndarray, *, complete: bool
) -> tuple[Claims, list[Event]]:
    """Each class's segments, and the events that lie past the end. Events with no label only keep background out.

    If the events are `complete`, the segments that none of them touches are background.
    """
    claimed: Claims = defaultdict(set)
    heard: set[int] = set()  # some of a call may be heard there
    answered_quiet: set[int] = set()
    late = []
    for event in (event for event in events if event.present is not False):
        quiet = is_background(event.label)
        if covered := _answered(event, start_s, end_s):
            answered_quiet |= covered if quiet else set()
        elif event.start_s is None:
            covered = set(range(len(start_s)) if quiet else most_active(activity).tolist())
        elif not (covered := set(segments_of(event, start_s, end_s).tolist())):
            late += [event] if event.label else []
        if covered and not quiet:
            heard.update(covered, _touched(event, start_s, end_s))
        if event.label:
            claimed[event.label] |= covered
    for label, denied in deny_segments(events, start_s, end_s)[0].items():
        claimed[label] -= denied
    # A segment that was listened to is quiet even if its neighbour is not.
    answered_quiet.difference_update(*(held for label, held in claimed.items() if not is_background(label)))
    for label in filter(is_background, claimed):
        claimed[label] -= heard - answered_quiet
    if complete:  # "not this species" may well be another
        doubted = [_touched(event, start_s, end_s) for event in events if event.present is False]
        claimed[BACKGROUND] |= set(range(len(start_s))).difference(heard, *claimed.values(), *doubted)
    return {label: rows for label, rows in claimed.items() if rows}, late


def deny_segments(events: list[Event], start_s: np.ndarray, end_s: np.ndarray) -> tuple[Claims, list[Event]]:
    """The segments that the no rows among `events` deny to each class, and the no rows that lie past the end.

    A no on exactly one segment always holds. Any other gives way where a timed yes of its class reaches.
    """
    answered: Claims = defaultdict(set)
    spanned: Claims = defaultdict(set)
    late = []
    for event in (event for event in events if event.present is False and event.label):
        if covered := _answered(event, start_s, end_s):
            answered[event.label] |= covered
        elif event.start_s is None or event.end_s is None:
            spanned[event.label].update(range(len(start_s)))
        else:
            inside = np.flatnonzero((start_s >= event.start_s - ROUNDING_S) & (end_s <= event.end_s + ROUNDING_S))
            covered = set((inside if len(inside) else segments_of(event, start_s, end_s)).tolist())
            spanned[event.label] |= covered
            late += [] if covered else [event]
    for event in events:
        if event.present is not False and event.start_s is not None and event.label in spanned:
            spanned[event.label].difference_update(_touched(event, start_s, end_s), segments_of(event, start_s, end_s))
    denied = {label: answered[label] | spanned[label] for label in sorted({*answered, *spanned})}
    return {label: rows for label, rows in denied.items() if rows}, late
