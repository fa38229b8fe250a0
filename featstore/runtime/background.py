"""The features of generated sounds that are no bird. They are the same for all audio, so they are cached."""

import hashlib
import json

import numpy as np
import safetensors.numpy

from featstore.audio import signals
from featstore.backbones.base import Backbone
from featstore.files import cache_folder, replacing
from featstore.runtime.engine import Encoded, Engine, Work


def encode_background(engine: Engine, backbone: Backbone, precision: str, window_s: float, probe: Encoded) -> Encoded:
    """The cache is keyed by the `probe`'s features too, which differ wherever the arithmetic does."""
    arrays = [f"{entry}/features" for entry in backbone.recipes]
    digest = hashlib.sha256(json.dumps([signals.BACKGROUND_VERSION, dict(backbone.recipes), window_s]).encode())
    digest.update(b"".join(probe[array].tobytes() for array in arrays))
    path = cache_folder() / f"background-{digest.hexdigest()[:24]}.safetensors"
    if not path.exists():
        work = Work(window_s, ((backbone, precision),))
        parts = [future.result() for future in [engine.submit(work, span) for span in signals.background(window_s)]]
        joined = {array: np.ascontiguousarray(np.concatenate([part[array] for part in parts])) for array in arrays}
        with replacing(path) as scratch:
            scratch.write_bytes(safetensors.numpy.save(joined))
    return safetensors.numpy.load_file(path)
