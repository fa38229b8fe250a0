"""Reading a store."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from featstore.audio.cut import Grid
from featstore.audio.find import absolute
from featstore.errors import UsageError
from featstore.files import StrPath
from featstore.signature import Signature
from featstore.store.column import DECODING_ERRORS, damaged
from featstore.store.format import DEFAULT_STORE, SEGMENT_COLUMNS, Recording, check_attributes
from featstore.store.remote import is_url, object_store, unreachable
from featstore.store.shards import read_rows
from featstore.store.spares import SPARE_ROOT

READ_BYTES = 16 << 20


@dataclass(frozen=True)
class Segments:
    """The columns of `segments/`. Row i is the same sound in every entry."""

    recording: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    activity: np.ndarray


class Store:
    """A store as of its last commit: a folder, or an address such as s3://bucket/features.zarr.

    >>> store = Store("features.zarr")
    >>> store.features("denoised", store.recordings[0].rows).shape
    (10, 512, 4)
    """

    def __init__(self, path: StrPath = DEFAULT_STORE) -> None:
        self.name, self.path, self._remote = str(path), absolute(path), is_url(path)
        self._opened = self._identity()
        if not (self._remote or self.path.exists()):
            raise self._absent()
        source = object_store(self.name) if self._remote else self.path
        with self._reading("zarr.json"):
            try:
                root = zarr.open_group(source, mode="r", zarr_format=3) if not self.path.is_file() else None
            except FileNotFoundError:
                root = None
        if root is None and (self.path / SPARE_ROOT).exists():
            raise self._damaged("zarr.json", "it is missing")
        if root is None and self._remote:
            raise self._absent()
        self._root = zarr.group() if root is None else root
        self._arrays: dict[str, zarr.Array] = {}
        self.attributes: dict[str, Any] = dict(self._root.attrs)
        check_attributes(self.attributes, path)
        self.grid = Grid(**{f.name: self.attributes[f.name] for f in fields(Grid) if f.name in self.attributes})
        self.entries: list[str] = self.attributes["entries"]

    def _absent(self) -> UsageError:
        return UsageError(f"there is no store at '{self.name}'. Make one with `featstore extract`, or give --store.")

    @property
    def segment_count(self) -> int:
        """The number of rows, valid or not."""
        return self.array("segments/recording").shape[0]

    def array(self, path: str) -> zarr.Array:
        if path not in self._arrays:
            if not isinstance(array := self._root.get(path), zarr.Array):
                raise UsageError(f"'{self.name}' has no {path}. `featstore info` shows what it holds.")
            self._arrays[path] = array
        return self._arrays[path]

    def has_array(self, path: str) -> bool:
        return path in self._root

    @cached_property
    def recordings(self) -> list[Recording]:
        columns = [self.read(f"recordings/{field.name}").tolist() for field in fields(Recording)]
        recordings = [Recording(*row) for row in zip(*columns, strict=True)]
        if any(-1 in (r.first_segment, r.segment_count) or not (r.path and r.content_hash) for r in recordings):
            raise self._damaged("recordings", "rows are missing")
        # A lost shard of `current` reads as false, which would have every file encoded a second time.
        if not all(r.current for r in recordings) and self.entries:
            retired = [r.first_segment for r in recordings if not r.current]
            if self.read(f"{self.entries[0]}/valid", np.array(retired)).any():
                raise self._damaged("recordings/current", "rows are missing")
        return recordings

    @cached_property
    def segments(self) -> Segments:
        segments = Segments(**{name: self.read(f"segments/{name}") for name in SEGMENT_COLUMNS})
        if (segments.recording < 0).any() or np.isnan(segments.start_s + segments.end_s + segments.activity).any():
            raise self._damaged("segments", "rows are missing")
        return segments

    @cached_property
    def base(self) -> Path:
        """The folder that relative paths start at: the store's own, unless the store was moved without its audio."""
        here, written = self.path.parent, Path(self.attributes["base"])
        if here == written or self._remote:
            return written
        samples = [recording.path for recording in self.recordings[:: len(self.recordings) // 20 + 1]]
        found = [any((folder / path).exists() for path in samples) for folder in (here, written)]
        return written if found[1] and not found[0] else here

    def audio_path(self, recording: Recording) -> Path:
        return absolute(os.path.join(self.base, recording.path))

    def signature(self, entry: str) -> Signature:
        if entry not in self.entries:
            raise UsageError(
                f"'{self.name}' has no '{entry}' features, only {', '.join(self.entries)}. "
                f"Add them with `featstore extract --backbone {entry}`."
            )
        attributes: dict[str, Any] = dict(self.array(f"{entry}/features").attrs)
        return Signature(**attributes, probe=self.read(f"{entry}/probe"))

    @property
    def backbones(self) -> list[str]:
        """The main entries: one for each backbone."""
        return [entry for entry in self.entries if self.array(f"{entry}/features").attrs["backbone"] == entry]

    def valid(self, *entries: str) -> np.ndarray:
        """(segment,) true where all these entries are committed and the audio was unchanged when last seen."""
        return np.logical_and.reduce([self.read(f"{entry}/valid") for entry in entries])

    def features(self, entry: str, rows: slice | np.ndarray = slice(None), *, array: str = "features") -> np.ndarray:
        """(row, ...) float16, reading only the chunks that hold `rows`. A row that is not there is an error."""
        values = self.read(f"{entry}/{array}", rows)
        if len(values) and np.isnan(values.reshape(len(values), -1)[:, 0]).any():
            raise self._damaged(f"{entry}/{array}", "rows are missing")
        return values

    def background(self, entry: str) -> np.ndarray:
        """The features of generated sounds that are no bird: silence, hiss, wind, rain and hum."""
        return self.features(entry, array="background")

    def info(self) -> dict[str, Any]:
        """Counts and settings, for JSON."""
        current = self.read("recordings/current")
        backbones = {}
        for entry in self.entries:
            features = self.array(f"{entry}/features")
            backbones[entry] = {
                "shape": list(features.shape[1:]),
                "segments": int(self.valid(entry).sum()),
                "maps": self.has_array(f"{entry}/map"),
                **features.attrs,
            }
        return {
            "recordings": int(current.sum()),
            "segments": int(self.read("recordings/segment_count")[current].sum()),
            "duration_s": round(float(self.read("recordings/duration_s")[current].sum()), 3),
            **vars(self.grid),
            **{name: self.attributes[name] for name in ("sources", "format_version")},
            "backbones": backbones,
        }

    def block_rows(self, paths: Iterable[str]) -> int:
        """How many rows of these arrays to read at once."""
        row_bytes = sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in map(self.array, paths))
        return max(1, READ_BYTES // row_bytes)

    def block(self, paths: Iterable[str], rows: slice | np.ndarray) -> dict[str, np.ndarray]:
        """The `features` of these rows in several arrays, by their paths."""
        parts = (path.rpartition("/") for path in paths)
        return {f"{entry}/{array}": self.features(entry, rows, array=array) for entry, _, array in parts}

    def read(self, path: str, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Rows of any array as they are, fill values included."""
        array = self.array(path)
        rows = rows if isinstance(rows, slice) else np.asarray(rows)
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            if rows.shape != array.shape[:1]:
                raise IndexError(f"a mask of shape {rows.shape} does not fit the {array.shape[0]} rows of {path}")
        elif isinstance(rows, np.ndarray):
            if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):  # else the store would seem damaged
                raise IndexError(f"rows of {path} must be a slice or a list of whole numbers, such as [5]")
            rows = rows.astype(np.int64, copy=False)
            outside = rows[(rows >= array.shape[0]) | (rows < -array.shape[0])]
            if len(outside):
                raise IndexError(f"row {outside[0]} is outside the {array.shape[0]} rows of {path}")
        with self._reading(path):
            return np.asarray(array.oindex[rows]) if self._remote else read_rows(self.path / path, array, rows)

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except DECODING_ERRORS as error:
            raise self._damaged(path, str(error).split(".")[0]) from error
        except Exception as error:
            if self._remote:  # each provider has errors of its own
                raise unreachable(self.name, error) from error
            raise
        finally:
            if not self._remote and self._identity() != self._opened:
                raise UsageError(f"'{self.name}' was compacted or replaced while it was being read. Run this again.")

    def _identity(self) -> int | None:
        """Compacting puts another folder, with other row numbers, under the same name."""
        return self.path.stat().st_ino if self.path.exists() else None

    def _damaged(self, path: str, reason: str) -> UsageError:
        return damaged(self.name, path, reason)
