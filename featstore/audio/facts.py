"""What the headers and names of audio files say, without decoding them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from featstore.audio.decode import open_audio
from featstore.audio.find import find_audio
from featstore.audio.origin import start_and_recorder
from featstore.errors import AudioError
from featstore.files import StrPath


class Facts(NamedTuple):
    """As in a store's `Recording`."""

    sample_rate_hz: int
    start_time: str
    recorder: str


def read_facts(audio: Iterable[StrPath]) -> dict[Path, Facts]:
    """By the paths that `encode` yields. Files that cannot be opened are left out, for `encode` to report."""
    facts = {}
    for path in find_audio(audio):
        with suppress(AudioError, OSError), open_audio(path) as opened:
            facts[path] = Facts(opened.sample_rate_hz, *start_and_recorder(path, opened.comment))
    return facts
