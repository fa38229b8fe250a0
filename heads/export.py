"""`export_head`: a head as an ONNX graph, features in and scores out."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from google.protobuf.message import DecodeError
from torch import Tensor, nn

from featstore import StrPath, UsageError, quiet_exporter, replacing
from heads.head import DEFAULT_HEAD, Head, load_head
from heads.models.network import Parameters

PRODUCER, OUTPUT = "featstore-heads", "scores"
OPSET = 18  # the oldest that the exporter writes, for the sake of old runtimes
TOLERANCE = 1e-3


def export_head(head: StrPath | Head = DEFAULT_HEAD, *, to: StrPath) -> None:
    """Write a graph with a float32 input for each of the head's entries, and the output `scores`, (segment, class).

    The graph is checked against the head before the file appears. Its metadata holds `classes` and the recipes.

    >>> export_head("head", to="head.onnx")
    """
    loaded, path = head if isinstance(head, Head) else load_head(head), Path(to)
    if loaded.array != "features":
        raise UsageError(f"this head reads the {loaded.array} of each segment. Export a head trained on features.")
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"'{path}' does not end in .onnx. Give --to a name such as head.onnx.")
    if path.exists() and not _is_ours(path):
        raise UsageError(f"'{path}' exists and is not an exported head. Give --to a new file's name.")

    # Two rows at least, or the exporter would fix their number.
    examples = [np.concatenate([s.probe, s.probe * 0.5]).astype(np.float32) for s in loaded.signatures.values()]
    graph = _trace(loaded, examples)
    graph.producer_name = PRODUCER
    metadata = {
        "classes": loaded.classes,
        "multi_label": loaded.multi_label,
        "grid": asdict(loaded.grid),
        "features": {entry: signature.recipe for entry, signature in loaded.signatures.items()},
    }
    onnx.helper.set_model_props(graph, {key: json.dumps(value, ensure_ascii=False) for key, value in metadata.items()})
    content = graph.SerializeToString()
    _check(content, loaded, examples)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _tensors(arrays: Parameters) -> Parameters:
    return {name: torch.tensor(values) for name, values in arrays.items()}


class _Scores(nn.Module):
    def __init__(self, head: Head) -> None:
        super().__init__()
        model, self.calibration = head.model, head.calibration
        self.model = replace(model, preparation=_tensors(model.preparation), parameters=_tensors(model.parameters))

    def forward(self, features: list[Tensor]) -> Tensor:
        return self.calibration.scores(self.model.forward([values.flatten(1) for values in features]), "segment")


def _trace(head: Head, examples: list[np.ndarray]) -> onnx.ModelProto:
    with quiet_exporter():
        program = torch.onnx.export(
            _Scores(head).eval(),
            (list(map(torch.tensor, examples)),),
            input_names=head.entries,
            output_names=[OUTPUT],
            dynamic_shapes=([{0: "segment"} for _ in examples],),
            opset_version=OPSET,
            verbose=False,
            dynamo=True,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this computer
    return graph


def _check(content: bytes, head: Head, examples: list[np.ndarray]) -> None:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    (scores,) = session.run([OUTPUT], dict(zip(head.entries, examples, strict=True)))
    error = np.abs(scores - head.scores(head.model.logits(examples), "segment")).max()
    if not error <= TOLERANCE:
        raise UsageError(
            f"the graph's scores differ from the head's by {error:.2g}. Use `heads predict` for this head."
        )


def _is_ours(path: Path) -> bool:
    try:
        return path.is_file() and onnx.load(path, load_external_data=False).producer_name == PRODUCER
    except DecodeError:
        return False
