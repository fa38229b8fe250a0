"""A network that exists only as an ONNX file, in the shape of a torch module."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn


class Wrapped(nn.Module):
    """Opens the file for the device of its input, and answers on that device."""

    def __init__(self, open_on: Callable[[str], Callable[[np.ndarray], np.ndarray]]) -> None:
        super().__init__()
        self._open_on = cache(open_on)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self._open_on(str(inputs.device))(inputs.cpu().numpy())
        return torch.from_numpy(outputs).to(inputs.device)
