"""Choosing a precision that is safe, and checking that this machine reproduces stored features."""

import logging
from collections.abc import Mapping

import numpy as np

from featstore.audio import signals
from featstore.audio.cut import Span
from featstore.backbones.base import Backbone
from featstore.errors import UsageError
from featstore.runtime.engine import Encoded, Engine, Work
from featstore.signature import Signature, cosines

log = logging.getLogger("featstore")
LEAST_MEAN_COSINE, LEAST_COSINE = 0.995, 0.97


def check_available(precision: str, engine: Engine) -> None:
    if precision not in ("auto", "fp32", engine.fast_precision):
        raise UsageError(
            f"precision '{precision}' does not run on {engine.device}. Choose from auto, fp32, {engine.fast_precision}."
        )


def encode_probe(
    engine: Engine, backbone: Backbone, precision: str, window_s: float, extra_arrays: frozenset[str] = frozenset()
) -> Encoded:
    if precision not in ("fp32", *backbone.reduced):
        raise UsageError(f"'{backbone.name}' has no {precision} form. Give --precision auto or fp32.")
    return engine.encode(Work(window_s, ((backbone, precision),), extra_arrays), signals.probe(window_s))


def choose(engine: Engine, backbone: Backbone, window_s: float, samples: list[Span]) -> str:
    """The fast precision if it agrees with float32, with these weights, on the probe and on real `samples`."""
    fast = engine.fast_precision
    if fast not in backbone.reduced:
        return "fp32"
    work = {precision: Work(window_s, ((backbone, precision),)) for precision in ("fp32", fast)}
    spans = [signals.probe(window_s), *samples]
    pending = [[engine.submit(work[precision], span) for span in spans] for precision in work]
    exact, quick = ([future.result() for future in futures] for futures in pending)
    for entry in backbone.recipes:
        path = f"{entry}/features"
        agreement = np.concatenate([cosines(a[path], b[path]) for a, b in zip(exact, quick, strict=True)])
        if not (agreement.mean() >= LEAST_MEAN_COSINE and agreement.min() >= LEAST_COSINE):
            log.warning(
                "%s: %s strays from float32 (cosine: mean %.4f, lowest %.4f), so float32 is used.",
                *(entry, fast, agreement.mean(), agreement.min()),
            )
            engine.unload(backbone, fast)
            return "fp32"
    engine.unload(backbone, "fp32")
    return fast


def reproduce(engine: Engine, backbone: Backbone, window_s: float, stored: Mapping[str, Signature], owner: str) -> str:
    """The precision at which this device gives the features that a store or head was made with.

    Raises `UsageError` if the probe comes out differently.
    """
    stored = {entry: stored[entry] for entry in backbone.recipes if entry in stored}
    fixed = next(iter(stored.values())).precision
    precision = fixed if fixed == engine.fast_precision else "fp32"
    probe = encode_probe(engine, backbone, precision, window_s)
    for entry, signature in stored.items():
        signature.check_probe(entry, probe[f"{entry}/features"], owner)
    return precision
