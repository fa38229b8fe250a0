"""Writing files: whole or not at all, by one process at a time, and into the user's cache."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from featstore.errors import UsageError

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield scratch
        flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def locked(lock_file: Path, refusal: str) -> AbstractContextManager[object]:
    """Take a lock at once, or raise `refusal`. It is freed at the end of the block, or if the process dies."""
    import filelock

    try:
        return filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(refusal) from None


def cache_folder() -> Path:
    return Path(os.environ.get("FEATSTORE_CACHE") or platformdirs.user_cache_dir("featstore"))


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as scratch:
        # The stray bytes of a folder's name become JSON's own escapes.
        scratch.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", "utf-8", "backslashreplace")


def digest(content: Any) -> str:
    """The SHA-256 of anything that JSON can hold, to name or recognise a file that was computed from it."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
