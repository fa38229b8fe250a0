"""Decoding a file into blocks of mono float32 samples at its own rate."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile

from featstore.errors import AudioError

BLOCK_SAMPLES = 1 << 20  # over all channels
RATE_LIMITS_HZ = (100, 1_000_000)


@dataclass(frozen=True)
class Audio:
    sample_rate_hz: int
    channels: int
    blocks: Iterator[np.ndarray]
    declared_s: float = 0.0  # the header's word, good for a progress bar only
    comment: str = ""
    first_sample: int = 0  # at or before the time asked for: not every format can seek


def content_hash(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def open_audio(path: Path, start_s: float = 0.0) -> Iterator[Audio]:
    """Open any audio file as a stream of the mean of its channels. Raises `AudioError` with the reason."""
    if path.stat().st_size == 0:
        raise AudioError("the file is empty")
    with ExitStack() as stack:
        try:
            audio = stack.enter_context(_libsndfile(path, start_s))
        except soundfile.LibsndfileError:
            audio = stack.enter_context(_ffmpeg(path))
        low, high = RATE_LIMITS_HZ
        if not low <= audio.sample_rate_hz <= high:
            raise AudioError(f"its header gives {audio.sample_rate_hz} Hz; the limits are {low} and {high:,} Hz")
        yield replace(audio, blocks=map(_mono, audio.blocks))


def _mono(block: np.ndarray) -> np.ndarray:
    mono = block[:, 0]
    for channel in range(1, block.shape[1]):  # many times faster than a mean over the short axis
        mono = mono + block[:, channel]
    if not np.isfinite(mono).all():
        raise AudioError("it holds NaN or infinite samples")
    return mono if block.shape[1] == 1 else mono / block.shape[1]


class _Sequential(soundfile.SoundFile):
    """soundfile seeks after every read of a seekable file, which restarts the MP3 decoder and alters samples."""

    def seekable(self) -> bool:
        return False


@contextmanager
def _libsndfile(path: Path, start_s: float) -> Iterator[Audio]:
    def blocks() -> Iterator[np.ndarray]:
        try:
            while len(block := file.read(BLOCK_SAMPLES // file.channels, dtype="float32", always_2d=True)):
                yield block
        except soundfile.LibsndfileError as error:
            raise AudioError(f"it is damaged ({error.error_string.rstrip('.')})") from error

    # By descriptor, so that the content decides the format and not the name.
    with path.open("rb") as raw, _Sequential(os.dup(raw.fileno())) as file:
        first = file.seek(int(start_s * file.samplerate)) if start_s else 0
        yield Audio(file.samplerate, file.channels, blocks(), file.frames / file.samplerate, file.comment, first)


@contextmanager
def _ffmpeg(path: Path) -> Iterator[Audio]:
    import av

    def blocks() -> Iterator[np.ndarray]:
        to_float = av.AudioResampler(format="fltp", frame_size=1 << 16)
        for frame in container.decode(stream):
            yield from (part.to_ndarray().T for part in to_float.resample(frame))
        yield from (part.to_ndarray().T for part in to_float.resample(None))

    # No protocols: a playlist under an audio name must not make FFmpeg open other files or addresses.
    options = {"protocol_whitelist": "none"}
    try:
        with path.open("rb") as raw, av.open(raw, "r", options=options, metadata_errors="replace") as container:
            if not container.streams.audio:
                raise AudioError("it holds no audio track")
            stream = container.streams.audio[0]
            yield Audio(stream.sample_rate, stream.channels, blocks(), (container.duration or 0) / av.time_base)
    except (av.FFmpegError, ValueError) as error:
        raise AudioError(f"it is not audio, or is damaged ({getattr(error, 'strerror', error)})") from error
