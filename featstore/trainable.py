"""An entry's image encoder as a torch module, for a caller that trains it. torch is imported only on a call."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from featstore.backbones.image import POOLINGS, ImageBackbone
from featstore.extraction.selection import build_backbones
from featstore.files import StrPath
from featstore.signature import Signature

if TYPE_CHECKING:
    import torch


def pretrained_encoders(
    signatures: Mapping[str, Signature], window_s: float, weights: Mapping[str, StrPath], owner: str
) -> list["torch.nn.Module"]:
    """For each entry, the module from its images to its features, with the weights that its recipe names."""
    from featstore.networks.image import PooledEncoder

    encoders: list[torch.nn.Module] = []
    for backbone in build_backbones(signatures, window_s, weights, signatures, owner):
        assert isinstance(backbone, ImageBackbone)
        encoders.append(PooledEncoder(backbone.network.build(), POOLINGS[backbone.recipes[backbone.name]["pooling"]]))
    return encoders


def blank_encoder(signature: Signature) -> "torch.nn.Module":
    """One such module with random weights, to load trained ones into. Nothing is downloaded."""
    from featstore.networks.image import ImageEncoder, PooledEncoder

    recipe = signature.recipe["encoder"]
    encoder = ImageEncoder(recipe["model"], None, tuple(recipe["strides"]))
    return PooledEncoder(encoder, POOLINGS[signature.recipe["pooling"]])


def torch_device(name: str) -> "torch.device":
    """The first device that auto, cpu, cuda, cuda:N or mps stands for."""
    import torch

    from featstore.runtime.devices import find_devices

    accelerators = find_devices(name.lower())
    return accelerators[0] if accelerators else torch.device("cpu")
