"""Reaching a store's bytes: on a disk where a writer may be at work, or on object storage."""

import os
from pathlib import Path

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype
from zarr.storage import LocalStore, ObjectStore

from featstore.errors import UsageError
from featstore.files import StrPath


def is_url(path: StrPath) -> bool:
    return isinstance(path, str) and "://" in path


def object_store(url: str) -> Store:
    """Credentials and the endpoint come from the provider's usual environment variables."""
    try:
        import obstore
    except ImportError:
        raise UsageError(f"reading '{url}' needs obstore. Install featstore-heads[cloud].") from None
    try:
        return ObjectStore(obstore.store.from_url(url), read_only=True)
    except (obstore.exceptions.BaseError, ValueError) as error:
        raise unreachable(url, error) from error


def unreachable(url: str, error: Exception) -> UsageError:
    return UsageError(f"'{url}' cannot be read ({str(error).splitlines()[0]}). Check the address and credentials.")


class ShardReplaced(Exception):
    """The writer put a new shard in place between two parts of a read."""


class SteadyStore(LocalStore):
    """Serves one read of an array, and only ever one version of each file.

    zarr fetches a shard's index and then its chunks. In a newer shard the same offsets can hold another chunk,
    whose own checksum is right.
    """

    def __init__(self, root: Path) -> None:
        super().__init__(root, read_only=True)
        self._versions: dict[str, tuple[int, ...]] = {}

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        try:
            with (self.root / key).open("rb") as file:
                stat = os.fstat(file.fileno())
                self._check(key, stat.st_ino, stat.st_mtime_ns, stat.st_size)
                start, stop = 0, stat.st_size
                if isinstance(byte_range, RangeByteRequest):
                    start, stop = byte_range.start, byte_range.end
                elif isinstance(byte_range, OffsetByteRequest):
                    start = byte_range.offset
                elif isinstance(byte_range, SuffixByteRequest):
                    start = max(0, stop - byte_range.suffix)
                file.seek(start)
                return (prototype or default_buffer_prototype()).buffer.from_bytes(file.read(stop - start))
        except FileNotFoundError:
            self._check(key)
            return None

    def _check(self, key: str, *version: int) -> None:
        if self._versions.setdefault(key, version) != version:
            raise ShardReplaced(key)
