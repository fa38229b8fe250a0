"""What the page shows and plays of each segment. Segments are named by their row in the store, never by a path."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
import soundfile

from featstore import AudioError, Recording, Store, printable
from heads import clips
from heads.reviewing.recordings import AudioFiles

KEPT_CLIPS = 36  # a picture's samples are wanted again when it is played


class Media:
    def __init__(self, store: Store, files: AudioFiles) -> None:
        self._store, self._files, self.warning = store, files, files.warning()
        self._samples = lru_cache(KEPT_CLIPS)(self._read)

    def describe(self, row: int) -> dict[str, Any]:
        """For JSON. Times and frequencies are the file's own."""
        recording, segments, grid = self._recording(row), self._store.segments, self._store.grid
        try:
            self._files.find(recording)
            problem = None
        except AudioError as error:
            problem = str(error)
        return {
            "row": row,
            "file": printable(recording.path),
            "start_s": float(segments.start_s[row]),
            "end_s": float(segments.end_s[row]),
            "top_hz": clips.played_top_hz(grid, recording) / grid.speed,
            "problem": problem,
        }

    def picture(self, row: int) -> bytes:
        """A JPEG. Raises `AudioError`."""
        return clips.picture(self._samples(row), clips.played_top_hz(self._store.grid, self._recording(row)))

    def sound(self, row: int) -> bytes:
        """A WAV file. Raises `AudioError`."""
        file = io.BytesIO()
        soundfile.write(file, self._samples(row), clips.RATE_HZ, "PCM_16", format="WAV")
        return file.getvalue()

    def _read(self, row: int) -> np.ndarray:
        path, segments = self._files.find(self._recording(row)), self._store.segments
        return clips.as_heard(path, self._store.grid, float(segments.start_s[row]), float(segments.end_s[row]))

    def _recording(self, row: int) -> Recording:
        return self._store.recordings[self._store.segments.recording[row]]
