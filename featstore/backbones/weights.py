"""Where weights come from: the model hub or the makers' archive, with checks, or the user's own file."""

import logging
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from featstore.audio.decode import content_hash
from featstore.audio.find import absolute
from featstore.errors import UsageError
from featstore.files import StrPath, cache_folder, replacing

log = logging.getLogger("featstore")
DOWNLOAD_TIMEOUT_S = 60


@dataclass(frozen=True)
class Weights:
    sha256: str
    fetch: Callable[[], Path]  # called only when a network has to be built


class WeightFiles:
    """The user's weight files by name, and which of them were used."""

    def __init__(self, files: Mapping[str, StrPath]) -> None:
        self.files = {name: absolute(Path(path).expanduser()) for name, path in files.items()}
        self.used: dict[str, str] = {}

    def find(self, name: str) -> Weights | None:
        if (path := self.files.get(name)) is None:
            return None
        if not path.is_file():
            raise UsageError(f"the weights file '{path}' does not exist. Give --weights {name}=FILE.")
        self.used[name] = str(path)
        return Weights(content_hash(path), lambda: path)


def from_hub(name: str, repository: str, filename: str, sha256: str | None, elsewhere: str = "") -> Weights:
    """Weights on the Hugging Face hub. With a known checksum, nothing is downloaded until it is needed."""

    def download() -> Path:
        import huggingface_hub

        cached = huggingface_hub.try_to_load_from_cache(repository, filename)
        if isinstance(cached, str):
            return Path(cached)
        try:
            return Path(huggingface_hub.hf_hub_download(repository, filename))
        except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
            raise UsageError(
                f"the {name} weights could not be downloaded ({type(error).__name__}).\n"
                f"Get {filename} from https://huggingface.co/{repository}{elsewhere} and give --weights {name}=FILE."
            ) from error

    if sha256 is None:
        return Weights(content_hash(download()), download)
    return _checked(name, sha256, download)


def from_archive(name: str, url: str, filename: str, sha256: str) -> Weights:
    """One file of a zip archive on the web. It is downloaded when it is needed, and kept in the cache."""

    def download() -> Path:
        path = cache_folder() / f"{name}-{filename}"
        if not path.exists():
            log.info("Downloading the %s weights from %s (first use only).", name, url)
            try:
                _download_member(url, filename, path)
            except Exception as error:  # the system's errors, and those of HTTP, zip and zlib, share no other base
                raise UsageError(
                    f"the {name} weights could not be downloaded ({error}).\n"
                    f"Take {filename} out of {url} and give --weights {name}=FILE."
                ) from error
        return path

    return _checked(name, sha256, download)


def _checked(name: str, sha256: str, download: Callable[[], Path]) -> Weights:
    def fetch() -> Path:
        path = download()
        if content_hash(path) != sha256:
            raise UsageError(
                f"'{path}' does not have the SHA-256 of the {name} weights ({sha256}).\n"
                f"Delete it and run again, or give --weights {name}=FILE."
            )
        return path

    return Weights(sha256, fetch)


def _download_member(url: str, filename: str, path: Path) -> None:
    from urllib.request import urlopen

    with tempfile.TemporaryFile() as downloaded:
        with urlopen(url, timeout=DOWNLOAD_TIMEOUT_S) as response:
            shutil.copyfileobj(response, downloaded)
        with zipfile.ZipFile(downloaded) as archive, replacing(path) as scratch:
            members = {PurePosixPath(member).name: member for member in archive.namelist()}
            scratch.write_bytes(archive.read(members.get(filename, filename)))
