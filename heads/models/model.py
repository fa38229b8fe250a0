"""Stored features in, logits out: each branch's preparation, then the network."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from featstore.arrays import Array, flat, namespace
from heads.models.fusions import join
from heads.models.kernel import KernelNetwork
from heads.models.maps import AttentiveNetwork, MapNetwork, MapShape, PrototypeNetwork
from heads.models.network import Network, Parameters

BLOCK_ROWS = 2048
NETWORKS: dict[str, Any] = {cls.kind: cls for cls in (Network, KernelNetwork, PrototypeNetwork, AttentiveNetwork)}


def prepare(preparation: Parameters, branch: int, features: Array) -> Array:
    """(row, width) float32 -> the branch as the network takes it. Each step is there only if its arrays are."""
    name, x = f"branch{branch}", features
    if f"{name}.mean" in preparation:
        x = x - preparation[f"{name}.mean"]
        x *= preparation[f"{name}.scale"]
        length = namespace(x).linalg.vecdot(x, x) ** 0.5
        x *= (preparation[f"{name}.weight"] / (length + 1e-9))[:, None]
    if f"{name}.projection" in preparation:
        x = x @ preparation[f"{name}.projection"] + preparation[f"{name}.offset"]
    return x


def prepare_branches(preparation: Parameters, features: list[np.ndarray]) -> list[np.ndarray]:
    """`prepare` for every branch, from rows as the store holds them."""
    return [prepare(preparation, index, flat(values)) for index, values in enumerate(features)]


@dataclass(frozen=True)
class Model:
    preparation: Parameters
    network: Network
    parameters: Parameters
    ridge_strength: float | None = None

    @property
    def maps(self) -> tuple[MapShape, ...]:
        """Empty, unless the model takes feature maps in place of features."""
        return self.network.maps if isinstance(self.network, MapNetwork) else ()

    def branches(self, features: list[np.ndarray]) -> list[np.ndarray]:
        return self._prepared([flat(values) for values in features])

    def _prepared(self, features: list[Array]) -> list[Array]:
        if not self.maps:
            return [prepare(self.preparation, index, values) for index, values in enumerate(features)]
        steps = [prepare(self.preparation, i, shape.tokens(features[i])) for i, shape in enumerate(self.maps)]
        return [values.reshape(-1, width) for values, width in zip(steps, self.network.widths, strict=True)]

    def forward(self, features: list[Array]) -> Array:
        """`logits` of flat float32 rows, all at once. It runs on torch tensors too, if the model's arrays are such."""
        if self.maps:
            features = [
                shape.condense(values).reshape(-1, shape.width * shape.steps)
                for shape, values in zip(self.maps, features, strict=True)
            ]
        logits = self.network.logits(self.parameters, self._prepared(features))
        if "branch0.presence" not in self.preparation:
            return logits
        presence = self.preparation["branch0.presence_offset"]
        for index, values in enumerate(features):
            pooled = self.maps[index].pool(self.maps[index].condense(values)) if self.maps else values
            presence = presence + pooled @ self.preparation[f"branch{index}.presence"]
        return join([logits, presence])

    def logits(self, features: list[np.ndarray]) -> np.ndarray:
        """One array of rows for each branch -> (row, class), and after `train` one more column: call against noise."""
        blocks = (
            self.forward([flat(values[first : first + BLOCK_ROWS]) for values in features])
            for first in range(0, len(features[0]), BLOCK_ROWS)
        )
        return np.concatenate(list(blocks))

    def fused(self, features: list[np.ndarray]) -> np.ndarray:
        """What the classifier sees."""
        return self.network.fuse(self.parameters, self.branches(features))
