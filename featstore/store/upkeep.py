"""`remove` and `compact`: giving space back."""

import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from featstore.audio.find import absolute
from featstore.errors import UsageError
from featstore.files import StrPath
from featstore.store.format import AXES, DEFAULT_STORE
from featstore.store.read import Store
from featstore.store.write import Writer, beside, create_store, only_writer, writable


@dataclass(frozen=True)
class Removal:
    recordings: int
    entries: list[str]


def remove(
    audio: StrPath | Sequence[StrPath] = (),
    store: StrPath = DEFAULT_STORE,
    *,
    backbones: str | Iterable[str] = (),
    missing: bool = False,
) -> Removal:
    """Drop recordings, or backbones, from a store. No audio is touched.

    Args:
        audio: Files and folders whose recordings go; they need not exist. `compact` then frees their space.
        backbones: These go with all their entries, and free their space at once.
        missing: Also drop every recording whose file is gone.
    """
    paths = [absolute(path) for path in ([audio] if isinstance(audio, str | os.PathLike) else audio)]
    names = [backbones] if isinstance(backbones, str) else list(backbones)
    if not (paths or names or missing):
        raise UsageError("nothing to remove was named. Give files or folders, --backbone NAME or --missing.")
    with only_writer(writable(store)):
        opened = Store(store)
        entries = _entries_of(opened, names)
        files = {index: opened.audio_path(r) for index, r in enumerate(opened.recordings) if r.current}
        dropped = {index for index, file in files.items() if missing and not file.exists()}
        for path in paths:
            if not (under := {index for index, file in files.items() if file.is_relative_to(path)}):
                raise UsageError(
                    f"'{store}' has no recording at or under '{path}'. `featstore info` shows its sources."
                )
            dropped |= under
        if missing and dropped and len(dropped) == len(files):
            raise UsageError(f"every file of '{store}' is missing. Mount their disk, or delete the store.")

        writer = Writer(opened)
        for index in sorted(dropped):
            writer.retire_recording(index)
        for entry in entries:
            writer.drop_entry(entry)
        writer.attributes["sources"] = [
            source
            for source in writer.attributes["sources"]
            if not any((opened.base / source).is_relative_to(path) for path in paths)
            and (not missing or (opened.base / source).exists())
        ]
        writer.attributes.pop("unfinished", None)
        writer.commit()
        for entry in entries:
            shutil.rmtree(opened.path / entry)
    return Removal(len(dropped), entries)


def _entries_of(store: Store, names: list[str]) -> list[str]:
    owners = {entry: store.array(f"{entry}/features").attrs["backbone"] for entry in store.entries}
    if unknown := [name for name in names if name not in store.backbones]:
        raise UsageError(f"'{store.name}' has no backbone '{unknown[0]}'. Choose from {', '.join(store.backbones)}.")
    entries = [entry for entry, backbone in owners.items() if backbone in names]
    if names and entries == store.entries:
        raise UsageError(f"that would leave '{store.name}' with no features. Delete its folder instead.")
    return entries


def compact(store: StrPath = DEFAULT_STORE) -> int:
    """Rewrite a store without its removed and changed recordings, which renumbers the rows. Gives the bytes freed.

    The new store is built beside the old one, so the disk needs room for both.
    """
    path = writable(store).resolve()
    with only_writer(path):
        old = Store(store)
        if all(recording.current for recording in old.recordings):
            return 0
        before, draft, replaced = _size_bytes(path), beside(path, "compact"), beside(path, "replaced")
        try:
            create_store(draft, old.grid)
            _copy_current(old, Writer(Store(draft)))
            path.rename(replaced)  # if the process dies here, the next writer moves it back
            draft.rename(path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(replaced)
        return before - _size_bytes(path)


def _copy_current(old: Store, writer: Writer) -> None:
    writer.attributes |= {"base": str(old.base), "sources": old.attributes["sources"]}
    kept = np.flatnonzero(np.array([recording.current for recording in old.recordings])[old.segments.recording])
    for recording in old.recordings:
        if recording.current:
            writer.append_recording(replace(recording, first_segment=writer.segment_count), [])
    arrays = [f"segments/{field.name}" for field in fields(old.segments) if field.name != "recording"]
    for entry in old.entries:
        writer.add_entry(entry, old.signature(entry), old.background(entry))
        for array in filter(old.has_array, (f"{entry}/{name}" for name in (*AXES, "valid"))):
            if not writer.has_array(array):
                writer.add_array(array, old.array(array).shape[1:])
            arrays.append(array)
    for array in arrays:
        step = old.block_rows([array])
        for first in range(0, len(kept), step):
            writer.write_rows(first, {array: old.read(array, kept[first : first + step])})
    writer.commit()


def _size_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
