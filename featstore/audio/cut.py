"""The segment grid, and cutting a stream of samples along it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from featstore.audio.decode import RATE_LIMITS_HZ, Audio
from featstore.errors import AudioError, UsageError

WINDOW_LIMITS_S = (0.2, 60.0)
SHORTEST_HOP_S = 0.01
TOUCH_S = 1e-4  # times are rounded, so windows that meet may seem a hair apart, or to overlap by one
SPEED_LIMITS = (0.02, 100.0)
MOST_CHANNELS = 1024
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
    """Segments of `window_s` seconds, one every `hop_s` seconds, of a file's `channel` played at `speed`.

    The window and the hop are seconds as played, which is what an encoder hears: at a speed of 0.1, a window of 3 s
    covers 0.3 s of the file.
    """

    window_s: float = 3.0
    hop_s: float = 3.0
    speed: float = 1.0
    channel: int | None = None  # counted from 1; None is the mean of them all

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
        low, high = SPEED_LIMITS
        if not low <= self.speed <= high:
            raise UsageError(f"a speed of {self.speed:g} is out of range. Give --speed from {low:g} to {high:g}.")
        if self.channel is not None and not 1 <= self.channel <= MOST_CHANNELS:
            raise UsageError(f"channel {self.channel} is out of range. Give --channel from 1 to {MOST_CHANNELS}.")

    def played_rate_hz(self, rate_hz: int) -> int:
        return to_samples(self.speed, rate_hz)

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


def resume_from_s(grid: Grid, context_s: float, first_segment: int) -> float:
    """A time in the file that is safely before every sample that `cut` needs from this segment on."""
    # The played rate is rounded, by 0.5% at most. The margin and the span clock take under 3 s at the lowest rate.
    return max(0.0, (0.99 * grid.start_s(first_segment - 1) - context_s - 3) * grid.speed)


def cut(audio: Audio, grid: Grid, context_s: float = 0.0, first_segment: int = 0) -> Iterator[Span]:
    """Cover a file with segments, holding only one span in memory.

    The last segment is moved back to end with the file, so only a file shorter than a window needs padding.
    `context_s` is how much audio a backbone needs beyond each end of a segment. Times and rates are as played.
    `first_segment` is the start of a span at which to resume; `audio` must begin no later than `resume_from_s`.
    """
    rate = grid.played_rate_hz(audio.sample_rate_hz)
    if not RATE_LIMITS_HZ[0] <= rate <= RATE_LIMITS_HZ[1]:
        raise AudioError(
            f"at a speed of {grid.speed:g} it plays at {rate:,} Hz; the limits are "
            f"{RATE_LIMITS_HZ[0]} and {RATE_LIMITS_HZ[1]:,} Hz"
        )
    window = to_samples(grid.window_s, rate)
    margin = math.ceil(rate * (context_s + FILTER_REACH_SAMPLES / min(rate, LOWEST_MODEL_RATE_HZ)))
    tick = rate // math.gcd(rate, SPAN_CLOCK_HZ)
    held, held_from, index = np.empty(0, np.float32), audio.first_sample, first_segment

    def first_sample(segment: int) -> int:
        return to_samples(grid.start_s(segment), rate)

    def span_begin(start: int) -> int:
        return max(0, start - margin) // tick * tick

    def span(starts_s: list[float]) -> Span:
        begin, end = span_begin(to_samples(starts_s[0], rate)), to_samples(starts_s[-1], rate) + window + margin
        ends_s = np.minimum(np.add(starts_s, grid.window_s), (held_from + len(held)) / rate).round(6)
        return Span(held[begin - held_from : end - held_from], rate, begin / rate, np.array(starts_s), ends_s)

    def samples_needed() -> int:
        return first_sample(index + per_span - 1) + window + margin

    per_span, total, unjoined = grid.segments_per_span, held_from, []
    for block in audio.blocks:
        unjoined.append(block)
        total += len(block)
        if span_begin(first_sample(index - 1)) < total < samples_needed():  # at a high rate, a span is many blocks
            continue
        held, unjoined = np.concatenate([held, *unjoined]), []
        while samples_needed() <= total:
            yield span([grid.start_s(i) for i in range(index, index + per_span)])
            index += per_span
        # The moved last segment may start before the next one would.
        spent = min(span_begin(first_sample(index - 1)) - held_from, len(held))
        held, held_from = held[spent:], held_from + spent

    held = np.concatenate([held, *unjoined])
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
