"""`birdnet`: the embedding of BirdNET 2.4, from its official TFLite file, and `birdnet-species`, made from it."""

import logging
from functools import partial
from typing import TYPE_CHECKING

from featstore.audio.windows import View, Windows
from featstore.backbones.base import Backbone, Network, Outputs, Request, RunNetwork
from featstore.backbones.weights import from_archive

if TYPE_CHECKING:
    import torch

log = logging.getLogger("featstore")
VIEW = View(48_000, 3.0)
SPECIES_ENTRY = "birdnet-species"
# Wide and soft enough that a bird which BirdNET does not know is described by many that it does.
BLENDED_CLASSES, TEMPERATURE = 256, 3.0
LICENCE = "CC BY-NC-SA 4.0"
ARCHIVE_URL = "https://zenodo.org/records/15050749/files/BirdNET_v2.4_tflite.zip"
FILENAME = "audio-model.tflite"
SHA256 = "55f3e4055b1a13bfa9a2452731d0d34f6a02d6b775a334362665892794165e4c"


def build(request: Request) -> Backbone:
    request.refuse_encoder()
    log.warning("BirdNET's weights are under %s: non-commercial use only, also for heads trained on it.", LICENCE)
    weights = request.weights.find("birdnet") or from_archive("birdnet", ARCHIVE_URL, FILENAME, SHA256)

    def build_part(part: str) -> "torch.nn.Module":
        from featstore.networks.birdnet import load_birdnet

        return load_birdnet(weights.fetch(), BLENDED_CLASSES, TEMPERATURE)[part]

    identity = {"model": "BirdNET-2.4", "weights_sha256": weights.sha256}
    encoder = Network(identity, partial(build_part, "encoder"), None)
    blending = {"blended_classes": BLENDED_CLASSES, "temperature": TEMPERATURE}
    species = Network(identity | blending, partial(build_part, "species"), None)

    def encode(windows: Windows, run: RunNetwork) -> Outputs:
        feature_map = run(encoder, windows.waves[VIEW])
        embedding = feature_map.mean(axis=(2, 3))
        blend = run(species, embedding)
        return {
            request.name: {"features": embedding, "map": feature_map},
            SPECIES_ENTRY: {"features": blend, "map": blend[:, :, None, None]},
        }

    common = {"front_end": VIEW._asdict(), "pooling": "mean", "licence": LICENCE}
    recipes = {request.name: common | {"encoder": encoder.recipe}, SPECIES_ENTRY: common | {"encoder": species.recipe}}
    return Backbone(request.name, (VIEW,), recipes, encode, reduced=("fp16",))
