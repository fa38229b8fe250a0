"""SSL-Net's three fusions. A new one is a function and a line in `FUSIONS`.

Each branch is gated by all the others, which for two branches is the paper's form.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from featstore.arrays import Array, namespace, relu, sigmoid

TEMPERATURE = 1.0
_QUANTILES = (np.arange(16) + 0.5) / 16
LOGISTIC_QUANTILES = np.log(_QUANTILES / (1 - _QUANTILES)).tolist()

Uniform = Callable[[Array], Array]  # random values in (0, 1), shaped like its argument


def shared_mask(gate: Array, _uniform: Uniform | None) -> Array:
    return sigmoid(gate)


def sampling_mask(gate: Array, uniform: Uniform | None) -> Array:
    """A Gumbel-softmax sample over each feature's keep and drop logits; with no randomness, its expectation."""
    logits, width = relu(gate), gate.shape[-1] // 2
    margin = logits[..., :width] - logits[..., width:]
    # A softmax over two is the sigmoid of their difference, and the difference of two Gumbel draws is logistic.
    if uniform:
        return sigmoid((margin + uniform(margin).logit().to(margin.dtype)) / TEMPERATURE)
    return sum(sigmoid((margin + noise) / TEMPERATURE) for noise in LOGISTIC_QUANTILES) / len(LOGISTIC_QUANTILES)


class Fusion(NamedTuple):
    gate_outputs_per_feature: int
    mask: Callable[[Array, Uniform | None], Array] | None
    batch_norm: bool  # in the MLP after it, as the paper's parameter counts imply


FUSIONS = {
    "fixed": Fusion(0, None, batch_norm=True),
    "shared": Fusion(1, shared_mask, batch_norm=True),
    "sampling": Fusion(2, sampling_mask, batch_norm=False),
}


def join(branches: list[Array]) -> Array:
    return branches[0] if len(branches) == 1 else namespace(branches[0]).concatenate(branches, axis=-1)
