"""Hits as a folder of WAV files, with a listing."""

import csv
import logging
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import soundfile

from featstore.audio.clip import read_clip
from featstore.audio.find import SEARCH_LISTING
from featstore.errors import AudioError, UsageError, name_some, nothing_readable
from featstore.files import replacing
from featstore.similar.hits import CSV_HEADER, Hit, csv_line
from featstore.store.content import has_content
from featstore.text import first_line

log = logging.getLogger("featstore")
LISTING_HEADER = f"{CSV_HEADER},clip"
MOST_STEM_CHARACTERS = 48


def write_clips(hits: Sequence[Hit], folder: Path) -> None:
    """`folder` is new, empty or an earlier search's, whose clips go once all the new ones have been cut."""
    earlier = _earlier_clips(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lines, skipped = [LISTING_HEADER], dict[Path, str]()
    with tempfile.TemporaryDirectory(".partial", ".", folder) as draft:
        for rank, hit in enumerate(hits, 1):
            stem = re.sub(r"[^\w-]+", "_", hit.path.stem)[:MOST_STEM_CHARACTERS]
            name = f"{rank:0{len(str(len(hits)))}}_{stem}_{hit.start_s:.2f}s.wav"
            if reason := _cut(hit, Path(draft, name)):
                skipped[hit.path], name = reason, ""
            lines.append(f"{csv_line(rank, hit)},{name}")
        if not (clips := list(Path(draft).iterdir())) and skipped:
            raise nothing_readable(skipped)
        # In this order, the listing names every clip in the folder wherever a run is stopped.
        for path in earlier:
            path.unlink()
        with replacing(folder / SEARCH_LISTING) as scratch:
            scratch.write_bytes("".join(f"{line}\n" for line in lines).encode())
        for path in clips:
            path.rename(folder / path.name)
    if skipped:
        log.warning("No clips of %s.", name_some([f"{path} ({reason})" for path, reason in skipped.items()], 3))


def _cut(hit: Hit, to: Path) -> str | None:
    """Write the clip, or say why there is none."""
    try:
        if not has_content(hit.path, hit.recording):
            return "it has changed since it was extracted"
        samples, rate_hz = read_clip(hit.path, hit.start_s, hit.end_s, hit.channel)
    except (AudioError, OSError) as error:
        return getattr(error, "strerror", None) or str(error)
    with to.open("wb") as file:
        soundfile.write(file, samples, rate_hz, "PCM_24", format="WAV")
    return None


def _earlier_clips(folder: Path) -> list[Path]:
    if not folder.exists():
        return []
    listed = set()
    if (listing := folder / SEARCH_LISTING).is_file() and first_line(listing) == LISTING_HEADER:
        with listing.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            listed = {SEARCH_LISTING, *(row["clip"] for row in csv.DictReader(file))}
    found = [path for path in folder.iterdir() if not path.name.startswith(".")] if folder.is_dir() else None
    if found is None or any(path.name not in listed for path in found):
        raise UsageError(f"'{folder}' exists and holds something else. Give --out a new or empty folder.")
    return [path for path in found if path != listing]
