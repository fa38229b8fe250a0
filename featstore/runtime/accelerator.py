"""The engine for CUDA and MPS: decoders upload and resample, and a thread for each device runs large batches."""

import itertools
import queue
import threading
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from featstore.audio.cut import Span
from featstore.audio.windows import View
from featstore.backbones.base import Backbone
from featstore.runtime.batches import BatchRunner
from featstore.runtime.device_windows import cut_on_device
from featstore.runtime.engine import Encoded, Engine, Work

WAITING_SPANS = 64
GATHER_S = 0.01  # how long a part-filled batch waits for another span


@dataclass
class _Item:
    work: Work
    waves: dict[View, Tensor]
    real_s: np.ndarray
    future: Future[Encoded]


class _Lane:
    """One device, and the thread that feeds it."""

    def __init__(self, device: torch.device) -> None:
        self.runner = BatchRunner(device)
        self.waiting: queue.Queue[_Item | None] = queue.Queue(WAITING_SPANS)
        # Metal has one command buffer, which two threads may not fill at once.
        self.turn = threading.Lock() if device.type == "mps" else nullcontext()
        # A stream of their own lets the next batch's uploads run while this one is computed.
        self._uploads = torch.cuda.Stream(device) if device.type == "cuda" else None
        self.thread = threading.Thread(target=self._serve, name=str(device), daemon=True)
        self.thread.start()

    def upload(self, work: Work, span: Span) -> dict[View, Tensor]:
        with self.turn, nullcontext() if self._uploads is None else torch.cuda.stream(self._uploads):
            return cut_on_device(span, work.window_s, work.views, self.runner.device)

    def _serve(self) -> None:
        item = self.waiting.get()
        while item is not None:
            batch, following = self._gather(item)
            try:
                with self.turn:
                    self._run(batch)
            except Exception as error:  # raised again in whoever waits for the result
                for failed in batch:
                    failed.future.set_exception(error)
            item = following[0] if following else self.waiting.get()

    def _gather(self, first: _Item) -> tuple[list[_Item], list[_Item | None]]:
        """The spans that fit in a batch with `first`, and the one, if any, that was taken and does not."""
        batch, room = [first], self.runner.batch_size(first.work.window_s) - len(first.real_s)
        while room > 0:
            try:
                item = self.waiting.get(timeout=GATHER_S)
            except queue.Empty:
                break
            if item is None or item.work != first.work or len(item.real_s) > room:
                return batch, [item]
            batch.append(item)
            room -= len(item.real_s)
        return batch, []

    def _run(self, batch: list[_Item]) -> None:
        if self._uploads is not None:  # `batch` holds the waves until the results are back, so none is reused early
            torch.cuda.current_stream(self.runner.device).wait_stream(self._uploads)
        waves = {view: torch.cat([item.waves[view] for item in batch]) for view in batch[0].waves}
        encoded = self.runner(batch[0].work, waves, np.concatenate([item.real_s for item in batch]))
        first = 0
        for item in batch:
            rows = slice(first, first := first + len(item.real_s))
            item.future.set_result({path: values[rows] for path, values in encoded.items()})


class AcceleratorEngine(Engine):
    fast_precision = "fp16"

    def __init__(self, devices: list[torch.device], workers: int) -> None:
        self.device, self.workers = devices[0].type, workers
        self._lanes = [_Lane(device) for device in devices]
        self._turns = itertools.count()
        # cuDNN would run "float32" convolutions with 10-bit mantissas. The setting is the whole process's.
        self._settings = ExitStack()
        self._settings.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))

    def submit(self, work: Work, span: Span) -> Future[Encoded]:
        lane = self._lanes[next(self._turns) % len(self._lanes)]
        future: Future[Encoded] = Future()
        lane.waiting.put(_Item(work, lane.upload(work, span), (span.end_s - span.start_s).astype(np.float32), future))
        return future

    def unload(self, backbone: Backbone, precision: str) -> None:
        """Both precisions share one copy of the weights."""

    def close(self) -> None:
        for lane in self._lanes:
            lane.waiting.put(None)
            lane.thread.join()
        self._settings.close()
