"""Real SIGKILLs at seeded points of a write. benchmarks/store.py runs many more of them."""

import multiprocessing
import os
import signal
import sys
from collections import Counter

import numpy as np
import soundfile
from synthetic_songs import sing

import featstore
from featstore import Store
from featstore.extraction import recorder
from featstore.store import format

SETTINGS = {"window_s": 0.25, "precision": "int8", "device": "cpu"}
DURATIONS_S = (1.0, 30.0, 0.1, 2.0)  # the long one has four spans


def _extract_until(store, steps):
    """Die just before the given step of those that open, rename or delete something in the store."""
    left = [steps]

    def count(event, arguments):
        if event in ("open", "os.rename", "os.remove", "os.link") and ".partial" in str(arguments[0]):
            left[0] -= 1
            if left[0] < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    format.CHUNK_BYTES, format.SHARD_BYTES, recorder.COMMIT_EVERY_S = 1 << 15, 1 << 17, 0
    sys.addaudithook(count)
    featstore.extract(store.parent / "audio", store, **SETTINGS)


def contents(path):
    store = Store(path)
    valid = store.valid("denoised") if store.entries else []
    assert len(valid) == store.segment_count == sum(recording.segment_count for recording in store.recordings)
    times = np.c_[store.segments.start_s, store.segments.end_s, store.segments.activity]
    return [
        (r.path, (valid[r.rows].all(), store.features("denoised", r.rows).tobytes(), times[r.rows].tobytes()))
        for r in store.recordings
    ]


def kill_and_rerun(folder, kills, seed=0, most_steps=600):
    """Kill run after run, and start a new store whenever one is finished. Counts what went wrong."""
    (folder / "audio").mkdir()
    for index, duration_s in enumerate(DURATIONS_S):
        soundfile.write(folder / "audio" / f"{index}.wav", sing("synthetic-riser", duration_s, index), 32_000)
    featstore.extract(folder / "audio", folder / "calm.zarr", **SETTINGS)
    expected, rng, counts = dict(contents(folder / "calm.zarr")), np.random.default_rng(seed), Counter()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["featstore", "onnxruntime"])
    held = set()
    while counts["kills"] < kills or held:
        store = folder / f"{counts['stores']}.zarr"
        steps = int(rng.integers(most_steps)) if counts["kills"] < kills else 10**9
        process = context.Process(target=_extract_until, args=(store, steps))
        process.start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        found = contents(store) if store.exists() else []
        counts["lost"] += len((held if process.exitcode else expected.keys()) - dict(found).keys())
        counts["doubled"] += len(found) - len(dict(found))
        counts["damaged"] += sum(content != expected[name] for name, content in found)
        held = set(dict(found))
        if process.exitcode:
            counts["kills"] += 1
            counts["inside a file"] += store.exists() and "unfinished" in Store(store).attributes
        else:
            counts["stores"] += 1
            counts["strays"] += len(list(store.rglob("*.partial*")))
            counts["damaged"] += len((checked := featstore.verify(store)).damaged + checked.restored)
            held = set()
    return counts


def test_no_recording_is_lost_doubled_or_damaged(tmp_path):
    counts = kill_and_rerun(tmp_path, kills=6)
    assert [counts[name] for name in ("kills", "lost", "doubled", "damaged", "strays")] == [6, 0, 0, 0, 0]
    assert counts["inside a file"] and counts["stores"]
