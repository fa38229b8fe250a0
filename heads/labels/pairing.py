"""Pairing label files with recordings."""

import re
from pathlib import Path

from featstore import AUDIO_SUFFIXES, Recording, UsageError
from heads.labels.matching import PathFinder

# What programs and people add to a recording's name to name its label file.
ADDED = re.compile(
    r"(\.Table\.\d+.*|\.BirdNET\..*|[._ -](selections?|labels?|annotations?|audacity|raven))+$", re.IGNORECASE
)
UP_TO_AUDIO_SUFFIX = re.compile(rf".+?({'|'.join(map(re.escape, sorted(AUDIO_SUFFIXES)))})(?![^\W_])", re.IGNORECASE)


def recording_name(label_file: Path) -> str:
    """The recording that a label file is named after, with a suffix only if the name holds one."""
    whole = UP_TO_AUDIO_SUFFIX.match(label_file.stem)
    return whole[0] if whole else ADDED.sub("", label_file.stem) or label_file.stem


class Audio:
    """The recordings that labels may belong to: a store's, and those on disk."""

    def __init__(self, stored: dict[Path, Recording], on_disk: list[Path]) -> None:
        self.stored, self.paths = stored, list(dict.fromkeys([*stored, *on_disk]))
        self._finder = PathFinder(dict(enumerate(self.paths)))

    def named(self, file: str, label_file: Path) -> Path | None:
        index = self._finder.find(file, label_file.parent)
        return None if index is None else self.paths[index]

    def namesake(self, label_file: Path) -> Path | None:
        """The recording with the label file's stem: beside it, or else in the most alike folder."""
        names = dict.fromkeys([label_file.stem, recording_name(label_file)])
        found = (self.named((label_file.parent / name).as_posix(), label_file) for name in names)
        return next(filter(None, found), None)

    def has_namesake(self, file: Path) -> bool:
        try:
            return self.namesake(file) is not None
        except UsageError:  # several, which matters only if `file` turns out to hold labels
            return True

    def rate_hz(self, path: Path) -> int | None:
        if path in self.stored:
            return self.stored[path].sample_rate_hz
        import soundfile

        try:
            return soundfile.info(path).samplerate
        except soundfile.SoundFileError:  # extraction reports it
            return None
