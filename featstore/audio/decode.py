"""Decoding a file into blocks of mono float32 samples at its own rate."""

import hashlib
import logging
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from featstore.audio.wav import Tail, misdeclared_samples
from featstore.errors import AudioError

log = logging.getLogger("featstore")
BLOCK_SAMPLES = 1 << 20  # over all channels
RATE_LIMITS_HZ = (100, 1_000_000)
LENGTH_SLACK_S = 0.15  # lossy coders add and drop a few frames at the ends
UNKNOWN_FRAMES = 1 << 62  # libsndfile gives the largest integer for a stream that states no length
MP3_TAG_BYTES = 4096
OGG_PAGE_BYTES, OGG_END_MARK = 65_307, 4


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
    if stat.S_ISFIFO(path.stat().st_mode):  # opening it would wait for ever
        raise AudioError("it is a pipe, not a file")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def open_audio(path: Path, start_s: float = 0.0, channel: int | None = None, exact: bool = False) -> Iterator[Audio]:
    """Open any audio file as a stream of one `channel`, counted from 1, or of the mean of them all.

    With `exact`, only a format that then gives the very same samples seeks. Raises `AudioError` with the reason.
    """
    if path.stat().st_size == 0:
        raise AudioError("the file is empty")
    with ExitStack() as stack:
        try:
            audio = stack.enter_context(_libsndfile(path, start_s, exact))
        except soundfile.LibsndfileError:
            audio = stack.enter_context(_ffmpeg(path))
        low, high = RATE_LIMITS_HZ
        if not low <= audio.sample_rate_hz <= high:
            raise AudioError(f"its header gives {audio.sample_rate_hz} Hz; the limits are {low} and {high:,} Hz")
        if channel and channel > audio.channels:
            raise AudioError(f"it has no channel {channel}, only {audio.channels}")
        chosen = slice(channel - 1, channel) if channel else slice(None)
        yield replace(audio, blocks=(_mono(block[:, chosen]) for block in audio.blocks))


def _mono(block: np.ndarray) -> np.ndarray:
    mono = block[:, 0]
    for channel in range(1, block.shape[1]):  # many times faster than a mean over the short axis
        mono = mono + block[:, channel]
    if not np.isfinite(mono).all():
        raise AudioError("it holds NaN or infinite samples")
    return np.ascontiguousarray(mono) if block.shape[1] == 1 else mono / block.shape[1]


def _check_length(path: Path, decoded_s: float, declared_s: float, estimated: bool) -> None:
    """A decoder that steps over damage makes every later time wrong, so a file is never silently shorter."""
    if decoded_s >= declared_s - LENGTH_SLACK_S:
        return
    shortfall = f"only {decoded_s:.1f} s of the {declared_s:.1f} s in its header can be decoded"
    if not estimated:
        raise AudioError(f"it is damaged ({shortfall})")
    log.warning("%s: %s. If it is damaged, times after the damage are early.", path, shortfall)


def _ogg_is_whole(file: BinaryIO) -> bool:
    """An Ogg file's length is that of its last page, so only that page's flags show if it was cut short."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - OGG_PAGE_BYTES))
    flags = file.read().rpartition(b"OggS\0")[2][:1]
    return bool(flags and flags[0] & OGG_END_MARK)


class _Sequential(soundfile.SoundFile):
    """soundfile seeks after every read of a seekable file, which restarts the MP3 decoder and alters samples."""

    def seekable(self) -> bool:
        return False


@contextmanager
def _libsndfile(path: Path, start_s: float, exact: bool) -> Iterator[Audio]:
    def blocks() -> Iterator[np.ndarray]:
        reached = first
        try:
            while len(block := file.read(BLOCK_SAMPLES // file.channels, dtype="float32", always_2d=True)):
                reached += len(block)
                yield block
        except soundfile.LibsndfileError as error:
            raise AudioError(f"it is damaged ({error.error_string.rstrip('.')})") from error
        if file.format == "MP3" and os.fstat(raw.fileno()).st_size - raw.tell() > MP3_TAG_BYTES:
            yield from _rest_of_mp3(path, reached)
        else:
            _check_length(path, reached / file.samplerate, declared_s, estimated=file.format == "MP3")
        if file.format == "OGG" and not _ogg_is_whole(raw):
            log.warning("%s: it has no end mark, so it was probably cut short at %.1f s.", path, declared_s)

    with path.open("rb", buffering=0) as raw, ExitStack() as stack:
        found, comment = misdeclared_samples(raw), ""
        raw.seek(0)
        with suppress(*[soundfile.LibsndfileError] if found else []):
            # By descriptor, so that the content decides the format and not the name.
            file = stack.enter_context(_Sequential(os.dup(raw.fileno())))
            comment = file.comment
        if found:
            coding = (found.rate_hz, found.channels, found.subtype, "LITTLE", "RAW")
            file = stack.enter_context(_Sequential(Tail(raw, found.offset_bytes), "r", *coding))
        declared_s = file.frames / file.samplerate if file.frames < UNKNOWN_FRAMES else 0.0
        if found and file.frames and not start_s:
            log.warning("%s: its header gives %.1f s, but it holds %.1f s.", path, found.declared_s, declared_s)
        seeks = start_s and (not exact or file.subtype.startswith(("PCM", "FLOAT", "DOUBLE")))
        first = file.seek(int(start_s * file.samplerate)) if seeks else 0
        yield Audio(file.samplerate, file.channels, blocks(), declared_s, comment, first)


def _rest_of_mp3(path: Path, reached: int) -> Iterator[np.ndarray]:
    """libsndfile stops at the length that it expects, which for joined files and untagged VBR is too short."""
    with _ffmpeg(path) as audio:
        for block in audio.blocks:
            if reached < len(block):
                yield block[max(reached, 0) :]
            reached -= len(block)


@contextmanager
def _ffmpeg(path: Path) -> Iterator[Audio]:
    import av

    def frames() -> Iterator[av.AudioFrame]:
        to_float = av.AudioResampler(format="fltp", frame_size=1 << 16)
        for packet in container.demux(stream):
            try:
                decoded = packet.decode()
            except av.InvalidDataError:
                if container.format.name != "mp3":
                    raise
                log.warning("%s: bytes that are not audio were left out at %.1f s.", path, reached_s[0])
                continue
            for frame in decoded:
                reached_s[0] += frame.samples / frame.sample_rate
                yield from to_float.resample(frame)
        yield from to_float.resample(None)
        _check_length(path, reached_s[0], declared_s, estimated=container.format.name in ("mp3", "aac", "asf"))

    # No protocols: a playlist under an audio name must not make FFmpeg open other files or addresses.
    options, reached_s = {"protocol_whitelist": "none"}, [0.0]
    try:
        with path.open("rb") as raw, av.open(raw, "r", options=options, metadata_errors="replace") as container:
            if not container.streams.audio:
                raise AudioError("it holds no audio track")
            stream = container.streams.audio[0]
            declared_s = float((stream.duration or 0) * (stream.time_base or 0))
            yield Audio(stream.sample_rate, stream.channels, (frame.to_ndarray().T for frame in frames()), declared_s)
    except (av.FFmpegError, ValueError) as error:
        raise AudioError(f"it is not audio, or is damaged ({getattr(error, 'strerror', error)})") from error
