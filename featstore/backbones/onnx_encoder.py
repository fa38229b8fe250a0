"""`onnx@NAME`: a waveform encoder in the user's ONNX file, described by a JSON file beside it."""

import json
import re
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from featstore.arrays import Array, namespace
from featstore.audio.decode import content_hash
from featstore.audio.windows import View, Windows
from featstore.backbones.base import Backbone, Network, Outputs, Request, RunNetwork
from featstore.backbones.weights import Weights
from featstore.errors import UsageError

if TYPE_CHECKING:
    import torch

    from featstore.runtime.onnx_file import OnnxFile

EXAMPLE = '{"rate_hz": 32000, "input_samples": 160000, "output": "embedding"}'
LEAST_RATE_HZ, MOST_RATE_HZ, MOST_INPUT_S = 1000, 768_000, 60


@dataclass(frozen=True)
class Description:
    rate_hz: int
    input_samples: int
    output: str
    peak: float | None = None  # each window loses its mean and is scaled to this peak
    licence: str | None = None


def build(request: Request) -> Backbone:
    name = request.encoder or ""
    # The name becomes a folder in the store.
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise UsageError(
            f"'{request.name}' needs a name of letters, digits, '-' and '_'. "
            "Give --backbone onnx@NAME --weights NAME=FILE.onnx."
        )
    if (weights := request.weights.find(name)) is None:
        raise UsageError(f"'{request.name}' has no file. Give --weights {name}=FILE.onnx.")
    return described(request.name, name, weights, read_description(weights.fetch().with_suffix(".json")))


def read_description(path: Path) -> Description:
    def refuse(reason: str) -> UsageError:
        return UsageError(f"the encoder's description '{path}' {reason}.\nWrite it like {EXAMPLE}.")

    try:
        given = json.loads(path.read_bytes())
    except OSError as error:
        raise refuse(f"cannot be read ({error.strerror})") from error
    except ValueError as error:
        raise refuse(f"is not JSON ({error})") from error
    if not isinstance(given, dict):
        raise refuse("is not a JSON object")
    known = [field.name for field in fields(Description)]
    if unknown := sorted(given.keys() - set(known)):
        raise refuse(f"has '{unknown[0]}', which is none of {', '.join(known)}")
    rate_hz, samples, output, peak, licence = map(given.get, known)
    if type(rate_hz) is not int or not LEAST_RATE_HZ <= rate_hz <= MOST_RATE_HZ:
        raise refuse(f"needs a whole rate_hz from {LEAST_RATE_HZ} to {MOST_RATE_HZ}, not {rate_hz!r}")
    if type(samples) is not int or not 0 < samples <= MOST_INPUT_S * rate_hz:
        raise refuse(f"needs a whole input_samples of up to {MOST_INPUT_S} s, not {samples!r}")
    if not isinstance(output, str):
        raise refuse(f"needs the name of an output, not {output!r}")
    if peak is not None and not (isinstance(peak, int | float) and 0 < peak < float("inf")):
        raise refuse(f"needs a peak above 0, not {peak!r}")
    return Description(rate_hz, samples, output, peak, licence)


def scaled_to_peak(wave: Array, peak: float) -> Array:
    """Silence stays at zero."""
    xp = namespace(wave)
    centred = wave - wave.mean(axis=1, keepdims=True)
    return centred * (peak / xp.clip(xp.amax(xp.abs(centred), axis=1, keepdims=True), 1e-30, None))


def described(entry: str, name: str, weights: Weights, description: Description, width: int | None = None) -> Backbone:
    """A backbone around an ONNX file. `name` is the file's name in --weights, and `width` its output's, if known."""
    view = View(description.rate_hz, description.input_samples / description.rate_hz)

    def open_file(device: str) -> "OnnxFile":
        from featstore.runtime.onnx_file import OnnxFile

        return OnnxFile(weights.fetch(), name, description.input_samples, description.output, width, device)

    def build_module() -> "torch.nn.Module":
        from featstore.networks.wrapped import Wrapped

        return Wrapped(open_file)

    identity = {"model": name, "weights_sha256": weights.sha256, **_outside_weights(weights.fetch())}
    network = Network(identity, build_module, None, partial(open_file, "cpu"))

    def encode(windows: Windows, run: RunNetwork) -> Outputs:
        wave = windows.waves[view]
        output = run(network, wave if description.peak is None else scaled_to_peak(wave, description.peak))
        steps = output.reshape(len(windows), -1, output.shape[-1])  # a plain embedding is one step of time
        return {entry: {"features": steps.mean(axis=1), "map": steps.swapaxes(1, 2)[:, :, None]}}

    front_end = asdict(description)
    licence, output_name = front_end.pop("licence"), front_end.pop("output")
    recipe = {"front_end": front_end, "encoder": identity | {"output": output_name}, "pooling": "mean"}
    return Backbone(entry, (view,), {entry: recipe | ({"licence": licence} if licence else {})}, encode, reduced=())


def _outside_weights(path: Path) -> dict[str, str]:
    """Exporters often leave the weights in FILE.onnx.data or FILE.onnx_data, which the graph's checksum misses."""
    found = [data for data in (Path(f"{path}.data"), Path(f"{path}_data")) if data.is_file()]
    return {"data_sha256": content_hash(found[0])} if found else {}
