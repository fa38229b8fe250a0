"""Backbones that draw a picture of the sound and give it to a frozen image encoder."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from featstore.arrays import Array, banded_product, namespace
from featstore.audio.windows import View, Windows
from featstore.backbones.base import Backbone, Network, Outputs, Recipe, Request, RunNetwork
from featstore.backbones.weights import from_hub
from featstore.errors import UsageError

if TYPE_CHECKING:
    import torch

SIDE = 224
KNOWN_ENCODERS = {
    "resnet18.tv_in1k": "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    "resnet50.tv_in1k": "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
}
SHORT_NAMES = {name.split(".")[0]: name for name in KNOWN_ENCODERS}
# By their names in a recipe: (segment, channel, frequency, time) -> features
POOLINGS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda feature_map: feature_map.mean(axis=(2, 3)),
    "max over time": lambda feature_map: namespace(feature_map).amax(feature_map, axis=3),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageBackbone(Backbone):
    """A backbone whose only network takes a picture, so that it can be trained from cached pictures."""

    draw: Callable[[Windows], Array]  # (segment, colour, frequency, time) in [0, 1]
    network: Network


def image_network(request: Request, *, default: str = "resnet18", strides: tuple[int, ...] = ()) -> Network:
    """The requested timm model, from images (segment, 1 or 3, frequency, time) in [0, 1] to a feature map.

    The map is its last stage's, or those of the stages with these `strides`, stacked.
    """
    model = _full_name(request.encoder or default)
    short = model.split(".")[0]
    weights = request.weights.find(short) or from_hub(
        short, f"timm/{model}", "model.safetensors", KNOWN_ENCODERS.get(model)
    )

    def build() -> "torch.nn.Module":
        from featstore.networks.image import ImageEncoder

        return ImageEncoder(model, weights.fetch(), strides)

    return Network({"model": model, "strides": strides, "weights_sha256": weights.sha256}, build, "static")


def _full_name(model: str) -> str:
    if model in SHORT_NAMES or model in KNOWN_ENCODERS:
        return SHORT_NAMES.get(model, model)
    import timm

    try:
        settings = timm.models.get_pretrained_cfg(model, allow_unregistered=False)
    except RuntimeError:
        raise UsageError(f"timm has no model '{model}'. After '@', give a name from timm.list_pretrained().") from None
    return f"{model.split('.')[0]}.{settings.tag}" if settings and settings.tag else model


def averaged(feature_map: Array) -> dict[str, Array]:
    return {"features": POOLINGS["mean"](feature_map), "map": feature_map}


def image_backbone(
    request: Request,
    rates_hz: Iterable[int],
    front_end: Recipe,
    draw: Callable[[Windows], Array],
    *,
    default_encoder: str = "resnet18",
    strides: tuple[int, ...] = (),
    pooling: str = "mean",
) -> ImageBackbone:
    """A front end, then the encoder's feature map, pooled."""
    network = image_network(request, default=default_encoder, strides=strides)

    def encode(windows: Windows, run: RunNetwork) -> Outputs:
        image = draw(windows)
        feature_map = run(network, image)
        return {request.name: {"features": POOLINGS[pooling](feature_map), "map": feature_map, "image": image}}

    recipe = {"front_end": front_end, "encoder": network.recipe, "pooling": pooling}
    views = tuple(View(rate_hz, request.window_s) for rate_hz in rates_hz)
    return ImageBackbone(request.name, views, {request.name: recipe}, encode, draw=draw, network=network)


def as_image(values: Array, height: int = SIDE, width: int = SIDE) -> Array:
    """(segment, time, frequency) -> (segment, 1, height, width), each scaled to [0, 1], lowest frequency first."""
    xp = namespace(values)
    low, high = xp.amin(values, axis=(1, 2), keepdims=True), xp.amax(values, axis=(1, 2), keepdims=True)
    return resized((values - low) / (high - low + 1e-6), height, width)


def resized(values: Array, height: int, width: int) -> Array:
    """(segment, time, frequency) -> (segment, 1, height, width)"""
    by_frequency = banded_product(values, resize_matrix, values.shape[2], height)
    return banded_product(by_frequency.mT, resize_matrix, values.shape[1], width)[:, None]


def resize_matrix(old: int, new: int) -> np.ndarray:
    """(old, new) weights of linear interpolation, widened when shrinking so that no thin line is lost."""
    scale = old / new
    distance = np.abs((np.arange(new)[:, None] + 0.5) * scale - (np.arange(old) + 0.5))
    weights = np.maximum(0, 1 - distance / max(scale, 1))
    return (weights / weights.sum(axis=1, keepdims=True)).T.astype(np.float32)
