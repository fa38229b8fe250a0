"""The backbones by name. A new one is a new file and a line in `BACKBONES`."""

from collections.abc import Callable

from featstore.backbones import beats, birdnet, denoised, dualstack, leaf, onnx_encoder, perch, spectral
from featstore.backbones.base import Backbone, Request
from featstore.backbones.weights import WeightFiles
from featstore.errors import UsageError

DEFAULT = "denoised"
BACKBONES: dict[str, Callable[[Request], Backbone]] = {
    "denoised": denoised.build,
    **dict.fromkeys(spectral.CHANNELS, spectral.build),
    "beats": beats.build,
    "leaf": leaf.build,
    **dict.fromkeys(dualstack.PARTS, dualstack.build),
    "birdnet": birdnet.build,
    "perch": perch.build,
    "onnx": onnx_encoder.build,
}
# Learned branches, which the paper always fuses with a spectral one: they bring the default along.
WANT_A_PARTNER = ("beats", "leaf")
# Entries that another backbone writes in the same pass.
SECOND_ENTRIES = {"beats-resnet": "beats", birdnet.SPECIES_ENTRY: "birdnet"}


def backbone_name(name: str) -> str:
    """The backbone that a typed name or a store entry stands for."""
    kind, at, encoder = name.strip().lower().partition("@")
    kind = SECOND_ENTRIES.get(kind, kind)
    if kind not in BACKBONES or (at and not encoder):
        raise UsageError(f"there is no backbone '{name}'. Choose from {', '.join(BACKBONES)}.")
    return kind + at + encoder


def build_backbone(name: str, window_s: float, weights: WeightFiles) -> Backbone:
    """Describe a backbone, as NAME, NAME@TIMM_MODEL or onnx@NAME. No network is loaded."""
    kind, _, encoder = name.partition("@")
    return BACKBONES[kind](Request(name, encoder or None, window_s, weights))
