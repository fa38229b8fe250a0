"""Classifiers that look at a feature map step by step, and so can pick a short call out of its segment."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

from featstore.arrays import Array, namespace
from heads.models.fusions import join
from heads.models.network import Network, Parameters, TrainingMode, linear

QUERIES = 4
PROTOTYPES_PER_CLASS, MOST_PROTOTYPES = 12, 2048
SIMILARITY_GAIN = 10.0


class MapShape(NamedTuple):
    width: int  # channels times frequencies
    steps: int  # in time, once condensed
    pooling: str  # "max" or "mean": how the backbone pools this map into its features

    def pool(self, maps: Array) -> Array:
        return namespace(maps).amax(maps, axis=-1) if self.pooling == "max" else maps.mean(axis=-1)

    def condense(self, maps: Array) -> Array:
        """Flat maps, whole or already condensed -> (row, width, step)."""
        length = maps.shape[1] // self.width
        maps = maps.reshape(-1, self.width, length)
        if length == self.steps:
            return maps
        bounds = pairwise(step * length // self.steps for step in range(self.steps + 1))
        return namespace(maps).stack([self.pool(maps[..., first:stop]) for first, stop in bounds], axis=-1)

    def tokens(self, maps: Array) -> Array:
        """Flat maps -> (row and step, width)."""
        return self.condense(maps).swapaxes(1, 2).reshape(-1, self.width)


@dataclass(frozen=True)
class MapNetwork(Network):
    """Each branch, whose width is that of all its steps, is summarised over time. One linear layer classifies."""

    hidden: tuple[int, ...] = ()
    maps: tuple[MapShape, ...] = ()

    def probe_sizes(self, width: int) -> tuple[int, int]:
        """For steps of this width: how many learned vectors they are compared with, and the summary's width."""
        raise NotImplementedError

    def summarise(self, steps: Array, matches: Array, probes: Array) -> Array:
        """(..., row, step, width), and their products with the (..., width, probe) vectors -> (..., row, summary)."""
        raise NotImplementedError

    def linear_layers(self) -> dict[str, tuple[int, int]]:
        widths = [width // shape.steps for width, shape in zip(self.widths, self.maps, strict=True)]
        probes = {f"probes{index}": (width, self.probe_sizes(width)[0]) for index, width in enumerate(widths)}
        return probes | {"layer0": (sum(self.probe_sizes(width)[1] for width in widths), self.classes)}

    def initial_parameters(self, seed: int) -> Parameters:
        parameters = super().initial_parameters(seed)
        return {name: values for name, values in parameters.items() if name.endswith("weight") or "layer" in name}

    def fuse(self, parameters: Parameters, branches: list[Array], training: TrainingMode | None = None) -> Array:
        summaries = []
        for index, (x, shape) in enumerate(zip(branches, self.maps, strict=True)):
            probes, heads = parameters[f"probes{index}.weight"], x.shape[:-2]
            width, count = probes.shape[-2:]
            matches = (x.reshape(*heads, -1, width) @ probes).reshape(*heads, -1, shape.steps, count)
            summaries.append(self.summarise(x.reshape(*heads, -1, shape.steps, width), matches, probes))
        return join(summaries)

    def logits(self, parameters: Parameters, branches: list[Array], training: TrainingMode | None = None) -> Array:
        x = self.fuse(parameters, branches)
        return linear(training.drop_out(x) if training else x, parameters, "layer0")


@dataclass(frozen=True)
class PrototypeNetwork(MapNetwork):
    """How near the segment ever comes to each learned prototype, by cosine."""

    kind: ClassVar[str] = "prototype"

    def probe_sizes(self, width: int) -> tuple[int, int]:
        count = min(PROTOTYPES_PER_CLASS * max(self.classes, 8), MOST_PROTOTYPES)
        return count, count

    def summarise(self, steps: Array, matches: Array, probes: Array) -> Array:
        nearest = namespace(steps).amax(matches / ((steps**2).sum(axis=-1, keepdims=True) + 1e-9) ** 0.5, axis=-2)
        return SIMILARITY_GAIN * nearest / (probes**2).sum(axis=-2, keepdims=True) ** 0.5


@dataclass(frozen=True)
class AttentiveNetwork(MapNetwork):
    """A mean of the steps for each learned query, weighted by a softmax over how well they match it."""

    kind: ClassVar[str] = "attentive"

    def probe_sizes(self, width: int) -> tuple[int, int]:
        return QUERIES, QUERIES * width

    def summarise(self, steps: Array, matches: Array, probes: Array) -> Array:
        xp = namespace(steps)
        weights = xp.exp(matches - xp.amax(matches, axis=-2, keepdims=True))
        means = (weights / weights.sum(axis=-2, keepdims=True)).swapaxes(-1, -2) @ steps
        return means.reshape(*steps.shape[:-3], -1, QUERIES * steps.shape[-1])
