"""A fusion and a classifier, as a function of named arrays.

In training, every array has a first axis over heads, which is how many are fitted at once.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Protocol

import numpy as np

from featstore.arrays import Array, relu
from heads.models.fusions import FUSIONS, join

Parameters = dict[str, Array]
NORM_EPSILON = 1e-5
STATISTICS = ("norm.mean", "norm.variance")  # kept with the parameters, but not learned


class TrainingMode(Protocol):
    """What differs while a network is being trained."""

    def uniform(self, like: Array) -> Array: ...

    def drop_out(self, x: Array) -> Array: ...

    def batch_norm(self, x: Array, parameters: Parameters) -> Array: ...


@dataclass(frozen=True)
class Network:
    kind: ClassVar[str] = "layers"
    widths: tuple[int, ...]  # of the branches
    classes: int
    fusion: str = "fixed"
    hidden: tuple[int, ...] = (128,)  # none for a linear classifier

    @property
    def batch_norm(self) -> bool:
        """By the paper's parameter counts, only an MLP with one hidden layer has it."""
        return len(self.hidden) == 1 and FUSIONS[self.fusion].batch_norm

    def linear_layers(self) -> dict[str, tuple[int, int]]:
        total, per_feature = sum(self.widths), FUSIONS[self.fusion].gate_outputs_per_feature
        gates = {f"gate{i}": (total - width, per_feature * width) for i, width in enumerate(self.widths) if per_feature}
        return gates | {f"layer{i}": pair for i, pair in enumerate(pairwise([total, *self.hidden, self.classes]))}

    def initial_parameters(self, seed: int) -> Parameters:
        random, parameters = np.random.default_rng(seed), {}
        for name, (inputs, outputs) in self.linear_layers().items():
            for kind, rows in (("weight", inputs), ("bias", 1)):
                parameters[f"{name}.{kind}"] = (2 * random.random((rows, outputs), np.float32) - 1) / math.sqrt(inputs)
        if self.batch_norm:
            for kind, value in (("weight", 1), ("bias", 0), ("mean", 0), ("variance", 1)):
                parameters[f"norm.{kind}"] = np.full((1, self.hidden[0]), value, np.float32)
        return parameters

    def fuse(self, parameters: Parameters, branches: list[Array], training: TrainingMode | None = None) -> Array:
        if (mask := FUSIONS[self.fusion].mask) is None:
            return join(branches)
        gates = [linear(join(branches[:i] + branches[i + 1 :]), parameters, f"gate{i}") for i in range(len(branches))]
        uniform = training.uniform if training else None
        return join([branch * mask(gate, uniform) for branch, gate in zip(branches, gates, strict=True)])

    def logits(self, parameters: Parameters, branches: list[Array], training: TrainingMode | None = None) -> Array:
        x = self.fuse(parameters, branches, training)
        for index in range(len(self.hidden)):
            x = linear(x, parameters, f"layer{index}")
            if self.batch_norm and training:
                x = training.batch_norm(x, parameters)
            elif self.batch_norm:
                gain = parameters["norm.weight"] / (parameters["norm.variance"] + NORM_EPSILON) ** 0.5
                x = (x - parameters["norm.mean"]) * gain + parameters["norm.bias"]
            x = training.drop_out(relu(x)) if training else relu(x)
        return linear(x, parameters, f"layer{len(self.hidden)}")


def linear(x: Array, parameters: Parameters, name: str) -> Array:
    return x @ parameters[f"{name}.weight"] + parameters[f"{name}.bias"]


def count_parameters(parameters: Parameters) -> int:
    return sum(values.size for name, values in parameters.items() if name not in STATISTICS)
