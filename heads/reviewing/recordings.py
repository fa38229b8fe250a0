"""Finding a store's recordings on disk, and making sure that they are the ones that were encoded."""

import os
from collections import defaultdict
from pathlib import Path

from featstore import (
    AUDIO_SUFFIXES,
    AudioError,
    Recording,
    Store,
    StrPath,
    UsageError,
    absolute,
    has_content,
    printable,
    walk,
)
from heads.clips import CHANGED, file_errors
from heads.labels.matching import common_start, folded_parts

MOST_CHECKED = 200


class AudioFiles:
    """Looks under `folder`, if given, and where the store says."""

    def __init__(self, store: Store, folder: StrPath | None = None) -> None:
        if folder is not None and not os.path.isdir(folder):
            raise UsageError(f"--audio '{folder}' is not a folder. Give the folder that now holds the recordings.")
        self._store, self._folder = store, folder
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in walk(absolute(folder), AUDIO_SUFFIXES) if folder is not None else ():
            self._by_name[_ending(path)[0]].append(path)

    def find(self, recording: Recording) -> Path:
        """Raises `AudioError`, with the reason and the cure, unless a file has the recording's very bytes."""
        stored, places = self._store.audio_path(recording), self._places(recording)
        with file_errors():
            for path in places:
                if has_content(path, recording, moved=path != stored):
                    return path
        if stored in places:
            raise AudioError(f"{CHANGED}. Run `featstore extract`, or give --audio FOLDER with the original")
        if places:
            raise AudioError("the file of this name under --audio is another recording, or has changed")
        raise AudioError("the file has moved. Start again with --audio FOLDER, the folder that now holds it")

    def warning(self) -> str | None:
        """What to tell the user at the start, from a sample of the recordings."""
        current = [recording for recording in self._store.recordings if recording.current]
        checked = current[:: len(current) // MOST_CHECKED + 1]
        if not (lost := [recording for recording in checked if not self._places(recording)]):
            return None
        where = "where the store says" + ("" if self._folder is None else f", nor under '{self._folder}'")
        return printable(
            f"{len(lost)} of {len(checked)} recordings checked are not {where}, such as "
            f"'{self._store.audio_path(lost[0])}'. If they have moved, start again with --audio FOLDER."
        )

    def _places(self, recording: Recording) -> list[Path]:
        """The stored path, then its namesakes, those with the longest common ending first."""
        stored = self._store.audio_path(recording)
        ending = _ending(stored)
        namesakes = sorted(self._by_name.get(ending[0], []), key=lambda path: -common_start(ending, _ending(path)))
        return [path for path in (stored, *namesakes) if os.path.isfile(path)]


def _ending(path: Path) -> tuple[str, ...]:
    return folded_parts(path.as_posix())[::-1]
