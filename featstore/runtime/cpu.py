"""The CPU engine: each worker takes a span through resampling, front ends and graphs on one core."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from featstore.audio.cut import Span
from featstore.audio.windows import windows_of
from featstore.backbones.base import Backbone
from featstore.cores import one_blas_thread
from featstore.runtime.engine import ACTIVITY, Encoded, Engine, Work
from featstore.runtime.graphs import Graphs


class CpuEngine(Engine):
    device = "cpu"
    fast_precision = "int8"

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._pool = ThreadPoolExecutor(workers, "encode")
        self._room = threading.Semaphore(workers + 1)
        self._graphs: dict[tuple[Backbone, str], Graphs] = {}
        self._settings = ExitStack()
        self._settings.enter_context(one_blas_thread())

    def submit(self, work: Work, span: Span) -> Future[Encoded]:
        for backbone, precision in work.encoders:
            self._graphs.setdefault((backbone, precision), Graphs(backbone, work.window_s, precision))
        self._room.acquire()
        future = self._pool.submit(self._encode, work, span)
        future.add_done_callback(lambda _: self._room.release())
        return future

    def _encode(self, work: Work, span: Span) -> Encoded:
        windows = windows_of(span, work.window_s, work.views)
        # One segment at a time stays in the core's cache. It takes only the frames that it shares from its neighbour.
        rows = [work.compute(single, lambda *key: self._graphs[key]) for single in windows.one_by_one()]
        with np.errstate(over="ignore"):  # what overflows is infinite, and the pipeline refuses it
            return {
                path: np.concatenate([row[path] for row in rows], dtype=np.float32 if path == ACTIVITY else np.float16)
                for path in rows[0]
            }

    def unload(self, backbone: Backbone, precision: str) -> None:
        self._graphs.pop((backbone, precision), None)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._settings.close()
