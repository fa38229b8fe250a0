"""DualStack's images: `mel-high` and `mel-low` alone, and `dualstack`, one above the other."""

from dataclasses import asdict

from featstore.arrays import Array, namespace
from featstore.audio.windows import Windows
from featstore.backbones.base import Backbone, Request
from featstore.backbones.image import SIDE, as_image, image_backbone
from featstore.backbones.spectra import Spectrogram, within_db

HIGH = Spectrogram(rate_hz=44_100, fft_samples=4096, hop_samples=1024, bands=256, low_hz=0, high_hz=22_050)
LOW = Spectrogram(rate_hz=16_000, fft_samples=1024, hop_samples=256, bands=64, low_hz=0, high_hz=8000)
# Rows run upwards, so the first part is the lower one.
PARTS = {"mel-high": [HIGH], "mel-low": [LOW], "dualstack": [LOW, HIGH]}


def build(request: Request) -> Backbone:
    kind = request.name.partition("@")[0]
    parts = PARTS[kind]
    heights = [round(SIDE * part.bands / sum(part.bands for part in parts)) for part in parts]

    def draw(windows: Windows) -> Array:
        images = [
            as_image(within_db(part.mel_db(windows)), height) for part, height in zip(parts, heights, strict=True)
        ]
        return namespace(images[0]).concatenate(images, axis=2)

    front_end = {"image": kind, "parts": [asdict(part) for part in parts], "size": [SIDE, SIDE]}
    encoder = "resnet50" if kind == "dualstack" else "resnet18"
    return image_backbone(request, [part.rate_hz for part in parts], front_end, draw, default_encoder=encoder)
