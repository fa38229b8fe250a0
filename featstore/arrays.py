"""The few operations that NumPy and torch spell differently.

Front ends and heads are written once against these. They run in NumPy on a CPU, which spares the import of
torch, and in torch on an accelerator or under autograd.
"""

import sys
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import numpy as np

Array = Any  # a numpy.ndarray or a torch.Tensor
BLOCK_SIDE = 32


def namespace(x: Array) -> Any:
    """The module that `x` belongs to."""
    return np if isinstance(x, np.ndarray) else sys.modules["torch"]


def constant(like: Array, make: Callable[..., np.ndarray], *args: Hashable) -> Array:
    """`make(*args)`, computed once and kept on the device of `like`."""
    return _constant(namespace(like), like.device, make, args)


@cache
def _constant(xp: Any, device: Any, make: Callable[..., np.ndarray], args: tuple[Hashable, ...]) -> Array:
    return xp.asarray(np.ascontiguousarray(make(*args)), device=device)


def banded_product(x: Array, make: Callable[..., np.ndarray], *args: Hashable) -> Array:
    """`x @ make(*args)`, for a matrix whose columns each cover a few neighbouring rows. A CPU skips the zeros."""
    if not isinstance(x, np.ndarray):
        return x @ constant(x, make, *args)
    return np.concatenate([x[..., rows] @ block for rows, block in _blocks(make, args)], axis=-1)


@cache
def _blocks(make: Callable[..., np.ndarray], args: tuple[Hashable, ...]) -> list[tuple[slice, np.ndarray]]:
    matrix, blocks = make(*args), []
    for columns in np.array_split(matrix, max(1, min(matrix.shape) // BLOCK_SIDE), axis=1):
        used = np.flatnonzero(columns.any(axis=1))
        blocks.append((rows := slice(used[0], used[-1] + 1), np.ascontiguousarray(columns[rows])))
    return blocks


def frames(x: Array, length: int, hop: int) -> Array:
    """A view (..., frame, length) of the last axis."""
    if isinstance(x, np.ndarray):
        return np.lib.stride_tricks.sliding_window_view(x, length, axis=-1)[..., ::hop, :]
    return x.unfold(-1, length, hop)


def pad(x: Array, before: int, after: int) -> Array:
    """Add zeros to both ends of the last axis."""
    length = x.shape[-1]
    padded = namespace(x).zeros((*x.shape[:-1], before + length + after), dtype=x.dtype, device=x.device)
    padded[..., before : before + length] = x
    return padded


def sort(x: Array) -> Array:
    """Sort along the last axis."""
    return np.sort(x) if isinstance(x, np.ndarray) else x.sort().values


def largest(x: Array, count: int) -> Array:
    """The `count` largest values along the last axis, in no order. NumPy's partition is slow where most are equal."""
    return np.sort(x)[..., -count:] if isinstance(x, np.ndarray) else x.topk(count, sorted=False).values


def take(x: Array, indices: Array) -> Array:
    """Pick along the last axis; `indices` has as many axes as `x`, and broadcasts."""
    return np.take_along_axis(x, indices, -1) if isinstance(x, np.ndarray) else x.take_along_dim(indices, -1)


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x) if isinstance(x, np.ndarray) else x.sigmoid()


def relu(x: Array) -> Array:
    return np.maximum(x, 0) if isinstance(x, np.ndarray) else x.relu()


def widen(values: np.ndarray, *, known_finite: bool = False) -> np.ndarray:
    """float16 -> float32, exactly. Moving the bits takes a third of the time of NumPy's own cast."""
    if values.dtype != np.float16:
        return values
    if not known_finite and (
        values.view(np.int16).max(initial=0) >= 0x7C00 or values.view(np.uint16).max(initial=0) >= 0xFC00
    ):
        return values.astype(np.float32)  # NaN or infinity, of either sign, would come out as a number
    bits = values.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # the copies of the sign that reach into the exponent
    widened = bits.view(np.float32)
    widened *= np.float32(2.0**112)  # the difference between the exponents' biases
    return widened


def flat(features: np.ndarray) -> np.ndarray:
    """(row, ...) -> (row, feature) float32."""
    return widen(features.reshape(len(features), -1)).astype(np.float32, copy=False)
