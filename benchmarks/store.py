"""The store at scale: `python benchmarks/store.py [memory] [files] [segments] [kills]`.

Times are CPU seconds, over all threads, so that a busy machine changes them little.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from timing import row, table, timed, write_songs

import featstore
from featstore import Store
from featstore.extraction.recorder import Recorder
from featstore.runtime.cpu import CpuEngine


def cost(line: str, folder: Path) -> tuple[str, str]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    peak_mb = timed(line, folder).peak_mb
    return f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.2f}", f"{peak_mb:.0f}"


def memory(folder: Path) -> None:
    table("one 16 kHz WAV", "CPU s", "peak MB")
    write_songs(folder / "warm", 1, 10)
    timed("featstore extract warm --store warm.zarr --device cpu", folder)  # builds the cached graphs
    for minutes in (10, 600):
        write_songs(folder / str(minutes), 1, 60 * minutes, 16_000)
        row(f"{minutes} min", *cost(f"featstore extract {minutes} --store {minutes}.zarr --device cpu", folder))


def files(folder: Path, count: int = 100_000) -> None:
    rng, record, stamps = np.random.default_rng(0), Recorder.record, []
    for index in range(count):
        (path := folder / "audio" / f"{index // 1000:03}" / f"{index:06}.wav").parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            soundfile.write(file, rng.normal(0, 0.1, 1600), 8000, format="WAV")

    def stamped(*arguments):
        stamps.append(time.process_time())
        return record(*arguments)

    def clocked(*arguments):
        """Encoding is the same work for every file, so its time shows how the machine's own speed drifts."""
        start = time.thread_time()
        encoded = encode(*arguments)
        encoding_s.append(time.thread_time() - start)
        return encoded

    encode, encoding_s = CpuEngine._encode, []
    Recorder.record, CpuEngine._encode = stamped, clocked
    featstore.extract(folder / "audio", folder / "features.zarr", window_s=0.2, device="cpu")
    Recorder.record, CpuEngine._encode, tenth = record, encode, count // 10
    table(f"{count:,} files of 0.2 s", "")
    each_ms = 1000 * np.diff([*stamps[::tenth], stamps[-1]]) / tenth
    encoding_ms = 1000 * np.reshape(encoding_s[-count:], (10, tenth)).mean(axis=1)
    row("CPU ms a file, in each tenth", " ".join(f"{ms:.2f}" for ms in each_ms))
    row("of which encoding", " ".join(f"{ms:.2f}" for ms in encoding_ms))
    row("unchanged rerun, CPU s", cost("featstore extract", folder)[0])
    row("files in the store", sum(path.is_file() for path in (folder / "features.zarr").rglob("*")))


def segments(folder: Path) -> None:
    timed("python -c " + repr(_making(25_000, 200, 64, 20, 25_000)), folder)
    table("5 million segments of 64 features, 20 classes", "CPU s", "peak MB")
    train = "heads train --labels labels.csv --n-per-class 50 --no-report"
    for line in ("featstore info", train, "heads predict --store features.zarr --out out.csv", "featstore verify"):
        row(f"`{line}`", *cost(line, folder))

    import heads

    features, asked = Store.features, []
    Store.features = lambda *given, **more: asked.append(len(values := features(*given, **more))) or values
    heads.train(folder / "features.zarr", labels=folder / "labels.csv", n_per_class=50, report=False, out=folder / "h")
    Store.features = features
    print(f"\nTraining read {sum(asked):,} rows of features.")


def _making(*sizes: int) -> str:
    """In another process: a child's peak memory is never under that of its parent."""
    here = str(Path(__file__).resolve().parent)
    return f'import sys; sys.path.append("{here}"); import synthetic as s; s.labelled_store(s.Path.cwd(), *{sizes})'


def kills(folder: Path) -> None:
    from test_store_kills import kill_and_rerun

    counts = kill_and_rerun(folder, 100)
    table(*(names := ("kills", "inside a file", "stores", "lost", "doubled", "damaged", "strays")))
    row(*(counts[name] for name in names))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, segments, files, kills)}
    if unknown := set(sys.argv[1:]) - parts.keys():
        raise SystemExit(f"There is no part '{unknown.pop()}'. Choose from {', '.join(parts)}.")
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
