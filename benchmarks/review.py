"""The review page at scale: `python benchmarks/review.py`.

It runs `heads review` on 100,000 segments of 2,048 features, and answers page after page through HTTP, as a browser
does. The features are synthetic. The recordings are links to one minute of song, as WAV or as MP3.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import requests
import synthetic
from timing import ROOT, row, table, timed, write_songs

RECORDINGS, SEGMENTS, WIDTH, CLASSES = 5000, 20, 2048, 10
PAGES, TIMED_PAGES, CONNECTIONS = 45, 20, 6


def write_store(folder: Path) -> None:
    """Recording i is of class i % CLASSES, and is a WAV file if i // CLASSES is even."""
    songs = []
    for suffix in ("wav", "mp3"):
        write_songs(folder / suffix, 1, 3.0 * SEGMENTS, suffix=suffix)
        songs.append(next((folder / suffix).glob("*/*")))

    def linked(index: int) -> dict[str, object]:
        song = songs[index // CLASSES % 2]
        os.link(song, folder / (name := f"{index}{song.suffix}"))
        return {"path": name, "size_bytes": song.stat().st_size, "modified_ns": song.stat().st_mtime_ns}

    features = synthetic.scattered(RECORDINGS, SEGMENTS, WIDTH, CLASSES, spread=0.15)
    synthetic.append(folder / "features.zarr", zip(features, map(linked, range(RECORDINGS)), strict=True))


def answer_pages(url: str) -> dict[str, list[float]]:
    """The seconds of each step, over the last pages."""
    http, times = requests.Session(), []
    http.trust_env = False  # no proxy

    def call(route: str, **body: object) -> requests.Response:
        response = http.post(f"{url}api/{route}", json=body) if body else http.get(url + route)
        response.raise_for_status()
        return response

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for _ in range(PAGES):
            start = time.perf_counter()
            cards = call("page", mode="learn").json()["cards"]
            chosen = time.perf_counter()
            list(pool.map(call, [f"picture/{card['row']}" for card in cards]))
            drawn = time.perf_counter()
            for card in cards:
                asked = [{"label": card["label"], "present": False}] if card["label"] else []
                truth = {"label": f"class{card['row'] // SEGMENTS % CLASSES}", "present": True}
                call("answer", row=card["row"], answers=[*asked, truth])
            times.append([chosen - start, drawn - chosen, drawn - start, (time.perf_counter() - drawn) / len(cards)])
    names = [
        "retraining, held-out figures and choosing 12 segments",
        "their 12 spectrograms",
        "both",
        "saving an answer",
    ]
    return dict(zip(names, np.transpose(times[-TIMED_PAGES:]).tolist(), strict=True))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # In another process: a child's peak memory is never under that of its parent.
        timed(f"python '{Path(__file__).resolve()}' --write-store", Path(scratch))
        command, start = (
            [sys.executable, "-c", "import cli; cli.heads()", "review", "--no-browser"],
            time.perf_counter(),
        )
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        server = subprocess.Popen(command, cwd=scratch, env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes)
        try:
            if not (url := server.stdout.readline().strip()):
                raise SystemExit(server.stderr.read())
            start_up_s, steps = time.perf_counter() - start, answer_pages(url)
        finally:
            os.kill(server.pid, signal.SIGTERM)
            _, server.returncode, usage = os.wait4(server.pid, 0)
    answered = f"{12 * (PAGES - TIMED_PAGES)} to {12 * PAGES} answered"
    table(f"{RECORDINGS * SEGMENTS:,} segments of {WIDTH:,} features, {answered}", "median s", "slowest s")
    for name, times_s in steps.items():
        row(name, f"{np.median(times_s):.3f}", f"{max(times_s):.3f}")
    print(
        f"\nStart-up took {start_up_s:.1f} s. The server's peak memory was {usage.ru_maxrss / 1024:.0f} MB, "
        f"and it used {usage.ru_utime + usage.ru_stime:.1f} CPU s for its start and {PAGES} pages."
    )


if __name__ == "__main__":
    write_store(Path.cwd()) if sys.argv[1:] == ["--write-store"] else main()
