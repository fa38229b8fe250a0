"""Comparing the files on disk with a store, to find what is left to do."""

import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from featstore.audio.decode import content_hash
from featstore.audio.facts import read_facts
from featstore.audio.find import places, portable_path
from featstore.store.format import Recording


@dataclass
class Plan:
    new: list[Path] = field(default_factory=list)
    known: dict[Path, int] = field(default_factory=dict)  # the recording that holds this content
    updated: dict[int, Recording] = field(default_factory=dict)  # same content, other name or time
    changed: list[int] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)


def plan(files: list[Path], recordings: list[Recording], base: Path) -> Plan:
    """A file is unchanged if its size and time are as stored, and otherwise if its hash is."""
    result = Plan()
    names = {path: portable_path(path, base) for path in files}
    by_name = {recording.path: index for index, recording in enumerate(recordings) if recording.current}
    vanished: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))  # by size, then hash
    by_place = {}  # the same files may have been reached by another path before, such as through a link
    place = places()
    for name in sorted(by_name.keys() - names.values(), reverse=True):
        if os.path.exists(base / name):
            by_place[place(base / name)] = by_name[name]
        else:
            recording = recordings[by_name[name]]
            vanished[recording.size_bytes][recording.content_hash].append(by_name[name])

    for path, name in names.items():
        try:
            name.encode()
            stat, index = path.stat(), by_name.get(name)
            if index is None and (index := by_place.pop(place(path), None)) is not None:
                result.updated[index] = replace(recordings[index], path=name)
            if index is not None:
                stored = recordings[index]
                if (stat.st_size, stat.st_mtime_ns) == (stored.size_bytes, stored.modified_ns):
                    result.known[path] = index
                    continue
                if stat.st_size != stored.size_bytes or content_hash(path) != stored.content_hash:
                    result.changed.append(index)
                    index = None
            elif stat.st_size in vanished and (same := vanished[stat.st_size][content_hash(path)]):
                index = same.pop()
        except OSError as error:
            result.unreadable[path] = error.strerror or str(error)
            continue
        except UnicodeEncodeError:
            result.unreadable[path] = "its name is not valid Unicode; rename it"
            continue
        if index is None:
            result.new.append(path)
        else:
            result.known[path] = index
            result.updated[index] = replace(recordings[index], path=name, modified_ns=stat.st_mtime_ns)
            if path.name != Path(recordings[index].path).name and (facts := read_facts([path]).get(path)):
                result.updated[index] = replace(result.updated[index], **facts._asdict())  # a name may hold the time
    return result
