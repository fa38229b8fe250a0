"""Whether a file is still the recording that was encoded."""

from functools import lru_cache
from pathlib import Path

from featstore.audio.decode import content_hash
from featstore.store.format import Recording


def has_content(path: Path, recording: Recording, *, moved: bool = False) -> bool:
    """Whether the file has the recording's very bytes. Raises `OSError`.

    Recorders on one schedule write files of the same name, size and time, so those prove nothing of a `moved` file.
    """
    stat = path.stat()
    if stat.st_size != recording.size_bytes:
        return False
    untouched = not moved and stat.st_mtime_ns == recording.modified_ns
    return untouched or _hash(path, stat.st_size, stat.st_mtime_ns) == recording.content_hash


@lru_cache(maxsize=1 << 16)
def _hash(path: Path, *_version: int) -> str:
    """A long file is asked about for each of its clips."""
    return content_hash(path)
