"""The layout of a store; docs/store.md describes it for other readers."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from featstore.errors import UsageError

FORMAT, FORMAT_VERSION = "featstore", 1
DEFAULT_STORE = "features.zarr"
CHUNK_BYTES, SHARD_BYTES = 1 << 18, 1 << 21
COLUMN_CHUNK_ROWS = 1 << 13
COLUMN_SHARD_ROWS = 1 << 17
AXES = {
    "features": ("channel", "frequency"),
    "map": ("channel", "frequency", "time"),
    "image": ("colour", "frequency", "time"),
}


@dataclass(frozen=True)
class Recording:
    """A row of `recordings/`."""

    path: str
    content_hash: str
    size_bytes: int
    modified_ns: int
    duration_s: float
    sample_rate_hz: int
    channels: int
    start_time: str
    recorder: str
    first_segment: int
    segment_count: int
    current: bool = True  # false once the file has changed; its new content is another row

    @property
    def rows(self) -> slice:
        return slice(self.first_segment, self.first_segment + self.segment_count)


SEGMENT_COLUMNS = {"recording": "int32", "start_s": "float64", "end_s": "float64", "activity": "float32"}


def create_array(
    path: Path, dtype: Any, dimensions: tuple[str, ...], row_shape: tuple[int, ...] = (), attributes: Any = None
) -> None:
    """An empty array that grows along its first axis. Every chunk has a checksum, and floats are NaN until written."""
    dtype = np.dtype(dtype)
    chunk_rows, shard_rows = COLUMN_CHUNK_ROWS, COLUMN_SHARD_ROWS
    if row_shape:
        row_bytes = math.prod(row_shape) * dtype.itemsize
        chunk_rows = max(1, CHUNK_BYTES // row_bytes)
        shard_rows = chunk_rows * max(1, SHARD_BYTES // (chunk_rows * row_bytes))
    is_text = dtype.kind == "U"
    zarr.create_array(
        path,
        shape=(0, *row_shape),
        dtype=str if is_text else dtype,
        chunks=(chunk_rows, *row_shape),
        shards=None if is_text else (shard_rows, *row_shape),
        # Dense features hardly compress, and are read fastest as they are.
        compressors=[Crc32cCodec()] if 0 < len(row_shape) < 3 else [ZstdCodec(level=1), Crc32cCodec()],
        fill_value={"f": np.nan, "i": -1, "b": False, "U": ""}[dtype.kind],
        dimension_names=dimensions,
        attributes=attributes,
        overwrite=True,
    )


def check_attributes(attributes: dict[str, Any], store: object) -> None:
    if attributes.get("format") != FORMAT:
        raise UsageError(f"'{store}' is not a feature store. Give --store a store, or a new name to extract into.")
    if attributes["format_version"] > FORMAT_VERSION:
        raise UsageError(
            f"'{store}' has format version {attributes['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade featstore-heads."
        )


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
