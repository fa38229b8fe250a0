"""`birdnet`: the embedding of BirdNET 2.4, from its official TFLite file."""

import logging
from typing import TYPE_CHECKING

from featstore.audio.windows import View, Windows
from featstore.backbones.base import Backbone, Network, Outputs, Request, Run
from featstore.backbones.weights import from_archive

if TYPE_CHECKING:
    import torch

log = logging.getLogger("featstore")
VIEW = View(48_000, 3.0)
LICENCE = "CC BY-NC-SA 4.0"
ARCHIVE_URL = "https://zenodo.org/records/15050749/files/BirdNET_v2.4_tflite.zip"
FILENAME = "audio-model.tflite"
SHA256 = "55f3e4055b1a13bfa9a2452731d0d34f6a02d6b775a334362665892794165e4c"


def build(request: Request) -> Backbone:
    request.refuse_encoder()
    log.warning("BirdNET's weights are under %s: non-commercial use only, also for heads trained on it.", LICENCE)
    weights = request.weights.find("birdnet") or from_archive("birdnet", ARCHIVE_URL, FILENAME, SHA256)

    def build_network() -> "torch.nn.Module":
        from featstore.networks.birdnet import load_birdnet

        return load_birdnet(weights.fetch())

    network = Network({"model": "BirdNET-2.4", "weights_sha256": weights.sha256}, build_network, None)

    def encode(windows: Windows, run: Run) -> Outputs:
        feature_map = run(network, windows.waves[VIEW])
        return {request.name: {"features": feature_map.mean(axis=(2, 3)), "map": feature_map}}

    recipe = {"front_end": VIEW._asdict(), "encoder": network.recipe, "pooling": "mean", "licence": LICENCE}
    return Backbone(request.name, (VIEW,), {request.name: recipe}, encode, reduced=("fp16",))
