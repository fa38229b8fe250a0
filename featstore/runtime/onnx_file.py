"""Running a waveform encoder that came as an ONNX file, after checking that it is what it was said to be."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from featstore.errors import UsageError, name_some

log = logging.getLogger("featstore")
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class OnnxFile:
    """(segment, sample) -> (segment, feature) or (segment, time, feature), in float32."""

    def __init__(self, path: Path, name: str, samples: int, output: str, width: int | None, device: str) -> None:
        self.path, self.name, self.output = path, name, output
        options = onnxruntime.SessionOptions()
        # The CPU engine has a worker on each core; beside an accelerator, the cores are free.
        options.intra_op_num_threads = 1 if device == "cpu" else 0
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(path, options, _providers(name, device))
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise self._refusal(f"cannot be loaded as ONNX ({_gist(error)})") from error

        inputs, outputs = self._session.get_inputs(), [found.name for found in self._session.get_outputs()]
        if output not in outputs:
            raise self._refusal(f"has no output '{output}', only {name_some(outputs)}")
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type == "tensor(float)" else []
        self._row_shape = (1, 1, samples) if len(shape) == 3 else (1, samples)
        if len(shape) != len(self._row_shape) or any(
            isinstance(size, int) and size != wanted for size, wanted in zip(shape, self._row_shape, strict=True)
        ):
            taken = ", ".join(f"{found.type} {found.shape}" for found in inputs)
            raise self._refusal(f"takes {taken}, not one float32 input of (batch, {samples})")
        self._input = inputs[0].name
        given = self(np.zeros((1, samples), np.float32)).shape
        if len(given) not in (2, 3) or given[0] != 1 or width not in (None, given[-1]):
            wanted = width or "features"
            raise self._refusal(f"gives '{output}' as {given}, not (batch, {wanted}) or (batch, time, {wanted})")

    def __call__(self, waves: np.ndarray) -> np.ndarray:
        # A call for each segment: the file may fix its batch size, or mix the rows of a batch.
        try:
            rows = [self._session.run([self.output], {self._input: w.reshape(self._row_shape)})[0] for w in waves]
            return np.concatenate(rows, dtype=np.float32)
        except Exception as error:
            raise self._refusal(f"fails on {waves.shape[1]} samples ({_gist(error)})") from error

    def _refusal(self, reason: str) -> UsageError:
        return UsageError(
            f"'{self.path}' {reason}.\nGive another --weights {self.name}=FILE, or correct its description."
        )


def _providers(name: str, device: str) -> list[Any]:
    kind, _, index = device.partition(":")
    if kind == "cuda" and CUDA in onnxruntime.get_available_providers():
        return [(CUDA, {"device_id": int(index or 0), "use_tf32": 0}), CPU]
    if kind == "cuda":
        log.warning("%s runs on the CPU. For the GPU, install onnxruntime-gpu in place of onnxruntime.", name)
    return [CPU]


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][-120:]
