"""WAV files whose header does not match their samples, as a recorder leaves them when its battery runs out."""

import os
import struct
from typing import BinaryIO, NamedTuple

PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
SUBTYPES = {
    (PCM, 8): "PCM_U8",
    (PCM, 16): "PCM_16",
    (PCM, 24): "PCM_24",
    (PCM, 32): "PCM_32",
    (FLOAT, 32): "FLOAT",
    (FLOAT, 64): "DOUBLE",
}
MOST_CHUNKS = 64
SLACK_BYTES = 512  # stray tags and padding after the samples are not lost audio


class Samples(NamedTuple):
    """Where the samples begin, and how they are coded. They run to the end of the file."""

    offset_bytes: int
    rate_hz: int
    channels: int
    subtype: str
    declared_s: float


def misdeclared_samples(file: BinaryIO) -> Samples | None:
    """None for a sound WAV, and for any other file."""
    size, start = file.seek(0, os.SEEK_END), _read(file, 0, 12)
    if (start[:4], start[8:]) != (b"RIFF", b"WAVE"):
        return None
    offset, coding = 12, b""
    for _ in range(MOST_CHUNKS):
        if not (chunk := _chunk(file, offset)):
            return None
        (name, length), offset = chunk, offset + 8
        if name == b"data":
            break
        if name == b"fmt ":
            coding = _read(file, offset, 26)
        offset += length + length % 2
    if name != b"data" or len(coding) < 16:
        return None

    end = offset + length
    if length and 0 <= size - end <= SLACK_BYTES:
        return None
    for after in (end, end + length % 2):  # writers differ on the padding byte
        if (chunk := _chunk(file, after)) and (chunk[0][:3] == b"ID3" or after + 8 + chunk[1] <= size):
            return None
    tag, channels, rate_hz, _, _, bits = struct.unpack_from("<HHIIHH", coding)
    if tag == EXTENSIBLE:
        tag = int.from_bytes(coding[24:], "little")
    if (tag, bits) not in SUBTYPES or not channels or not 0 < rate_hz < 1 << 31 or size == offset:
        return None
    return Samples(offset, rate_hz, channels, SUBTYPES[tag, bits], length / (rate_hz * channels * bits // 8))


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _chunk(file: BinaryIO, offset: int) -> tuple[bytes, int] | None:
    header = _read(file, offset, 8)
    if len(header) < 8 or not all(32 <= byte < 127 for byte in header[:3]) or header[3] > 126:
        return None
    return header[:4], int.from_bytes(header[4:], "little")


class Tail:
    """A file from `offset_bytes` on, as a file of its own."""

    def __init__(self, file: BinaryIO, offset_bytes: int) -> None:
        self._file, self._offset = file, offset_bytes
        self.read = file.read
        self.seek(0)

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(position + self._offset * (whence == os.SEEK_SET), whence) - self._offset

    def tell(self) -> int:
        return self._file.tell() - self._offset
