"""Batches of equally long windows, as backbones take them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import soxr

from featstore.arrays import Array, namespace, pad
from featstore.audio.cut import Span, to_samples

T = TypeVar("T")


class View(NamedTuple):
    """The audio that a backbone takes: `length_s` seconds at `rate_hz`, centred on the segment."""

    rate_hz: int
    length_s: float

    @property
    def samples(self) -> int:
        return to_samples(self.length_s, self.rate_hz)


@dataclass
class Windows:
    """The same segments in every view that is needed."""

    window_s: float
    waves: dict[View, Array]  # each (segment, sample), float32
    real_s: Array  # (segment,) seconds of each that are not padding
    firsts: dict[View, np.ndarray] = field(default_factory=dict)  # where each begins, if all are cut from one span
    _computed: dict[Hashable, Any] = field(default_factory=dict)
    _before: dict[Hashable, Any] = field(default_factory=dict)  # what was computed for the segment before this one
    _advance: dict[View, int] = field(default_factory=dict)  # samples from that segment to this one

    def __len__(self) -> int:
        return len(self.real_s)

    def __getitem__(self, rows: slice) -> "Windows":
        return Windows(self.window_s, {view: wave[rows] for view, wave in self.waves.items()}, self.real_s[rows])

    def one_by_one(self) -> Iterator["Windows"]:
        """Each segment of a span alone, able to take over the frames that it shares with the one before."""
        before: dict[Hashable, Any] = {}
        for row in range(len(self)):
            single = self[row : row + 1]
            single._before, before = before, single._computed
            single._advance = {view: int(firsts[row] - firsts[row - 1]) for view, firsts in self.firsts.items() if row}
            yield single

    def at(self, rate_hz: int) -> Array:
        """The segments themselves, at this rate."""
        return self.waves[View(rate_hz, self.window_s)]

    def shared(self, compute: Callable[["Windows"], T]) -> T:
        """`compute(self)`, done once however many backbones ask for it."""
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        return self._computed[compute]

    def shared_frames(self, compute: Callable[["Windows"], Array], rate_hz: int, hop_samples: int) -> Array:
        """`shared`, for a (segment, frame, ...) result whose frames each depend on their own samples alone.

        With a hop of 100 frames, all but the last 100 are the previous segment's, and `compute` gets only the samples
        of those 100. That tail is kept too, so that a mel spectrogram and its power spectrum share it.
        """
        view, before = View(rate_hz, self.window_s), self._before.get(compute)
        shift, misfit = divmod(self._advance.get(view, 0), hop_samples)
        if compute not in self._computed and before is not None and not misfit and 0 < shift < before.shape[1]:
            first = (before.shape[1] - shift) * hop_samples
            tail = Windows(self.window_s, {view: self.waves[view][:, first:]}, self.real_s)
            fresh = self._computed.setdefault((view, first), tail).shared(compute)
            self._computed[compute] = namespace(fresh).concatenate([before[:, shift:], fresh], axis=1)
        return self.shared(compute)


def resample(samples: np.ndarray, from_hz: int, to_hz: int) -> np.ndarray:
    return samples if from_hz == to_hz else soxr.resample(samples, from_hz, to_hz, "HQ")


def first_samples(span: Span, window_s: float, view: View) -> np.ndarray:
    """Where each of the span's windows begins in its resampled samples. Negative before the start of the file."""
    shift = to_samples(span.offset_s, view.rate_hz) + to_samples((view.length_s - window_s) / 2, view.rate_hz)
    return np.array([to_samples(start_s, view.rate_hz) - shift for start_s in span.start_s])


def windows_of(span: Span, window_s: float, views: Iterable[View]) -> Windows:
    """Resample a span, once for each rate, and cut its windows. Zeros stand for what lies outside the file."""
    resampled: dict[int, np.ndarray] = {}
    waves, firsts_by_view = {}, {}
    for view in views:
        if view.rate_hz not in resampled:
            resampled[view.rate_hz] = resample(span.samples, span.rate_hz, view.rate_hz)
        samples, firsts = resampled[view.rate_hz], first_samples(span, window_s, view)
        before, after = max(0, -firsts[0]), max(0, firsts[-1] + view.samples - len(samples))
        if before or after:
            samples = pad(samples, before, after)
        waves[view] = np.stack([samples[first : first + view.samples] for first in firsts + before])
        firsts_by_view[view] = firsts
    return Windows(window_s, waves, (span.end_s - span.start_s).astype(np.float32), firsts_by_view)
