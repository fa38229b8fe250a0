"""The segment grid, and cutting a stream of samples along it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from featstore.audio.decode import Audio
from featstore.errors import AudioError, UsageError

WINDOW_LIMITS_S = (0.2, 60.0)
SHORTEST_HOP_S = 0.01
SPAN_S = 36.0
MOST_SEGMENTS_PER_SPAN = 36
# Spans begin on this clock. Every backbone's rate is a multiple of it, so a span can be resampled on its own
# and still land on the samples that resampling the whole file would give.
SPAN_CLOCK_HZ = 50
# The resampler's filter reaches about 92 samples of the lower rate to each side.
FILTER_REACH_SAMPLES = 128
LOWEST_MODEL_RATE_HZ = 8000


def to_samples(seconds: float, rate_hz: int) -> int:
    """The nearest whole number of samples; halves round up."""
    return math.floor(seconds * rate_hz + 0.5)


@dataclass(frozen=True)
class Grid:
    """Segments of `window_s` seconds, one every `hop_s` seconds."""

    window_s: float = 3.0
    hop_s: float = 3.0

    def __post_init__(self) -> None:
        low, high = WINDOW_LIMITS_S
        if not low <= self.window_s <= high:
            raise UsageError(
                f"a window of {self.window_s:g} s is out of range. Give --window from {low:g} to {high:g}."
            )
        if not SHORTEST_HOP_S <= self.hop_s <= self.window_s:
            raise UsageError(
                f"a hop of {self.hop_s:g} s is out of range. "
                f"Give --hop from {SHORTEST_HOP_S:g} to the window's {self.window_s:g}, so that no audio is skipped."
            )

    @property
    def segments_per_span(self) -> int:
        return min(max(1, int(SPAN_S / self.hop_s)), MOST_SEGMENTS_PER_SPAN)

    def start_s(self, index: int) -> float:
        return round(index * self.hop_s, 6)


@dataclass(frozen=True)
class Span:
    """Consecutive segments of one file, with their samples and a margin on both sides."""

    samples: np.ndarray
    rate_hz: int
    offset_s: float  # where samples[0] lies in the file
    start_s: np.ndarray
    end_s: np.ndarray


def cut(audio: Audio, grid: Grid, context_s: float = 0.0) -> Iterator[Span]:
    """Cover a file with segments, holding only one span in memory.

    The last segment is moved back to end with the file, so only a file shorter than a window needs padding.
    `context_s` is how much audio a backbone needs beyond each end of a segment.
    """
    rate = audio.sample_rate_hz
    window = to_samples(grid.window_s, rate)
    margin = math.ceil(rate * (context_s + FILTER_REACH_SAMPLES / min(rate, LOWEST_MODEL_RATE_HZ)))
    tick = rate // math.gcd(rate, SPAN_CLOCK_HZ)
    held, held_from, index = np.empty(0, np.float32), 0, 0

    def first_sample(segment: int) -> int:
        return to_samples(grid.start_s(segment), rate)

    def span_begin(start: int) -> int:
        return max(0, start - margin) // tick * tick

    def span(starts_s: list[float]) -> Span:
        begin, end = span_begin(to_samples(starts_s[0], rate)), to_samples(starts_s[-1], rate) + window + margin
        ends_s = np.minimum(np.add(starts_s, grid.window_s), (held_from + len(held)) / rate).round(6)
        return Span(held[begin - held_from : end - held_from], rate, begin / rate, np.array(starts_s), ends_s)

    per_span = grid.segments_per_span
    for block in audio.blocks:
        held = np.concatenate([held, block]) if len(held) else block
        while first_sample(index + per_span - 1) + window + margin <= held_from + len(held):
            yield span([grid.start_s(i) for i in range(index, index + per_span)])
            index += per_span
            keep_from = span_begin(first_sample(index - 1))  # the moved last segment may start before the next
            held, held_from = held[keep_from - held_from :], keep_from

    total = held_from + len(held)
    if total == 0:
        raise AudioError("it holds no samples")
    starts_s = []
    while first_sample(index) + window <= total:
        starts_s.append(grid.start_s(index))
        index += 1
    if index == 0 or first_sample(index - 1) + window < total:
        starts_s.append(round(max(0, total - window) / rate, 6))
    if starts_s:
        yield span(starts_s)
