"""Write class folders of synthetic, bird-like songs, for the demo and the tests. No real bird is in them.

usage: python examples/synthetic_songs.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import soundfile

# Pitch in Hz, sweep in octaves, note length in seconds, notes a second.
SINGERS = {
    "synthetic-whistler": (2400, 0.15, 0.45, 1.6),
    "synthetic-triller": (5200, -0.35, 0.035, 19.0),
    "synthetic-chipper": (3800, -0.9, 0.07, 3.0),
    "synthetic-hooter": (620, 0.05, 0.22, 2.8),
    "synthetic-riser": (3000, 0.8, 0.18, 3.5),
}


def sing(singer: str, duration_s: float, seed: int, rate_hz: int = 32_000) -> np.ndarray:
    """One individual, with its own pitch and pace, in phrases over noise."""
    pitch_hz, sweep_octaves, note_s, notes_per_s = SINGERS[singer]
    random = np.random.default_rng([seed, *singer.encode()])
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    progress = np.minimum(time_s % (random.uniform(0.85, 1.15) / notes_per_s) / note_s, 1)
    frequency_hz = pitch_hz * random.uniform(0.88, 1.12) * 2 ** (sweep_octaves * (progress - 0.5))
    phase = 2 * np.pi * np.cumsum(frequency_hz) / rate_hz
    in_phrase = time_s % random.uniform(2.2, 2.8) < 1.7
    song = (np.sin(phase) + 0.2 * np.sin(2 * phase)) * np.sin(np.pi * progress) ** 2 * in_phrase
    return (random.uniform(0.03, 0.3) * song + random.normal(0, 0.01, len(time_s))).astype(np.float32)


def write_class_folders(folder: Path, recordings: int = 8, duration_s: float = 9.0, classes: int = 5) -> None:
    for singer in list(SINGERS)[:classes]:
        (folder / singer).mkdir(parents=True, exist_ok=True)
        for seed in range(recordings):
            soundfile.write(folder / singer / f"take{seed}.wav", sing(singer, duration_s, seed), 32_000)


if __name__ == "__main__":
    write_class_folders(Path(sys.argv[1]))
    print(
        f"Wrote synthetic songs to {sys.argv[1]}. They are not birds: figures from them say nothing about real audio."
    )
