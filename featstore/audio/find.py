"""Finding audio files."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from featstore.errors import UsageError
from featstore.files import StrPath

log = logging.getLogger("featstore")
AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".rf64", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus"}
    | {".aif", ".aiff", ".aifc", ".caf", ".au", ".m4a", ".mp4", ".aac", ".wma", ".wv"}
)
SEARCH_LISTING = "search-hits.csv"  # marks a folder of clips, which are copies and must not pass for a class


def absolute(path: StrPath) -> Path:
    """An absolute path that keeps links as they are: a folder of links to files is a set of class folders too."""
    return Path(os.path.abspath(path))


def places() -> Callable[[Path], tuple[str, str]]:
    """A function that gives a file the same key by whatever path its folder is reached."""
    real_folder = cache(os.path.realpath)
    return lambda path: (real_folder(os.path.dirname(path)), path.name)


def find_audio(sources: Iterable[StrPath]) -> list[Path]:
    """Every audio file in or under `sources`, once each, in a fixed order. A file named outright is always taken."""
    found: dict[Path, None] = {}
    for source in sources:
        path = absolute(source)
        if not path.exists():
            raise UsageError(f"'{source}' does not exist. Give an audio file or a folder of them.")
        found.update(dict.fromkeys(walk(path, AUDIO_SUFFIXES) if path.is_dir() else [path]))
    place, first_paths = places(), dict[tuple[str, str], Path]()
    return [path for path in found if first_paths.setdefault(place(path), path) is path]


def walk(folder: Path, suffixes: frozenset[str], _above: frozenset[str] = frozenset()) -> Iterator[Path]:
    """The files under `folder` with one of the lower-case `suffixes`, but not hidden ones, stores or search hits."""
    real = os.path.realpath(folder)
    if real in _above or os.path.exists(folder / "zarr.json") or (_above and os.path.exists(folder / SEARCH_LISTING)):
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        if not _above:
            raise
        log.warning("Skipped the folder %s: %s.", folder, error.strerror)
        return
    for entry in entries:
        if entry.name.startswith((".", "$")) or entry.name in ("__MACOSX", "System Volume Information", "lost+found"):
            continue
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # a link may lead nowhere
            yield from walk(folder / entry.name, suffixes, _above | {real})
        elif os.path.splitext(entry.name)[1].lower() in suffixes:
            yield folder / entry.name


def portable_path(path: Path, base: Path) -> str:
    """How a file is named in a store or a table: relative to `base` if it lies under it, else absolute."""
    name, folder = path.as_posix(), base.as_posix().rstrip("/") + "/"  # as text: pathlib takes ten times as long
    return "." if path == base else name.removeprefix(folder)
