"""Running backbones in torch on one device, in batches of a fixed size."""

import logging
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from featstore.audio.windows import View, Windows
from featstore.backbones.base import Network
from featstore.errors import UsageError
from featstore.networks.stem import with_packed_stem
from featstore.runtime.engine import ACTIVITY, Encoded, Work

log = logging.getLogger("featstore")
MOST_BATCH_S = 768.0
BATCH_S_WITHOUT_CUDA = 48.0
BYTES_PER_AUDIO_S = 16 << 20  # a generous peak for the largest backbone


class BatchRunner:
    """Every batch is padded to one size, so the same kernels run, and a segment's result is the same in any batch."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._modules: dict[Network, nn.Module] = {}
        self._batch_s = BATCH_S_WITHOUT_CUDA
        if device.type == "cuda":
            self._batch_s = min(MOST_BATCH_S, torch.cuda.mem_get_info(device)[0] / BYTES_PER_AUDIO_S)

    def batch_size(self, window_s: float) -> int:
        return max(1, int(self._batch_s / max(window_s, 1)))

    def __call__(self, work: Work, waves: dict[View, Tensor], real_s: np.ndarray) -> Encoded:
        windows = Windows(work.window_s, waves, torch.from_numpy(real_s).to(self.device))
        parts: list[Encoded] = []
        done = 0
        while done < len(windows):
            size = self.batch_size(work.window_s)
            try:
                parts.append(self._encode(work, windows[done : done + size], size))
                done += size
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "MPS backend out of memory" not in str(error):
                    raise
                if size == 1:
                    raise UsageError(f"{self.device} has too little free memory. Use --device cpu.") from error
                self._batch_s /= 2
                log.info("%s ran out of memory; going on with smaller batches.", self.device)
        return parts[0] if len(parts) == 1 else {path: np.concatenate([p[path] for p in parts]) for path in parts[0]}

    def _encode(self, work: Work, windows: Windows, size: int) -> Encoded:
        count = len(windows)
        rows = torch.arange(size, device=self.device).clamp(max=count - 1)
        padded = Windows(work.window_s, {view: w[rows] for view, w in windows.waves.items()}, windows.real_s[rows])
        with torch.inference_mode():
            computed = work.compute(padded, lambda _, precision: partial(self._run, precision, count))
            return {
                path: (values[:count] if path == ACTIVITY else values[:count].half()).contiguous().cpu().numpy()
                for path, values in computed.items()
            }

    def _run(self, precision: str, count: int, network: Network, inputs: Tensor) -> Tensor:
        if network not in self._modules:
            self._modules[network] = with_packed_stem(network.build(), colours=inputs.shape[1]).to(self.device)
        if network.open_on_cpu:  # an ONNX file runs row by row, so padding would only cost time
            outputs = self._modules[network](inputs[:count])
            return outputs[torch.arange(len(inputs), device=self.device).clamp(max=count - 1)]
        # Autocast keeps the norms, and so the residual stream, in float32. Front ends stay outside it.
        with torch.autocast(self.device.type, torch.float16, enabled=precision == "fp16"):
            return self._modules[network](inputs).float()
