"""Keeping an index up to date in the user's cache folder.

It is never in the store, which may be read-only or somebody else's: faiss trusts the files that it reads.
"""

import json
import logging
import shutil
import time
import uuid
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import faiss
import filelock
import google_crc32c
import numpy as np
from tqdm import tqdm

from featstore.files import cache_folder, digest, replacing
from featstore.similar.index import Index, Model, one_faiss_thread
from featstore.similar.rows import progress_bar, stream
from featstore.similar.similarity import Similarity
from featstore.store.read import Store
from featstore.store.remote import is_url

log = logging.getLogger("featstore")
VERSION = 2  # of the files, and of what they are computed from
PART_ROWS = 1 << 18  # only one part is ever in memory, and growth rewrites only the parts that it touches
STATE_FILE, LOCK_FILE = "state.npz", "lock"
KEPT_UNUSED_S = 60 * 86_400


@dataclass
class State:
    """What the folder holds. Its file is written after the parts that it names, and so commits them."""

    model: Model
    held: np.ndarray  # (row,) true for those in a part
    parts: dict[int, tuple[str, int]]  # by number: a file's name and its checksum


def index_folder(store: Store, entry: str) -> Path:
    place = store.name if is_url(store.name) else str(store.path.resolve())
    return cache_folder() / "search" / digest([place, entry])[:24]


def open_index(store: Store, entry: str, valid: np.ndarray, similarity: Similarity, progress: bool) -> Index:
    """An index that holds every valid row, built or extended as need be. Raises `OSError` if it cannot be written."""
    (folder := index_folder(store, entry)).mkdir(parents=True, exist_ok=True)
    # A second search waits for the lock, and then finds the work done.
    with filelock.FileLock(folder / LOCK_FILE), one_faiss_thread():
        if (state := _load(folder, store, entry)) is None or not state.model.fits(valid):
            log.info("Indexing %s segments in %s, once. --exact needs no index.", f"{valid.sum():,}", folder)
            state = State(Model.train(store, entry, valid, similarity), np.zeros(0, bool), {})
        state.held = np.pad(state.held, (0, len(valid) - len(state.held)))
        missing = valid & ~state.held
        with progress_bar("Indexing", missing, progress) as bar:
            for number in np.unique(np.flatnonzero(missing) // PART_ROWS).tolist():
                _extend_part(folder, state, number, store, entry, missing, bar)
                _save(folder, state, store, entry)
        (folder / STATE_FILE).touch()  # its time is that of the last use
        _delete_unused(folder.parent)
        names = [name for name, _ in state.parts.values()]
        return Index(state.model, [faiss.read_index(str(folder / name), faiss.IO_FLAG_MMAP_IFC) for name in names])


def _extend_part(
    folder: Path, state: State, number: int, store: Store, entry: str, missing: np.ndarray, bar: tqdm
) -> None:
    """The part gets a new file, as another search may have the old one mapped."""
    old = np.fromfile(folder / state.parts[number][0], np.uint8) if number in state.parts else state.model.blank
    part, wanted = faiss.deserialize_index(old), np.zeros_like(missing)
    own = slice(number * PART_ROWS, (number + 1) * PART_ROWS)
    wanted[own] = missing[own]
    for rows, vectors in stream(store, entry, wanted, state.model.similarity.against(state.model.axes), bar):
        part.add_with_ids(vectors, np.arange(rows.start, rows.stop))
    content, name = faiss.serialize_index(part), f"{uuid.uuid4().hex}.faiss"
    with replacing(folder / name) as scratch:
        scratch.write_bytes(content.data)
    state.parts[number] = (name, google_crc32c.value(content))
    state.held |= wanted


def _identity(store: Store, entry: str, recordings: int) -> str:
    """What decides the features in the rows of the first `recordings`. Appending, moving and removing keep it."""
    signature = store.signature(entry)
    audio = [(r.content_hash, r.first_segment, r.segment_count) for r in store.recordings[:recordings]]
    return digest([VERSION, PART_ROWS, vars(store.grid), signature.recipe, signature.probe.tobytes().hex(), audio])


def _save(folder: Path, state: State, store: Store, entry: str) -> None:
    recordings, model = len(store.recordings), state.model
    facts = {"recordings": recordings, "identity": _identity(store, entry, recordings), "parts": state.parts}
    arrays = model.similarity._asdict() | {"axes": model.axes, "blank": model.blank, "rows": model.rows}
    with replacing(folder / STATE_FILE) as scratch:
        np.savez(scratch, allow_pickle=False, facts=json.dumps(facts), held=state.held, **arrays)
    kept = {STATE_FILE, LOCK_FILE, *(name for name, _ in state.parts.values())}
    for path in folder.iterdir():
        if path.name not in kept:
            with suppress(OSError):  # Windows keeps a file that is mapped
                path.unlink()


def _load(folder: Path, store: Store, entry: str) -> State | None:
    """None if there is no index, or it is damaged, or its rows are not this store's. A zip has checksums of its own."""
    with (
        suppress(OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile),
        (folder / STATE_FILE).open("rb") as file,
        np.load(file, allow_pickle=False) as saved,
    ):
        facts = json.loads(saved["facts"].item())
        parts = {int(number): (name, checksum) for number, (name, checksum) in facts["parts"].items()}
        if facts["identity"] == _identity(store, entry, facts["recordings"]) and all(
            google_crc32c.value(np.fromfile(folder / name, np.uint8)) == checksum for name, checksum in parts.values()
        ):
            similarity = Similarity(*(saved[name] for name in Similarity._fields))
            return State(Model(similarity, saved["axes"], saved["blank"], saved["rows"]), saved["held"], parts)
    return None


def _delete_unused(indexes: Path) -> None:
    """Nothing else would free the index of a store that was deleted or moved."""
    for state in indexes.glob(f"*/{STATE_FILE}"):
        with suppress(OSError):
            if time.time() - state.stat().st_mtime > KEPT_UNUSED_S:
                shutil.rmtree(state.parent)
