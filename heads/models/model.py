"""Stored features in, logits out: each branch's preparation, then the network."""

from dataclasses import dataclass

import numpy as np

from featstore.arrays import Array, namespace
from heads.models.network import Network, Parameters

BLOCK_ROWS = 2048


def prepare(preparation: Parameters, branch: int, features: Array) -> Array:
    """(row, width) float32 -> the branch as the network takes it. Each step is there only if its arrays are."""
    name, x = f"branch{branch}", features
    if f"{name}.mean" in preparation:
        x = (x - preparation[f"{name}.mean"]) * preparation[f"{name}.scale"]
        length = namespace(x).einsum("ij,ij->i", x, x) ** 0.5
        x *= (preparation[f"{name}.weight"] / (length + 1e-9))[:, None]
    if f"{name}.projection" in preparation:
        x = x @ preparation[f"{name}.projection"] + preparation[f"{name}.offset"]
    return x


def flat(features: np.ndarray) -> np.ndarray:
    return features.reshape(len(features), -1).astype(np.float32, copy=False)


@dataclass(frozen=True)
class Model:
    preparation: Parameters
    network: Network
    parameters: Parameters
    ridge_strength: float | None = None

    def branches(self, features: list[np.ndarray]) -> list[np.ndarray]:
        return [prepare(self.preparation, index, flat(values)) for index, values in enumerate(features)]

    def forward(self, features: list[Array]) -> Array:
        """`logits` of flat float32 rows, all at once. It runs on torch tensors too, if the model's arrays are such."""
        branches = [prepare(self.preparation, index, values) for index, values in enumerate(features)]
        return self.network.logits(self.parameters, branches)

    def logits(self, features: list[np.ndarray]) -> np.ndarray:
        """One array of rows for each branch -> (row, class)."""
        blocks = (
            self.forward([flat(values[first : first + BLOCK_ROWS]) for values in features])
            for first in range(0, len(features[0]), BLOCK_ROWS)
        )
        return np.concatenate(list(blocks))

    def fused(self, features: list[np.ndarray]) -> np.ndarray:
        """What the classifier sees."""
        return self.network.fuse(self.parameters, self.branches(features))
