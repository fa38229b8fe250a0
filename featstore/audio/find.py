"""Finding audio files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from featstore.errors import UsageError
from featstore.files import StrPath

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".rf64", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus"}
    | {".aif", ".aiff", ".aifc", ".caf", ".au", ".m4a", ".mp4", ".aac", ".wma", ".wv"}
)


def absolute(path: StrPath) -> Path:
    """An absolute path that keeps links as they are: a folder of links to files is a set of class folders too."""
    return Path(os.path.abspath(path))


def find_audio(sources: Iterable[StrPath]) -> list[Path]:
    """Every audio file in or under `sources`, once each, in a fixed order. A file named outright is always taken."""
    found: dict[Path, None] = {}
    for source in sources:
        path = absolute(source)
        if not path.exists():
            raise UsageError(f"'{source}' does not exist. Give an audio file or a folder of them.")
        found.update(dict.fromkeys(walk(path, AUDIO_SUFFIXES) if path.is_dir() else [path]))
    return list(found)


def walk(folder: Path, suffixes: frozenset[str], _above: frozenset[str] = frozenset()) -> Iterator[Path]:
    """The files under `folder` with one of the lower-case `suffixes`, leaving out hidden files and stores."""
    real = os.path.realpath(folder)
    if real in _above or (folder / "zarr.json").exists():
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith((".", "$")) or entry.name in ("__MACOSX", "System Volume Information", "lost+found"):
            continue
        if entry.is_dir():
            yield from walk(folder / entry.name, suffixes, _above | {real})
        elif os.path.splitext(entry.name)[1].lower() in suffixes:
            yield folder / entry.name


def portable_path(path: Path, base: Path) -> str:
    """How a file is named in a store or a table: relative to `base` if it lies under it, else absolute."""
    return (path.relative_to(base) if path.is_relative_to(base) else path).as_posix()
