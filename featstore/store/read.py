"""Reading a store."""

from collections.abc import Iterator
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
from featstore.store.format import DEFAULT_STORE, SEGMENT_COLUMNS, Recording, check_attributes


@dataclass(frozen=True)
class Segments:
    """The columns of `segments/`. Row i is the same sound in every entry."""

    recording: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    activity: np.ndarray


class Store:
    """A store as of its last commit.

    >>> store = Store("features.zarr")
    >>> store.features("denoised", store.recordings[0].rows).shape
    (10, 256, 8)
    """

    def __init__(self, path: StrPath = DEFAULT_STORE) -> None:
        self.name, self.path = str(path), absolute(path)
        if not self.path.exists():
            raise UsageError(f"there is no store at '{path}'. Make one with `featstore extract`, or give --store.")
        is_group = (self.path / "zarr.json").is_file()
        with self._reading("zarr.json"):
            self._root = zarr.open_group(self.path, mode="r") if is_group else zarr.group()
        self.attributes: dict[str, Any] = dict(self._root.attrs)
        check_attributes(self.attributes, path)
        self.grid = Grid(self.attributes["window_s"], self.attributes["hop_s"])
        self.entries: list[str] = self.attributes["entries"]

    def array(self, path: str) -> zarr.Array:
        array = self._root[path]
        assert isinstance(array, zarr.Array)
        return array

    def has_array(self, path: str) -> bool:
        return path in self._root

    @cached_property
    def recordings(self) -> list[Recording]:
        columns = [self._read(f"recordings/{field.name}").tolist() for field in fields(Recording)]
        recordings = [Recording(*row) for row in zip(*columns, strict=True)]
        if any(-1 in (r.first_segment, r.segment_count) or not (r.path and r.content_hash) for r in recordings):
            raise self._damaged("recordings", "rows are missing")
        return recordings

    @cached_property
    def segments(self) -> Segments:
        segments = Segments(**{name: self._read(f"segments/{name}") for name in SEGMENT_COLUMNS})
        if (segments.recording < 0).any() or np.isnan(segments.start_s + segments.end_s + segments.activity).any():
            raise self._damaged("segments", "rows are missing")
        return segments

    @cached_property
    def base(self) -> Path:
        """The folder that relative paths start at: the store's own, unless the store was moved without its audio."""
        here, written = self.path.parent, Path(self.attributes["base"])
        if here == written:
            return here
        samples = [recording.path for recording in self.recordings[:: len(self.recordings) // 20 + 1]]
        found = [any((folder / path).exists() for path in samples) for folder in (here, written)]
        return written if found[1] and not found[0] else here

    def audio_path(self, recording: Recording) -> Path:
        return self.base / recording.path

    def signature(self, entry: str) -> Signature:
        if entry not in self.entries:
            raise UsageError(
                f"'{self.name}' has no '{entry}' features, only {', '.join(self.entries)}. "
                f"Add them with `featstore extract --backbone {entry}`."
            )
        attributes: dict[str, Any] = dict(self.array(f"{entry}/features").attrs)
        return Signature(**attributes, probe=self._read(f"{entry}/probe"))

    @property
    def backbones(self) -> list[str]:
        """The main entries: one for each backbone."""
        return [entry for entry in self.entries if self.array(f"{entry}/features").attrs["backbone"] == entry]

    def valid(self, *entries: str) -> np.ndarray:
        """(segment,) true where all these entries are committed and the audio was unchanged when last seen."""
        return np.logical_and.reduce([self._read(f"{entry}/valid") for entry in entries])

    def features(self, entry: str, rows: slice | np.ndarray = slice(None), *, array: str = "features") -> np.ndarray:
        """(row, ...) float16, reading only the chunks that hold `rows`. A row that is not there is an error."""
        values = self._read(f"{entry}/{array}", rows)
        if len(values) and np.isnan(values.reshape(len(values), -1)[:, 0]).any():
            raise self._damaged(f"{entry}/{array}", "rows are missing")
        return values

    def background(self, entry: str) -> np.ndarray:
        """The features of generated sounds that are no bird: silence, hiss, wind, rain and hum."""
        return self.features(entry, array="background")

    def info(self) -> dict[str, Any]:
        """Counts and settings, for JSON."""
        current = self._read("recordings/current")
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
            "segments": int(self._read("recordings/segment_count")[current].sum()),
            "duration_s": round(float(self._read("recordings/duration_s")[current].sum()), 3),
            **{name: self.attributes[name] for name in ("window_s", "hop_s", "sources", "format_version")},
            "backbones": backbones,
        }

    def _read(self, path: str, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        with self._reading(path):
            return np.asarray(self.array(path).oindex[rows])

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # a failed checksum, or metadata that does not parse
            raise self._damaged(path, str(error).split(".")[0]) from error

    def _damaged(self, path: str, reason: str) -> UsageError:
        return UsageError(f"'{self.name}' is damaged in {path} ({reason}). Restore it, or extract into a new store.")
