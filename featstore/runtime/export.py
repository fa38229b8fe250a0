"""Deriving ONNX graphs, float32 and int8, from a torch network. Runs once for each; the results are cached."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

INPUT = "input"
# Smaller matrices cost little in float32, and BEATs' gates are sensitive.
LEAST_QUANTISED_WIDTH = 128


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser print advice that is meant for their own developers."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def float32(module: nn.Module, example: np.ndarray, path: Path) -> None:
    with _quiet(), torch.no_grad():
        inputs = (torch.tensor(example),)
        module(*inputs)  # fills what a module keeps between calls, so that it is exported as a constant
        torch.onnx.export(module, inputs, path, input_names=[INPUT], external_data=False, verbose=False, dynamo=True)


class _TokenScaled(nn.Module):
    """The same linear layer, fed tokens of equal peak, so that one loud token cannot take the whole int8 range."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(linear.weight.T.contiguous()), linear.bias

    def forward(self, x: Tensor) -> Tensor:
        peak = x.abs().amax(dim=-1, keepdim=True) + 1e-12
        return (x * peak.reciprocal()) @ self.weight * peak + self.bias


def dynamic_int8(module: nn.Module, example: np.ndarray, path: Path, *, seven_bit_weights: bool) -> None:
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear) and min(child.weight.shape) >= LEAST_QUANTISED_WIDTH:
                setattr(parent, name, _TokenScaled(child))
    with tempfile.TemporaryDirectory() as folder:
        float32(module.eval(), example, scaled_path := Path(folder, "scaled.onnx"))
        model = onnx.load(scaled_path)
    wide = {tensor.name for tensor in model.graph.initializer if min(tensor.dims, default=0) >= LEAST_QUANTISED_WIDTH}
    products = [node.name for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in wide]
    with _quiet():
        quantization.quantize_dynamic(
            model,
            path,
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=products,
            per_channel=True,
            reduce_range=seven_bit_weights,
        )


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, examples: list[np.ndarray]) -> None:
        self.feeds = ({INPUT: example} for example in examples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def static_int8(float_path: Path, examples: list[np.ndarray], path: Path, *, seven_bit_weights: bool) -> None:
    with _quiet():
        quantization.quantize_static(
            onnx.load(float_path),
            path,
            _Examples(examples),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            per_channel=True,
            reduce_range=seven_bit_weights,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
