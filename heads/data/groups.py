"""Which recordings must stay on one side of a split."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

from featstore import Recording, Store, UsageError
from heads.labels import class_key


def group_from_path(path: str, group_by: str) -> str:
    """`group_by` is "folder", "folder:N" (N levels above the file) or a regular expression on the file's name."""
    file = PurePosixPath(path)
    if level := re.fullmatch(r"folder(?::([1-9]\d*))?", group_by):
        above = int(level[1] or 1)
        if above >= len(file.parts):
            raise UsageError(f"'{path}' has no folder {above} levels above it. Lower the number in --group-by.")
        return file.parts[-1 - above]
    try:
        found = re.search(group_by, file.name)
    except re.error as error:
        raise UsageError(f"--group-by '{group_by}' is no regular expression ({error}). Try '^[^_]+'.") from error
    if not found:
        raise UsageError(
            f"--group-by '{group_by}' does not match '{file.name}'. Train with a pattern that fits every name."
        )
    return found[1] if found.groups() else found[0]


def group_of(store: Store, recording: Recording, group_by: str) -> str:
    """By the whole path: the stored one starts at the store, and may lack the folder."""
    return group_from_path(store.audio_path(recording).as_posix(), group_by)


def has_seen(training: Mapping[str, Any]) -> Callable[[Recording, Iterable[str]], bool]:
    """From a head's record: whether it was trained on a recording's audio, or on a group of one of these names."""
    hashes, groups = set(training["recordings"]), set(map(class_key, training["groups"]))
    return lambda recording, names: recording.content_hash in hashes or not groups.isdisjoint(map(class_key, names))


def number_groups(recordings: dict[int, Recording], names: dict[int, set[str]]) -> dict[int, int]:
    """Join recordings that share a group name or the same audio, and give each set a number."""
    leader: dict[Hashable, Hashable] = {}

    def find(key: Hashable) -> Hashable:
        while leader.setdefault(key, key) != key:
            leader[key] = key = leader[leader[key]]
        return key

    for index, recording in recordings.items():
        for name in sorted(names[index]):
            leader[find(recording.content_hash)] = find(("group", name))
    numbers: dict[Hashable, int] = {}
    return {
        index: numbers.setdefault(find(recording.content_hash), len(numbers))
        for index, recording in sorted(recordings.items(), key=lambda item: item[1].content_hash)
    }
