"""What a backbone is: array code around frozen networks, and a recipe that says exactly what it computes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from featstore.arrays import Array
from featstore.audio.windows import View, Windows
from featstore.backbones.weights import WeightFiles
from featstore.errors import UsageError

if TYPE_CHECKING:
    import torch

Recipe = dict[str, Any]
# Entry name -> array name ("features", "map") -> (segment, ...)
Outputs = dict[str, dict[str, Array]]


@dataclass(frozen=True, eq=False)
class Network:
    """A frozen torch module from one array to one array. Runtimes derive their fast forms from it."""

    recipe: Recipe
    build: Callable[[], "torch.nn.Module"]
    # "static": convolutions, with ranges calibrated on generated signals. "dynamic": matrix products, ranged per token.
    int8: Literal["static", "dynamic"] | None
    # Opens a network that came as an ONNX file, so that a CPU runs it as it is.
    open_on_cpu: Callable[[], Callable[[np.ndarray], np.ndarray]] | None = None


RunNetwork = Callable[[Network, Array], Array]


@dataclass(frozen=True)
class Request:
    """A backbone as the user asked for it."""

    name: str  # such as "mel@resnet50"
    encoder: str | None  # what follows "@": a timm model, or the name of an ONNX file
    window_s: float
    weights: WeightFiles

    def refuse_encoder(self) -> None:
        if self.encoder:
            kind = self.name.partition("@")[0]
            raise UsageError(f"'{self.name}' names an image encoder, but {kind} takes none. Give --backbone {kind}.")


@dataclass(frozen=True, eq=False)
class Backbone:
    name: str
    views: tuple[View, ...]
    recipes: Mapping[str, Recipe]  # one for each entry that it writes; the main entry has the backbone's name
    encode: Callable[[Windows, RunNetwork], Outputs]  # takes NumPy or torch arrays, and gives the same kind
    reduced: tuple[str, ...] = ("int8", "fp16")  # the precisions that it has beside fp32
