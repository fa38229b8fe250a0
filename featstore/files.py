"""Writing a file so that it is either whole or as it was, and by one process at a time."""

import os
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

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
