"""Seconds of each series in each stretch of time, in bounded memory: the stretches widen as the span grows."""

import math
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

MOST_BINS = 360
# Each divides the next, so that bins can be joined. Past the last, they double.
BIN_WIDTHS_S = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 24 * 3600)


def _no_seconds() -> dict[Hashable, dict[int, float]]:
    return defaultdict(lambda: defaultdict(float))


class Timeline:
    def __init__(self) -> None:
        self.bin_s, self.first_s, self.last_s = BIN_WIDTHS_S[0], math.inf, -math.inf
        self._seconds = _no_seconds()

    def add(self, series: Hashable, start_s: np.ndarray, end_s: np.ndarray) -> None:
        """Count spans that are in order and do not overlap."""
        self.first_s, self.last_s = min(self.first_s, start_s[0]), max(self.last_s, end_s[-1])
        while self.last_s - self.first_s > MOST_BINS * self.bin_s:
            self._widen()
        bins = np.arange(int(start_s[0] // self.bin_s), math.ceil(end_s[-1] / self.bin_s) + 1)
        total_s = np.r_[0, np.cumsum(end_s - start_s)]
        so_far_s = np.interp(bins * self.bin_s, np.c_[start_s, end_s].ravel(), np.c_[total_s[:-1], total_s[1:]].ravel())
        for index, seconds in zip(bins.tolist(), np.diff(so_far_s).tolist(), strict=False):
            self._seconds[series][index] += seconds

    def _widen(self) -> None:
        wider_s = next((width for width in BIN_WIDTHS_S if width > self.bin_s), 2 * self.bin_s)
        narrow, self._seconds = self._seconds, _no_seconds()
        for series, bins in narrow.items():
            for index, seconds in bins.items():
                self._seconds[series][index * self.bin_s // wider_s] += seconds
        self.bin_s = wider_s

    @property
    def _bins(self) -> range:
        return range(int(self.first_s // self.bin_s), math.ceil(self.last_s / self.bin_s))

    @property
    def edges_s(self) -> np.ndarray:
        return np.array([*self._bins, self._bins.stop]) * self.bin_s

    def seconds(self, series: Hashable) -> np.ndarray:
        return np.array([self._seconds[series][index] for index in self._bins], float)
