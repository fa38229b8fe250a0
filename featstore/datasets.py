"""Downloading the papers' data sets from Zenodo."""

import hashlib
import logging
import os
import shlex
import shutil
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from featstore.errors import UsageError
from featstore.files import StrPath, locked

log = logging.getLogger("featstore")
ZENODO, MIRROR_VARIABLE = "https://zenodo.org", "FEATSTORE_ZENODO_URL"
ATTEMPTS, TIMEOUT_S, CHUNK_BYTES = 4, 60, 1 << 16


@dataclass(frozen=True)
class Source:
    record: int
    archives: dict[str, str | None]  # name: MD5, or None to take it from the record
    window_s: int
    class_from: str
    credit: str


DATASETS = {
    "wmwb": Source(
        7505820,
        {"audio_files.zip": None},
        1,
        "folder",
        "Western Mediterranean Wetland Birds, by Gómez-Gómez, Vidaña-Vila and Sevillano",
    ),
    "jeantet": Source(
        7828148,
        {"Annotation.zip": "31606f08b7001d93a4a7796dd77ae18e", "Audio.zip": "17260b6dbffb367dfaf57d609089cf75"},
        3,
        "filename",
        "22 songbird species, by Jeantet and Dufourq",
    ),
}


def fetch(name: str, folder: StrPath | None = None, *, progress: bool = False) -> Path:
    """Download, check and unpack "wmwb" or "jeantet" into `folder` (by default, its name), and return that folder.

    A second call goes on from where the first stopped. An archive already lying in `folder` is used, and kept.

    >>> next_commands("wmwb", fetch("wmwb"))[0]
    'featstore extract wmwb --store wmwb/features.zarr --window 1'
    """
    source = _source(name)
    root = Path(name.lower() if folder is None else folder)
    root.mkdir(parents=True, exist_ok=True)
    log.info("%s (doi:10.5281/zenodo.%d, CC BY 4.0). Recordings have their own licences.", source.credit, source.record)
    with locked(root / ".fetch.lock", f"another fetch is writing to '{root}'. Wait for it to end."):
        for archive in source.archives:
            _fetch_archive(source, root / archive, progress)
    return root


def next_commands(name: str, folder: StrPath) -> list[str]:
    """The command lines that go from a fetched set to a trained head."""
    source, audio, store = _source(name), Path(folder).as_posix(), Path(folder, "features.zarr").as_posix()
    return [
        shlex.join(["featstore", "extract", audio, "--store", store, "--window", str(source.window_s)]),
        shlex.join(["heads", "train", "--store", store, "--class-from", source.class_from]),
    ]


def _source(name: str) -> Source:
    if name.lower() not in DATASETS:
        raise UsageError(f"there is no data set '{name}'. Choose from {', '.join(DATASETS)}.")
    return DATASETS[name.lower()]


def _fetch_archive(source: Source, archive: Path, progress: bool) -> None:
    import requests

    target, partial = archive.with_suffix(""), archive.with_name(f"{archive.name}.partial")
    if target.exists():  # it appears only once it is whole
        log.info("'%s' is already there. To fetch it again, delete it.", target)
        return
    site = os.environ.get(MIRROR_VARIABLE, ZENODO).rstrip("/")
    url = f"{site}/records/{source.record}/files/{archive.name}?download=1"
    try:
        md5 = source.archives[archive.name] or _listed_md5(f"{site}/api/records/{source.record}", archive.name)
        if not archive.exists():
            _download(url, partial, archive.name, progress)
    except requests.RequestException as error:
        reason = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        raise UsageError(
            f"{archive.name} could not be fetched from {site} ({reason}). Run again to go on from where it stopped."
        ) from error
    file = archive if archive.exists() else partial
    with file.open("rb") as stream:
        found = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != md5:
        partial.unlink(missing_ok=True)
        cure = "Delete it and run again" if file == archive else "The download was deleted; run again"
        raise UsageError(f"'{archive}' has the MD5 {found}, not {md5}. {cure}.")
    _unpack(file, target, progress)
    partial.unlink(missing_ok=True)


def _listed_md5(url: str, name: str) -> str:
    import requests

    response = requests.get(url, timeout=TIMEOUT_S)
    response.raise_for_status()
    try:
        return {file["key"]: file["checksum"] for file in response.json()["files"]}[name].removeprefix("md5:")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(f"{url} lists no checksum for {name}. Download and unpack it by hand.") from None


def _download(url: str, partial: Path, title: str, progress: bool) -> None:
    """Ask for what `partial` lacks, and again if the connection breaks."""
    import requests
    from tqdm import tqdm

    for attempt in range(1, ATTEMPTS + 1):
        held_bytes = partial.stat().st_size if partial.exists() else 0
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={held_bytes}-"} if held_bytes else {})
        try:
            with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
                if response.status_code == 416 and held_bytes:  # nothing is lacking
                    return
                response.raise_for_status()
                if response.status_code != 206:  # the server starts over
                    held_bytes = 0
                length = response.headers.get("Content-Length", "")
                total = held_bytes + int(length) if length.isdigit() else None
                bar = tqdm(desc=title, total=total, initial=held_bytes, unit="B", unit_scale=True, disable=not progress)
                with bar, partial.open("ab" if held_bytes else "wb") as file:
                    for chunk in response.iter_content(CHUNK_BYTES):
                        bar.update(file.write(chunk))
                return
        except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError):
            if attempt == ATTEMPTS:
                raise


def _unpack(archive: Path, target: Path, progress: bool) -> None:
    """zipfile makes no links, and writes no more than a member declares."""
    from tqdm import tqdm

    scratch = target.with_name(f".{target.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            for member in members:
                if (path := PureWindowsPath(member.filename)).anchor or ".." in path.parts:
                    raise UsageError(f"'{archive}' holds '{member.filename}', which is outside its folder. Delete it.")
            if (needed_bytes := sum(member.file_size for member in members)) > shutil.disk_usage(target.parent).free:
                raise UsageError(
                    f"unpacking '{archive}' takes {needed_bytes / 1e9:.1f} GB. Free that much, and run again."
                )
            scratch.mkdir()
            opened.extractall(
                scratch, tqdm(members, desc=f"unpacking {target.name}", unit="file", disable=not progress)
            )
        scratch.rename(target)
    except (zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise UsageError(f"'{archive}' cannot be unpacked ({error}). Unpack it into '{target}' by hand.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
