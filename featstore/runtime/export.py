"""Deriving ONNX graphs, float32 and int8, from a torch network. Runs once for each; the results are cached."""

import copy
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from featstore.networks.stem import with_packed_stem
from featstore.quiet import quiet_exporter

INPUT = "input"
# Smaller matrices cost little in float32, and BEATs' gates are sensitive.
LEAST_QUANTISED_WIDTH = 128


def float32(module: nn.Module, example: np.ndarray, path: Path) -> None:
    with quiet_exporter(), torch.no_grad():
        module, inputs = with_packed_stem(module, colours=example.shape[1]).eval(), (torch.tensor(example),)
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
        float32(module, example, scaled_path := Path(folder, "scaled.onnx"))
        model = onnx.load(scaled_path)
    wide = {tensor.name for tensor in model.graph.initializer if min(tensor.dims, default=0) >= LEAST_QUANTISED_WIDTH}
    products = [node.name for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in wide]
    with quiet_exporter():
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


def _cancel_rounding_bias(model: onnx.ModelProto, examples: list[np.ndarray], levels: int) -> None:
    """Feature maps are positive, so the rounding errors of a filter's weights add up. Take that out of its bias."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    convolutions = [n for n in model.graph.node if n.op_type == "Conv" and len(n.input) == 3 and n.input[1] in tensors]
    inputs = list({node.input[0] for node in convolutions})
    tapped = copy.deepcopy(model)
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inputs)
    session = onnxruntime.InferenceSession(tapped.SerializeToString(), providers=["CPUExecutionProvider"])
    means = [[x.mean(axis=(0, *range(2, x.ndim))) for x in session.run(inputs, {INPUT: e})] for e in examples]
    for node in convolutions:
        weight, bias = (onnx.numpy_helper.to_array(tensors[name]) for name in node.input[1:])
        weight = weight.reshape(*weight.shape[:2], -1)
        step = np.abs(weight).max(axis=(1, 2), keepdims=True) / levels + 1e-30
        error = (weight - np.round(weight / step) * step).sum(axis=2)
        mean = np.mean([row[inputs.index(node.input[0])] for row in means], axis=0).reshape(-1, error.shape[1], 1)
        shift = error.reshape(len(mean), -1, error.shape[1]) @ mean  # for each group of channels
        tensors[node.input[2]].CopyFrom(onnx.numpy_helper.from_array(bias + shift.ravel(), node.input[2]))


def static_int8(float_path: Path, examples: list[np.ndarray], path: Path, *, seven_bit_weights: bool) -> None:
    _cancel_rounding_bias(model := onnx.load(float_path), examples, 64 if seven_bit_weights else 127)
    with quiet_exporter():
        quantization.quantize_static(
            model,
            path,
            _Examples(examples),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            per_channel=True,
            reduce_range=seven_bit_weights,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            calibrate_method=quantization.CalibrationMethod.Percentile,  # 99.999: one spike must not set a range
            extra_options={"CalibTensorRangeSymmetric": False},
        )
