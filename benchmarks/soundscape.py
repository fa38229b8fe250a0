"""Event precision and recall on a soundscape that is mixed from held-out calls at known times.

usage: python benchmarks/soundscape.py DATA_FOLDER [--work FOLDER] [--fold 0] [--backbone denoised] [--minutes 60]

DATA_FOLDER has `recordings.csv` with the columns file, species, group and fold. Calls and background come from one
fold, and the head is trained on the others. A "call" is the loudest stretch of a recording and is given the file's
species: the events are model-labelled, and nobody has listened to them. No threshold is tuned on the soundscape.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from scipy import signal

import featstore
import heads
from heads.labels import Event

RATE_HZ, FRAME_S = 32_000, 0.05
FRAME = round(FRAME_S * RATE_HZ)
WINDOW_S, HOP_S, CALL_S = 3.0, 1.0, 2.0
BAND_HZ = (300, 12_000)
GAPS_S, SNR_DB = (8.0, 16.0), (5.0, 20.0)
BACKGROUND_RMS, QUIET_S, SCENE_S, FADE_S = 0.005, 2.0, 60.0, 0.1
MOST_QUIET_RANGE_DB, LEAST_CALL_RISE_DB = 3.0, 10.0
SETTINGS = {"default": {}, "--min-score 0.5": {"min_score": 0.5}, "--precision 0.9": {"precision": 0.9}}


class Material(NamedTuple):
    calls: dict[str, list[np.ndarray]]  # by species
    quiet: list[np.ndarray]


def in_band(samples: np.ndarray) -> np.ndarray:
    return signal.sosfilt(signal.butter(4, BAND_HZ, "bandpass", fs=RATE_HZ, output="sos"), samples)


def rms(samples: np.ndarray) -> float:
    return float(np.sqrt(np.mean(in_band(samples) ** 2)))


def frame_power(samples: np.ndarray) -> np.ndarray:
    return (in_band(samples)[: len(samples) // FRAME * FRAME].reshape(-1, FRAME) ** 2).mean(axis=1) + 1e-14


def faded(samples: np.ndarray) -> np.ndarray:
    """Equal-power ramps, so that overlapping pieces of noise join evenly."""
    reach = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1]) / (FADE_S * RATE_HZ)
    return samples * np.sqrt(np.minimum(reach, 1))


def gather(folder: Path, rows: list[dict[str, str]]) -> Material:
    """From each recording, its loudest stretch if that stands out, and its quietest if that is steady."""
    material = Material(defaultdict(list), [])
    for row in rows:
        samples, rate_hz = featstore.read_clip(folder / row["file"], 0, 600)
        samples = soxr.resample(samples, rate_hz, RATE_HZ)
        power, call, quiet = frame_power(samples), round(CALL_S / FRAME_S), round(QUIET_S / FRAME_S)
        if len(power) < 2 * (call + quiet):
            continue
        first = int(np.convolve(power, np.ones(call), "valid").argmax())
        if 10 * np.log10(power[first : first + call].max() / np.quantile(power, 0.2)) >= LEAST_CALL_RISE_DB:
            material.calls[row["species"]].append(faded(samples[first * FRAME : (first + call) * FRAME]))
        stretches = np.lib.stride_tricks.sliding_window_view(power, quiet)
        typical = np.median(stretches, axis=1)
        steady = (10 * np.log10(stretches.max(axis=1) / typical) <= MOST_QUIET_RANGE_DB) & (typical > 1e-10)
        if steady.any():
            first = int(np.where(steady, typical, np.inf).argmin())
            material.quiet.append(samples[first * FRAME : (first + quiet) * FRAME])
    return material


def mix(material: Material, duration_s: float, random: np.random.Generator) -> tuple[np.ndarray, list[Event]]:
    """The background changes place each minute. Species come equally often, one call at a time."""
    sound = np.zeros(round(duration_s * RATE_HZ), np.float32)
    scenes = [faded(piece) * BACKGROUND_RMS / rms(piece) for piece in material.quiet]
    order = random.permutation(len(scenes))
    for first in range(0, len(sound), round((QUIET_S - FADE_S) * RATE_HZ)):
        piece = scenes[order[int(first / RATE_HZ / SCENE_S) % len(order)]][: len(sound) - first]
        sound[first : first + len(piece)] += piece
    events, start_s = [], random.uniform(*GAPS_S)
    while start_s + CALL_S < duration_s:
        species = str(random.choice(sorted(material.calls)))
        call = material.calls[species][random.integers(len(material.calls[species]))]
        first, gain = round(start_s * RATE_HZ), 10 ** (random.uniform(*SNR_DB) / 20) * BACKGROUND_RMS / rms(call)
        sound[first : first + len(call)] += gain * call
        events.append(Event("", species, start_s, start_s + CALL_S))
        start_s += CALL_S + random.uniform(*GAPS_S)
    return sound / max(1, np.abs(sound).max()), events


def spans_s(events: list[Event]) -> np.ndarray:
    return np.array([(event.start_s, event.end_s) for event in events]).reshape(-1, 2)


def judge(found: list[Event], truth: list[Event], duration_s: float) -> str:
    """A call is found by one detection of its species that overlaps it; any further detection is a false one."""
    heard, known = spans_s(found), spans_s(truth)
    overlaps = (heard[:, :1] < known[:, 1]) & (heard[:, 1:] > known[:, 0])
    same = np.array([[a.label == b.label for b in truth] for a in found], bool).reshape(overlaps.shape)
    pairs: dict[int, int] = {}  # detection -> call
    for detection, call in np.argwhere(overlaps & same).tolist():
        if detection not in pairs and call not in pairs.values():
            pairs[detection] = call
    detections, calls = list(pairs), list(pairs.values())
    late = known[calls, 0] > duration_s * 5 / 6
    on_time = (np.abs(heard[detections] - known[calls]) <= WINDOW_S).all(axis=1)
    shift_s = (heard[detections] - known[calls]).mean(axis=1)
    drift = " / ".join(f"{np.median(shift_s[part]):+.2f}" if part.any() else "-" for part in (~late, late))
    return (
        f"{len(found)} | {len(pairs) / max(len(found), 1):.1%} | {len(pairs) / len(truth):.1%} | "
        f"{(~overlaps.any(axis=1)).sum()} | {on_time[late].sum()} of {late.sum()} | {drift}"
    )


def main(folder: Path, work: Path, fold: str, backbone: str, minutes: float) -> None:
    with (folder / "recordings.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    trained = [row for row in rows if row["fold"] != fold]
    species = {row["species"] for row in trained}
    material = gather(folder, [row for row in rows if row["fold"] == fold and row["species"] in species])
    sound, truth = mix(material, 60 * minutes, np.random.default_rng(0))
    work.mkdir(parents=True, exist_ok=True)
    soundfile.write(work / "soundscape.wav", sound, RATE_HZ)
    del sound

    labels = [[(folder / row["file"]).absolute(), row["species"], row["group"]] for row in trained]
    with (work / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["file", "label", "group"], *labels])
    store, head, scape = work / "features.zarr", work / "head", work / "soundscape.zarr"
    featstore.extract([row[0] for row in labels], store, backbones=[backbone], window_s=WINDOW_S)
    heads.train(store, work / "labels.csv", out=head, report=False)
    featstore.extract(work / "soundscape.wav", scape, backbones=[backbone], window_s=WINDOW_S, hop_s=HOP_S)

    print(
        f"{minutes:g} min, {len(truth)} model-labelled calls of {len(material.calls)} species from "
        f"{sum(map(len, material.calls.values()))} held-out recordings, over {len(material.quiet)} backgrounds.\n\n"
        "| Threshold | Events | Precision | Recall | On background alone | Last sixth: both ends within a window "
        "| Median shift, s: earlier / last sixth |\n" + "| --- " * 7 + "|"
    )
    for name, options in SETTINGS.items():
        table = work / "soundscape.detections.selections.txt"
        heads.write_predictions(heads.predict(store=scape, head=head, merge=True, **options), table)
        print(f"| {name} | {judge(heads.read_labels(table, class_from='Common Name').events, truth, 60 * minutes)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, help="keep the soundscape and the stores here, to run again quickly")
    parser.add_argument("--fold", default="0")
    parser.add_argument("--backbone", default="denoised")
    parser.add_argument("--minutes", type=float, default=60)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(given.folder, given.work or Path(scratch), given.fold, given.backbone, given.minutes)
