"""Reading the operators and constants of a TFLite file, which is a FlatBuffer, with no TFLite runtime."""

import struct
from dataclasses import dataclass

import numpy as np

# Operator codes and field numbers from TFLite's schema.
ADD, CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, MUL, SUB, POW = 0, 3, 4, 9, 18, 41, 78
_MODEL_CODES, _MODEL_SUBGRAPHS, _MODEL_BUFFERS = 1, 2, 4
_SUBGRAPH_TENSORS, _SUBGRAPH_OPERATORS = 0, 3
_TENSOR_SHAPE, _TENSOR_TYPE, _TENSOR_BUFFER = 0, 1, 2
_OPERATOR_CODE, _OPERATOR_INPUTS = 0, 1
_CODE_AS_BYTE, _BUFFER_DATA, _FLOAT32 = 0, 0, 0


@dataclass(frozen=True)
class _Table:
    data: bytes
    at: int

    def number(self, field: int, form: str) -> int:
        at = self._find(field)
        return self._read(form, at) if at else 0

    def array(self, field: int, dtype: str) -> np.ndarray:
        first, count = self._vector(field)
        return np.frombuffer(self.data, dtype, count, first)

    def tables(self, field: int) -> list["_Table"]:
        first, count = self._vector(field)
        return [_Table(self.data, at + self._read("<I", at)) for at in range(first, first + 4 * count, 4)]

    def _vector(self, field: int) -> tuple[int, int]:
        if not (at := self._find(field)):
            return 0, 0
        at += self._read("<I", at)
        return at + 4, self._read("<I", at)

    def _find(self, field: int) -> int:
        """Where a field lies, or 0 if it has its default value."""
        directory, slot = self.at - self._read("<i", self.at), 4 + 2 * field
        offset = self._read("<H", directory + slot) if slot < self._read("<H", directory) else 0
        return offset and self.at + offset

    def _read(self, form: str, at: int) -> int:
        return struct.unpack_from(form, self.data, at)[0]


def float_constants(data: bytes) -> list[tuple[int, list[np.ndarray]]]:
    """In running order, each operator that takes float32 constants: its code, and those constants.

    Raises `ValueError` if `data` is not a whole TFLite file.
    """
    if data[4:8] != b"TFL3":
        raise ValueError("it is not a TFLite file")
    try:
        model = _Table(data, int.from_bytes(data[:4], "little"))
        graph, buffers = model.tables(_MODEL_SUBGRAPHS)[0], model.tables(_MODEL_BUFFERS)
        codes = [code.number(_CODE_AS_BYTE, "<b") for code in model.tables(_MODEL_CODES)]
        constants = {}
        for index, tensor in enumerate(graph.tables(_SUBGRAPH_TENSORS)):
            raw = buffers[tensor.number(_TENSOR_BUFFER, "<I")].array(_BUFFER_DATA, "u1")
            if raw.size and tensor.number(_TENSOR_TYPE, "<b") == _FLOAT32:
                constants[index] = raw.view("<f4").reshape(tensor.array(_TENSOR_SHAPE, "<i4"))
        return [
            (codes[operator.number(_OPERATOR_CODE, "<I")], taken)
            for operator in graph.tables(_SUBGRAPH_OPERATORS)
            if (taken := [constants[i] for i in operator.array(_OPERATOR_INPUTS, "<i4") if i in constants])
        ]
    except (struct.error, IndexError, ValueError) as error:
        raise ValueError("it is cut short or damaged") from error
