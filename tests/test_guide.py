"""The command lines of docs/guide.md, run as they are written."""

import re
from pathlib import Path

import numpy as np
import soundfile
from synthetic_songs import SINGERS, sing

import heads

GUIDE = Path(__file__).resolve().parents[1] / "docs/guide.md"
RATE_HZ, SONG_S = 32_000, 1.7
WHISTLER, TRILLER = list(SINGERS)[:2]


def record(path, duration_s, songs, seed):
    samples = np.random.default_rng(seed).normal(0, 0.01, duration_s * RATE_HZ)
    for start_s, singer in songs:
        song = sing(singer, SONG_S, seed)
        samples[start_s * RATE_HZ :][: len(song)] = song
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, samples, RATE_HZ)


def test_the_guide_leads_from_annotations_to_a_raven_table(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    for seed in range(6):
        songs = [(2, WHISTLER), (11, TRILLER)] if seed % 2 else [(5, TRILLER), (14, WHISTLER)]
        record(Path(f"annotated/dawn{seed}.wav"), 18, songs, seed)
        rows = [f"{n}\tSpectrogram 1\t1\t{at_s}\t{at_s + SONG_S}\t{name}\n" for n, (at_s, name) in enumerate(songs, 1)]
        header = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies\n"
        Path(f"annotated/dawn{seed}.Table.1.selections.txt").write_text(header + "".join(rows))
    field = {"S4A03895_20190522_050000": (4, TRILLER), "S4A03895_20190522_060000": (13, WHISTLER)}
    for seed, (stem, song) in enumerate(field.items(), 1):
        record(Path(f"field/{stem}.wav"), 21, [song], 100 + seed)

    lines = "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text("utf-8"), re.S)).splitlines()
    assert len(lines) == 6
    for line in lines:
        run(line)

    events = heads.read_labels("detections.selections.txt", class_from="Common Name").events
    assert [(Path(event.file).stem, event.label) for event in events] == [(s, song[1]) for s, song in field.items()]
    for event, (start_s, _) in zip(events, field.values(), strict=True):
        assert start_s - 3 < event.start_s < start_s + SONG_S / 2 < event.end_s < start_s + SONG_S + 3
    assert len(list(Path("tables/field").iterdir())) == 2
    assert Path("summary/detections.png").is_file() and Path("head/report.html").is_file()
