"""What a backbone is: array code around frozen networks, and a recipe that says exactly what it computes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from featstore.arrays import Array
from featstore.audio.windows import View, Windows
from featstore.backbones.weights import WeightFiles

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
    int8: Literal["static", "dynamic"]


Run = Callable[[Network, Array], Array]


@dataclass(frozen=True)
class Request:
    """A backbone as the user asked for it."""

    name: str  # such as "mel@resnet50"
    encoder: str | None  # the timm model after "@"
    window_s: float
    weights: WeightFiles


@dataclass(frozen=True, eq=False)
class Backbone:
    name: str
    views: tuple[View, ...]
    recipes: Mapping[str, Recipe]  # one for each entry that it writes; the main entry has the backbone's name
    encode: Callable[[Windows, Run], Outputs]  # takes NumPy or torch arrays, and gives the same kind
