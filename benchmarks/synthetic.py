"""Stores of made-up features, which reach sizes that would take days to encode."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from featstore import Grid, Recording, Signature, Store
from featstore.store.write import Writer, create_store


def append(path: Path, recordings: Iterable[tuple[np.ndarray, dict[str, Any]]], like: Store | None = None) -> None:
    """Add recordings of 3 s segments, each given as its features and any fields of its `Recording`.

    The entry is the first of `like`, else "synthetic".
    """
    if not path.exists():
        create_store(path, Grid())
    writer, entry, random = Writer(Store(path)), like.entries[0] if like else "synthetic", np.random.default_rng(1)
    for features, facts in recordings:
        if not writer.attributes["entries"]:
            noise = like.background(entry) if like else random.normal(size=(32, *features.shape[1:])).astype(np.float16)
            writer.add_entry(
                entry, like.signature(entry) if like else Signature(entry, {}, "fp32", {}, noise[:2]), noise
            )
        index, first, count = len(writer.recordings), writer.segment_count, len(features)
        start_s = 3.0 * np.arange(count)
        columns = {"start_s": start_s, "end_s": start_s + 3, "activity": random.uniform(10, 30, count)}
        arrays = {f"segments/{name}": values for name, values in columns.items()}
        writer.write_rows(first, arrays | {f"{entry}/features": features.astype(np.float16)})
        recording = Recording(f"{index}.wav", f"{index:064x}", 1, 1, 3.0 * count, 48_000, 1, "", "", first, count)
        writer.append_recording(replace(recording, **facts), [entry])
    writer.commit()


def scattered(recordings: int, segments: int, width: int, classes: int, spread: float = 1.0) -> Iterable[np.ndarray]:
    """Features around a centre for each class. Recording i is of class i % `classes`."""
    random = np.random.default_rng(0)
    centres = spread * random.standard_normal((classes, width), np.float32)
    return (centres[i % classes] + random.standard_normal((segments, width), np.float32) for i in range(recordings))


def labelled_store(folder: Path, recordings: int, segments: int, width: int, classes: int, labelled: int) -> None:
    """features.zarr, and labels.csv for its first recordings."""
    append(folder / "features.zarr", ((features, {}) for features in scattered(recordings, segments, width, classes)))
    lines = [f"{index}.wav,class{index % classes}\n" for index in range(labelled)]
    (folder / "labels.csv").write_text("file,label\n" + "".join(lines), encoding="utf-8")
