"""Writing encoded files into a store, and committing often enough that a kill costs little."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from featstore.audio.find import portable_path
from featstore.audio.origin import start_and_recorder
from featstore.errors import AudioError
from featstore.extraction.pipeline import Reading
from featstore.runtime.engine import Encoded
from featstore.store.format import Recording
from featstore.store.write import Writer

log = logging.getLogger("featstore")
COMMIT_EVERY_S = 15.0


@dataclass(frozen=True)
class Unfinished:
    """The root attribute `unfinished`: rows on the disk, but not yet valid, of the file that was being encoded."""

    path: str
    content_hash: str
    first_row: int
    segments: int
    arrays: list[str]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends, so that the writer is never left between two steps."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    pressed = []
    previous = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if pressed:
        signal.raise_signal(signal.SIGINT)


class Recorder:
    def __init__(self, writer: Writer, base: Path, known: dict[Path, int]) -> None:
        self.writer, self._base, self._known = writer, base, known
        self._committed_at = time.monotonic()
        self._on_disk = writer.attributes.get("unfinished")

    def commit(self) -> None:
        with uninterrupted():
            self.writer.commit()
        self._committed_at, self._on_disk = time.monotonic(), self.writer.attributes.get("unfinished")

    def record(self, reading: Reading, entries: list[str], spans: Iterator[Encoded]) -> Recording:
        """Write one file. Raises `AudioError`, and then leaves nothing of it."""
        try:
            recording = self._write(reading, entries, spans)
        except AudioError:
            self.writer.attributes.pop("unfinished", None)
            if self._on_disk:  # the next file will overwrite the rows that it promises
                self.commit()
            raise
        self._commit_if_due()
        return recording

    def _commit_if_due(self) -> None:
        if time.monotonic() - self._committed_at > COMMIT_EVERY_S:
            self.commit()

    def _write(self, reading: Reading, entries: list[str], spans: Iterator[Encoded]) -> Recording:
        writer, name = self.writer, portable_path(reading.path, self._base)
        known = writer.recordings[self._known[reading.path]] if reading.path in self._known else None
        first_row, written = known.first_segment if known else writer.segment_count, 0
        for encoded in spans:
            if not written and self._on_disk and self._on_disk["path"] == name and not reading.first_segment:
                writer.attributes.pop("unfinished", None)  # the file changed, so those rows will be overwritten
                self.commit()
            # Noted only when another span has come, so a resumed file always has one left, which gives its length.
            if done := reading.first_segment + written:
                arrays = sorted(path for path in encoded if not path.startswith("segments/"))
                writer.attributes["unfinished"] = asdict(
                    Unfinished(name, reading.content_hash, first_row, done, arrays)
                )
                self._commit_if_due()
            count, duration_s = len(encoded["segments/end_s"]), float(encoded["segments/end_s"][-1])
            if known:
                if reading.content_hash != known.content_hash or done + count > known.segment_count:
                    raise self._outdated(reading)
                encoded = {path: values for path, values in encoded.items() if not path.startswith("segments/")}
            with uninterrupted():
                writer.write_rows(first_row + done, encoded)
            written += count

        count = reading.first_segment + written
        if known and count != known.segment_count:
            raise self._outdated(reading)
        with uninterrupted():
            writer.attributes.pop("unfinished", None)
            if known:
                writer.set_valid(entries, known.rows)
                return known
            recording = Recording(
                name,
                reading.content_hash,
                reading.stat.st_size,
                reading.stat.st_mtime_ns,
                duration_s,
                reading.audio.sample_rate_hz,
                reading.audio.channels,
                *start_and_recorder(reading.path, reading.audio.comment),
                first_segment=first_row,
                segment_count=count,
            )
            writer.append_recording(recording, entries)
            return recording

    def _outdated(self, reading: Reading) -> AudioError:
        with uninterrupted():
            self.writer.retire_recording(self._known[reading.path])
        return AudioError("it no longer matches the store's segments; run extract again to encode it anew")
