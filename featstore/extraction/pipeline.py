"""Decoding many files at once into an engine, and handing back the results in the files' order."""

import queue
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from featstore.audio.cut import Grid, Span, cut, resume_from_s
from featstore.audio.decode import Audio, content_hash, open_audio
from featstore.errors import AudioError
from featstore.runtime.engine import Encoded, Engine, Work

FILES_AHEAD_PER_WORKER = 8
RESULT_BYTES_AHEAD = 32 << 20  # for each file that is waiting its turn
WORK_AHEAD_S = 20.0  # over all such files: it is held in memory only, so a kill loses it


class Reading:
    """One pass over one file. Its facts are set once its first span has been read.

    `resume` is a content hash and a number of segments, which are left out if the file still has that hash.
    """

    audio: Audio
    content_hash: str
    first_segment = 0

    def __init__(self, path: Path, grid: Grid, context_s: float = 0.0, resume: tuple[str, int] | None = None) -> None:
        self.path, self.grid, self.resume = path, grid, resume
        self._spans = self._read(grid, context_s)
        self._first: Span | AudioError | None = None

    def _read(self, grid: Grid, context_s: float) -> Generator[Span, None, None]:
        try:
            self.stat = self.path.stat()  # before the content, so that a later change shows
            self.content_hash = content_hash(self.path)
            if self.resume and self.resume[0] == self.content_hash:
                self.first_segment = self.resume[1]
            start_s = resume_from_s(grid, context_s, self.first_segment)
            with open_audio(self.path, start_s=start_s, channel=grid.channel, exact=True) as self.audio:
                yield from cut(self.audio, grid, context_s, self.first_segment)
        except OSError as error:
            raise AudioError(error.strerror or str(error)) from error

    def in_file_s(self, played_s: np.ndarray) -> np.ndarray:
        rate_hz = self.audio.sample_rate_hz
        return (played_s * (self.grid.played_rate_hz(rate_hz) / rate_hz)).round(6)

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


class Backlog:
    """Counts the spans that are encoded but not yet handed on, against the pace of the run so far."""

    def __init__(self) -> None:
        self._start, self._lock = time.monotonic(), threading.Lock()
        self._submitted = self._held = 0

    def add(self, spans: int) -> None:
        with self._lock:
            self._submitted, self._held = self._submitted + max(spans, 0), self._held + spans

    def is_full(self) -> bool:
        return self._held * (time.monotonic() - self._start) > self._submitted * WORK_AHEAD_S


class Results:
    """A file's encoded spans, with their times. Iterating raises `AudioError` if the file cannot be used."""

    def __init__(self, reading: Reading, work: Work, spans_ahead: int, backlog: Backlog) -> None:
        self.reading, self.work, self._backlog = reading, work, backlog
        self._awaited = threading.Event()
        self._queue: queue.Queue[tuple[Span, Future[Encoded]] | None] = queue.Queue(spans_ahead)
        self._dropped = threading.Event()
        self._error: Exception | None = None

    def produce(self, engine: Engine) -> None:
        try:
            with closing(self.reading.spans()) as spans:
                for span in spans:
                    while self._backlog.is_full() and not self._awaited.wait(0.05):
                        pass
                    if self._dropped.is_set():
                        return
                    self._backlog.add(1)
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
        self._awaited.set()
        self._backlog.add(-self._queue.qsize())

    def __iter__(self) -> Iterator[Encoded]:
        self._awaited.set()
        while item := self._queue.get():
            span, future = item
            self._backlog.add(-1)
            start_s, end_s = self.reading.in_file_s(span.start_s), self.reading.in_file_s(span.end_s)
            encoded = future.result()
            for path, values in encoded.items():
                if not _all_finite(values):
                    raise AudioError(f"its {path} are not finite near {start_s[0]:g} s; try --precision fp32")
            yield encoded | {"segments/start_s": start_s, "segments/end_s": end_s}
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
    decoders, backlog = ThreadPoolExecutor(engine.workers, "decode"), Backlog()
    spans_ahead = max(engine.workers + 1, RESULT_BYTES_AHEAD // span_bytes)
    try:
        for reading, work in jobs:
            ahead.append(Results(reading, work, spans_ahead, backlog))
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
