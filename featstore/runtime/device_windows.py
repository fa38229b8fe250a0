"""Resampling and cutting on an accelerator, with the CPU resampler's own filter."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from featstore.arrays import constant
from featstore.audio.cut import FILTER_REACH_SAMPLES, Span
from featstore.audio.windows import View, first_samples, resample

LEAST_PERIOD_SAMPLES = 128  # of the lower rate; shorter periods make a matrix product too thin to be quick
MOST_PERIOD_SAMPLES = 4096


def _period(from_hz: int, to_hz: int) -> tuple[int, int, int]:
    """Input and output samples after which the filter repeats, and its reach in input samples."""
    common, lower_hz = math.gcd(from_hz, to_hz), min(from_hz, to_hz)
    repeats = math.ceil(LEAST_PERIOD_SAMPLES * common / lower_hz)
    reach = math.ceil(FILTER_REACH_SAMPLES * from_hz / lower_hz)
    return from_hz // common * repeats, to_hz // common * repeats, reach


def _filter_matrix(from_hz: int, to_hz: int) -> np.ndarray:
    """(input sample, output sample) for one period, measured from the resampler's response to impulses."""
    step, outputs, reach = _period(from_hz, to_hz)
    lead = math.ceil(reach / step)
    slot = 2 * lead + 2  # periods from one impulse to the next, so that responses do not overlap
    taps = np.arange(step + 2 * reach)
    impulses = np.zeros((len(taps), slot * step), np.float32)
    impulses[taps, lead * step - reach + taps] = 1
    responses = resample(impulses.ravel(), from_hz, to_hz).reshape(len(taps), slot, outputs)
    return responses[:, lead]


def cut_on_device(span: Span, window_s: float, views: list[View], device: torch.device) -> dict[View, Tensor]:
    """The waves of `windows_of`, to rounding."""
    native = _upload(span.samples, device)
    resampled: dict[int, Tensor] = {span.rate_hz: native}
    waves = {}
    for view in views:
        if view.rate_hz not in resampled:
            resampled[view.rate_hz] = _resample(span, native, view.rate_hz)
        samples, firsts = resampled[view.rate_hz], first_samples(span, window_s, view)
        before, after = max(0, -firsts[0]), max(0, firsts[-1] + view.samples - len(samples))
        if before or after:
            samples = functional.pad(samples, (before, after))
        waves[view] = samples.unfold(0, view.samples, 1)[_upload(firsts + before, device)]
    return waves


def _resample(span: Span, native: Tensor, to_hz: int) -> Tensor:
    step, outputs, reach = _period(span.rate_hz, to_hz)
    if max(step, outputs) > MOST_PERIOD_SAMPLES:  # rates with no common measure, such as 44,101 Hz
        return _upload(resample(span.samples, span.rate_hz, to_hz), native.device)
    padded = functional.pad(native, (reach, reach + step))
    blocks = padded.unfold(0, step + 2 * reach, step) @ constant(native, _filter_matrix, span.rate_hz, to_hz)
    return blocks.flatten()[: math.floor(len(native) * to_hz / span.rate_hz + 0.5)]


def _upload(values: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(values)
    if device.type != "cuda":
        return tensor.to(device)
    pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
    np.copyto(pinned.numpy(), values)  # torch's own copy would start a thread team in each decoder
    return pinned.to(device, non_blocking=True)
