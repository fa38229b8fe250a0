"""Facts about the encoder behind stored features, which the papers' tables need."""

import time
from collections.abc import Mapping
from contextlib import closing

import numpy as np

from featstore.audio import signals
from featstore.backbones.base import Request
from featstore.backbones.image import image_network
from featstore.backbones.weights import WeightFiles
from featstore.extraction.selection import build_backbones
from featstore.runtime.engine import Work, open_engine
from featstore.runtime.precision import reproduce
from featstore.signature import Signature

TIMED_S = 1.0


def imagenet_layer(signature: Signature) -> tuple[np.ndarray, np.ndarray]:
    """The weight (width, 1000) and bias that turn a ResNet's averaged features into its own 1000 outputs."""
    encoder = signature.recipe["encoder"]
    network = image_network(Request(signature.backbone, encoder["model"], 0, WeightFiles(signature.weight_files)))
    signature.check_recipe(signature.backbone, signature.recipe | {"encoder": network.recipe}, "the store")
    layer = network.build().get_submodule("model.fc").state_dict()
    return layer["weight"].numpy().T, layer["bias"].numpy()


def encoding_ms(signatures: Mapping[str, Signature], window_s: float, device: str = "auto") -> float:
    """Milliseconds from samples to these entries, for each segment of a generated signal, with the device kept busy."""
    names = dict.fromkeys(signature.backbone for signature in signatures.values())
    with closing(open_engine(device, None)) as engine:
        encoders = tuple(
            (backbone, reproduce(engine, backbone, window_s, signatures, "the store"))
            for backbone in build_backbones(names, window_s, {}, signatures, "the store")
        )
        work, span = Work(window_s, encoders), signals.probe(window_s)
        engine.encode(work, span)
        start, pending = time.perf_counter(), []
        while time.perf_counter() - start < TIMED_S:
            pending.append(engine.submit(work, span))
        for future in pending:
            future.result()
        return 1000 * (time.perf_counter() - start) / (len(pending) * len(span.start_s))
