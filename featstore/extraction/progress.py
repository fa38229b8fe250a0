"""A progress bar over files, measured in bytes so that the time left is known from the start."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Protocol

from tqdm import tqdm

from featstore.extraction.pipeline import Reading
from featstore.runtime.engine import Encoded, Work


class FileResults(Protocol):
    """One file's encoded spans, from this process or from a cluster."""

    reading: Reading
    work: Work

    def __iter__(self) -> Iterator[Encoded]: ...


def size_bytes(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:  # reported when the file's turn comes
        return 0


class Progress:
    def __init__(self, paths: list[Path], title: str, shown: bool) -> None:
        self._sizes = {path: size_bytes(path) for path in paths}
        self._files_done = 0
        self._bar = tqdm(
            total=sum(self._sizes.values()) or 1,
            desc=title,
            disable=not shown,
            mininterval=0.5,
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}",
        )

    def follow(self, results: FileResults) -> Generator[Encoded, None, None]:
        size, counted = self._sizes[results.reading.path], 0
        try:
            for encoded in results:
                yield encoded
                if declared_s := results.reading.audio.declared_s:
                    reached = int(size * min(1, encoded["segments/end_s"][-1] / declared_s))
                    self._bar.update(reached - counted)
                    counted = reached
        finally:
            self._files_done += 1
            self._bar.set_postfix_str(f"{self._files_done}/{len(self._sizes)} files", refresh=False)
            self._bar.update(size - counted)

    def close(self) -> None:
        self._bar.close()
