"""Reading rows straight from the shards on a disk.

zarr opens a shard once for its index and again for each chunk. That takes several times as long as the reading, and a
writer can replace the shard in between, so that the same offsets hold another chunk with a right checksum.
"""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import google_crc32c
import numpy as np
import zarr
from numcodecs import Zstd
from zarr.codecs import BytesCodec, Crc32cCodec, ShardingCodec, ZstdCodec

from featstore.store.column import shard_key, shard_rows

CHECKSUM_BYTES = 4
ABSENT = 2**64 - 1  # the offset of a chunk that holds only fill values
Part = tuple[int, slice | np.ndarray, slice | np.ndarray]  # a chunk, rows of the result, and those rows in the chunk


def is_as_created(array: zarr.Array) -> bool:
    """Whether it is sharded as `create_array` shards: text is not, and nor is what another tool has rewritten."""
    sharding, *others = getattr(array.metadata, "codecs", [None])
    return (
        isinstance(sharding, ShardingCodec)
        and not others
        and array.shape[1:] == array.chunks[1:] == (array.shards or ())[1:]
        and sharding == ShardingCodec(chunk_shape=array.chunks, codecs=sharding.codecs)
        and sharding.codecs[0] in (BytesCodec(endian="little"), BytesCodec(endian=None))
        and list(map(type, sharding.codecs[1:])) in ([Crc32cCodec], [ZstdCodec, Crc32cCodec])
    )


def read_rows(folder: Path, array: zarr.Array, rows: slice | np.ndarray) -> np.ndarray:
    """`array.oindex[rows]`. Raises `ValueError` for a damaged shard. `folder` is the array's own."""
    if not is_as_created(array):
        return np.asarray(array.oindex[rows])
    (length, *row_shape), chunk_rows = array.shape, array.chunks[0]
    chunks_per_shard, dtype = shard_rows(array) // chunk_rows, array.dtype.newbyteorder("<")
    zstd = Zstd() if len(array.compressors) > 1 else None
    count, parts = _parts(rows, length, chunk_rows)
    values = np.empty((count, *row_shape), array.dtype)
    for shard, in_shard in groupby(parts, lambda part: part[0] // chunks_per_shard):
        try:
            file = open(os.path.join(folder, shard_key(array, shard)), "rb", buffering=0)  # noqa: SIM115
        except FileNotFoundError:
            for _, target, _ in in_shard:
                values[target] = array.fill_value
            continue
        with file:
            index_bytes, size_bytes = 16 * chunks_per_shard + CHECKSUM_BYTES, os.fstat(file.fileno()).st_size
            index = _checked(file, size_bytes - index_bytes, index_bytes).view("<u8").reshape(-1, 2).tolist()
            for chunk, target, source in in_shard:
                offset, chunk_bytes = index[chunk % chunks_per_shard]
                if offset == ABSENT:
                    values[target] = array.fill_value
                    continue
                content = _checked(file, offset, chunk_bytes)
                decoded = np.frombuffer(zstd.decode(content) if zstd else content.data, dtype)
                values[target] = decoded.reshape(chunk_rows, *row_shape)[source]
    return values


def _checked(file: BinaryIO, offset: int, size_bytes: int) -> np.ndarray:
    """The bytes there, less the checksum that ends them."""
    file.seek(max(offset, 0))
    content = np.frombuffer(file.read(size_bytes), np.uint8)
    if len(content) != size_bytes:
        raise ValueError("a shard is cut short")
    content, checksum = content[:-CHECKSUM_BYTES], content[-CHECKSUM_BYTES:].tobytes()
    if google_crc32c.value(content) != int.from_bytes(checksum, "little"):
        raise ValueError("a checksum does not match")
    return content


def _parts(rows: slice | np.ndarray, length: int, chunk_rows: int) -> tuple[int, Iterator[Part]]:
    """The number of rows, and where they lie, in the order of the chunks."""
    if isinstance(rows, slice) and rows.step in (None, 1):
        start, stop, _ = rows.indices(length)
        return max(0, stop - start), _consecutive(start, stop, chunk_rows)
    if isinstance(rows, slice) or rows.dtype == bool or (rows < 0).any():
        rows = np.arange(length)[rows]
    order = np.argsort(rows, kind="stable")
    chunks, within = np.divmod(rows[order], chunk_rows)
    firsts = np.flatnonzero(np.diff(chunks, prepend=-1)).tolist()
    runs = map(slice, firsts, [*firsts[1:], None])
    return len(rows), ((int(chunks[run.start]), order[run], within[run]) for run in runs)


def _consecutive(start: int, stop: int, chunk_rows: int) -> Iterator[Part]:
    row = start
    while row < stop:
        chunk, within = divmod(row, chunk_rows)
        count = min(chunk_rows - within, stop - row)
        yield chunk, slice(row - start, row - start + count), slice(within, within + count)
        row += count
