"""Decoding many files at once into an engine, and handing back the results in the files' order."""

import queue
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from featstore.audio.cut import Grid, Span, cut
from featstore.audio.decode import Audio, content_hash, open_audio
from featstore.errors import AudioError
from featstore.runtime.engine import Encoded, Engine, Work

FILES_AHEAD_PER_WORKER = 8
RESULT_BYTES_AHEAD = 32 << 20  # for each file that is waiting its turn


class Reading:
    """One pass over one file. Its facts are set once its first span has been read."""

    audio: Audio
    content_hash: str

    def __init__(self, path: Path, grid: Grid, context_s: float = 0.0) -> None:
        self.path = path
        self._spans = self._read(grid, context_s)
        self._first: Span | AudioError | None = None

    def _read(self, grid: Grid, context_s: float) -> Generator[Span, None, None]:
        try:
            self.stat = self.path.stat()  # before the content, so that a later change shows
            self.content_hash = content_hash(self.path)
            with open_audio(self.path) as self.audio:
                yield from cut(self.audio, grid, context_s)
        except OSError as error:
            raise AudioError(error.strerror or str(error)) from error

    def peek(self) -> Span | AudioError:
        """The first span, which is kept for `spans`, or why there is none."""
        if self._first is None:
            try:
                self._first = next(self._spans)
            except AudioError as error:
                self._first = error
        return self._first

    def spans(self) -> Generator[Span, None, None]:
        with closing(self._spans):
            first, self._first = self.peek(), None
            if isinstance(first, AudioError):
                raise first
            yield first
            del first
            yield from self._spans


class Results:
    """A file's encoded spans, with their times. Iterating raises `AudioError` if the file cannot be used."""

    def __init__(self, reading: Reading, work: Work, spans_ahead: int) -> None:
        self.reading, self.work = reading, work
        self._queue: queue.Queue[tuple[Span, Future[Encoded]] | None] = queue.Queue(spans_ahead)
        self._dropped = threading.Event()
        self._error: Exception | None = None

    def produce(self, engine: Engine) -> None:
        try:
            with closing(self.reading.spans()) as spans:
                for span in spans:
                    if self._dropped.is_set():
                        return
                    self._put((replace(span, samples=np.empty(0)), engine.submit(self.work, span)))
        except Exception as error:  # raised again in the consumer
            self._error = error
        self._put(None)

    def _put(self, item: tuple[Span, Future[Encoded]] | None) -> None:
        while not self._dropped.is_set():
            with suppress(queue.Full):
                return self._queue.put(item, timeout=0.1)

    def drop(self) -> None:
        self._dropped.set()

    def __iter__(self) -> Iterator[Encoded]:
        while item := self._queue.get():
            span, future = item
            encoded = future.result()
            for path, values in encoded.items():
                if not _all_finite(values):
                    raise AudioError(f"its {path} are not finite near {span.start_s[0]:g} s; try --precision fp32")
            yield encoded | {"segments/start_s": span.start_s, "segments/end_s": span.end_s}
        if self._error:
            raise self._error


def _all_finite(values: np.ndarray) -> bool:
    if values.dtype == np.float16:  # by its exponent bits, as NumPy has no fast half-precision arithmetic
        return bool((values.view(np.uint16) & 0x7C00).max() < 0x7C00)
    return bool(np.isfinite(values).all())


def encode_files(
    engine: Engine, jobs: Iterable[tuple[Reading, Work]], span_bytes: int
) -> Generator[Results, None, None]:
    """Yield each job's results in order, while later files are being decoded and encoded.

    `span_bytes` is the size of one span's results, which bounds how far a file may run ahead.
    """
    ahead: deque[Results] = deque()
    decoders = ThreadPoolExecutor(engine.workers, "decode")
    try:
        for reading, work in jobs:
            ahead.append(Results(reading, work, max(engine.workers + 1, RESULT_BYTES_AHEAD // span_bytes)))
            decoders.submit(ahead[-1].produce, engine)
            if len(ahead) > FILES_AHEAD_PER_WORKER * engine.workers:
                yield ahead[0]
                ahead.popleft().drop()
        while ahead:
            yield ahead[0]
            ahead.popleft().drop()
    finally:
        for results in ahead:
            results.drop()
        decoders.shutdown(cancel_futures=True)
