"""Finding the recording that a label file means."""

import filecmp
import os
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from featstore import AUDIO_SUFFIXES, Store, UsageError, absolute, name_some


def folded_parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", path).casefold()).parts


class PathFinder:
    """By its path if that is known; else, as for a path from another computer, by the longest common ending."""

    def __init__(self, paths: dict[int, Path]) -> None:
        self._paths = paths
        self._by_path = {path: index for index, path in self._paths.items()}
        self._by_name: dict[str, list[tuple[int, tuple[str, ...]]]] = defaultdict(list)
        for index, path in self._paths.items():
            parts = folded_parts(path.as_posix())
            for name in {parts[-1], os.path.splitext(parts[-1])[0]}:
                self._by_name[name].append((index, parts))
        self._folders = {parts[-2] for found in self._by_name.values() for _, parts in found}

    def find(self, file: str, folder: Path) -> int | None:
        path = absolute(folder / file)
        if path in self._by_path:
            return self._by_path[path]
        parts = folded_parts(file)
        candidates = self._by_name.get(parts[-1], []) if parts else []
        if os.path.isfile(path):  # a real file that was not extracted is not its namesake in another folder
            return next((index for index, _ in candidates if _same_file(path, self._paths[index])), None)
        if parts and not candidates and PurePosixPath(parts[-1]).suffix in AUDIO_SUFFIXES:  # converted since
            candidates = self._by_name.get(PurePosixPath(parts[-1]).stem, [])
        shared = {index: common_start(parts[-2::-1], other[-2::-1]) for index, other in candidates}
        longest = max(shared.values(), default=0)
        if longest == 0 and len(parts) > 1 and parts[-2] in self._folders:
            return None  # the store knows that folder, and this file is not in it
        best = [index for index, length in shared.items() if length == longest]
        if len(best) > 1:  # site1/labels means site1/audio rather than site2/audio
            nearness = {index: common_start(folder.parts, self._paths[index].parts) for index in best}
            best = [index for index in best if nearness[index] == max(nearness.values())]
        if len(best) > 1:
            listed = name_some([str(self._paths[index]) for index in best], 2)
            raise UsageError(f"the labels name '{file}', which could be {listed}. Give its folder and suffix too.")
        return best[0] if best else None


class RecordingFinder(PathFinder):
    """Gives indices into `store.recordings`."""

    def __init__(self, store: Store) -> None:
        super().__init__({i: store.audio_path(r) for i, r in enumerate(store.recordings) if r.current})


def common_start(a: tuple[str, ...], b: tuple[str, ...]) -> int:
    same = [x == y for x, y in zip(a, b, strict=False)]
    return [*same, False].index(False)


def _same_file(path: Path, stored: Path) -> bool:
    """The same file by a link or as a copy; or the stored one has gone, and this is where it went."""
    if not stored.exists():
        return stored.parent.name == path.parent.name
    return filecmp.cmp(path, stored, shallow=False)
