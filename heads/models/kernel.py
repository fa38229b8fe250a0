"""Ridge with curved boundaries: a row is described by its likeness to each training row."""

import math
from dataclasses import dataclass
from typing import ClassVar

from featstore.arrays import Array, namespace
from heads.models.network import Network, Parameters, TrainingMode, linear


def likeness(products: Array) -> Array:
    """Of rows with unit length: a Gaussian kernel, moved to be 0 for unrelated rows and 1 for equal ones."""
    return (namespace(products).exp(products) - 1) / (math.e - 1)


@dataclass(frozen=True)
class KernelNetwork(Network):
    kind: ClassVar[str] = "kernel"

    def logits(self, parameters: Parameters, branches: list[Array], training: TrainingMode | None = None) -> Array:
        return linear(likeness(self.fuse(parameters, branches) @ parameters["rows"]), parameters, "layer0")
