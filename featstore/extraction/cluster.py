"""Encoding on a Ray cluster. Tasks run the local pipeline on a few files each; only the driver writes."""

import logging
import os
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from featstore.audio.cut import Grid
from featstore.errors import AudioError, UsageError
from featstore.extraction import selection
from featstore.extraction.pipeline import Reading, encode_files
from featstore.extraction.progress import size_bytes
from featstore.runtime.engine import Encoded, Engine, Work, open_engine
from featstore.runtime.precision import reproduce
from featstore.signature import Signature

MOST_TASK_FILES, MOST_TASK_BYTES = 64, 256 << 20
TASKS_AHEAD_PER_SLOT = 3
RETRIES = 5


@dataclass(frozen=True)
class Setup:
    """All that a worker needs to compute the store's features."""

    grid: Grid
    signatures: Mapping[str, Signature]
    extra_arrays: frozenset[str]
    device: str
    threads: int
    run_id: str = field(default_factory=lambda: os.urandom(8).hex())


@dataclass
class Returned:
    """A file's results as they come back from a task. It stands in for `pipeline.Results`."""

    reading: Reading
    work: Work
    spans: list[Encoded]
    reason: str | None

    def __iter__(self) -> Iterator[Encoded]:
        if self.reason:
            raise AudioError(self.reason)
        return iter(self.spans)


class _Worker:
    """The networks of one run, kept in a worker process from task to task."""

    current: "_Worker | None" = None

    def __init__(self, setup: Setup) -> None:
        self.run_id, window_s, stored = setup.run_id, setup.grid.window_s, setup.signatures
        self.engine: Engine = open_engine(setup.device, setup.threads)
        names = dict.fromkeys(signature.backbone for signature in stored.values())
        self.encoders = {
            b.name: (b, reproduce(self.engine, b, window_s, {entry: stored[entry] for entry in b.recipes}, "the store"))
            for b in selection.build_backbones(names, window_s, {}, stored, "the store")
        }


def encode_task(setup: Setup, files: list[tuple[Path, tuple[str, int] | None, list[str]]]) -> list[tuple[Any, ...]]:
    """Each file is a path, where to resume it, and its backbones. It gives facts, spans and why it was skipped."""
    if not (worker := _Worker.current) or worker.run_id != setup.run_id:
        if worker:
            worker.engine.close()
        worker = _Worker.current = _Worker(setup)
    grid = setup.grid
    context_s = selection.context_s([backbone for backbone, _ in worker.encoders.values()], grid.window_s)
    works = {
        names: Work(grid.window_s, tuple(worker.encoders[name] for name in names), setup.extra_arrays)
        for names in {tuple(names) for _, _, names in files}
    }
    jobs = [(Reading(path, grid, context_s, resume), works[tuple(names)]) for path, resume, names in files]
    returned: list[tuple[Any, ...]] = []
    with closing(encode_files(worker.engine, jobs, span_bytes=1)) as all_results:  # they are all kept anyway
        for results in all_results:
            try:
                spans, reading = list(results), results.reading
                facts = {name: getattr(reading, name) for name in ("stat", "content_hash", "first_segment")}
                returned.append((facts | {"audio": replace(reading.audio, blocks=iter(()))}, spans, None))
            except AudioError as error:
                returned.append(({}, [], str(error)))
    return returned


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a running cluster, unless this process already has."""
    try:
        import ray
    except ImportError:
        raise UsageError("--ray needs Ray. Install featstore-heads[ray].") from None
    if ray.is_initialized():
        yield
        return
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise UsageError(f"there is no Ray cluster at '{address}'. Start one, and give --ray its HOST:PORT.") from error
    try:
        yield
    finally:
        ray.shutdown()


def encode_on_cluster(setup: Setup, jobs: list[tuple[Reading, Work]]) -> Generator[Returned, None, None]:
    """Yield each job's results in order. Ray runs the task of a lost worker again elsewhere."""
    import ray

    resources = ray.cluster_resources()
    gpus, cpus = (0 if setup.device == "cpu" else int(resources.get("GPU", 0))), int(resources.get("CPU", 0))
    if not gpus and (not cpus or setup.device.startswith("cuda")):
        raise UsageError(f"the Ray cluster has no {'GPU' if cpus else 'CPU'}. Add a node that has one.")
    slots = gpus or cpus
    if gpus:  # a GPU needs several decoders to keep it busy
        fewest = min(n["Resources"].get("CPU", 0) // g for n in ray.nodes() if (g := n["Resources"].get("GPU")))
        setup = replace(setup, device="cuda", threads=max(1, int(fewest)))
    else:
        setup = replace(setup, device="cpu")
    # max_calls=0 keeps a GPU's process, with its networks, for the next task.
    task = ray.remote(num_cpus=setup.threads, num_gpus=min(gpus, 1), max_retries=RETRIES, max_calls=0)(encode_task)
    shared, batches = ray.put(setup), _batches(jobs, len(jobs) // (TASKS_AHEAD_PER_SLOT * slots))
    pending: deque[tuple[list[tuple[Reading, Work]], Any]] = deque()
    try:
        while True:
            while len(pending) < TASKS_AHEAD_PER_SLOT * slots and (batch := next(batches, None)):
                files = [(r.path, r.resume, [backbone.name for backbone, _ in work.encoders]) for r, work in batch]
                pending.append((batch, task.remote(shared, files)))
            if not pending:
                return
            batch, reference = pending.popleft()
            for (reading, work), (facts, spans, reason) in zip(batch, ray.get(reference), strict=True):
                vars(reading).update(facts)
                yield Returned(reading, work, spans, reason)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise UsageError(f"a Ray worker failed: {cause}\nWhat is finished is kept; run it again to go on.") from error
    finally:
        for _, reference in pending:
            ray.cancel(reference)


def _batches(jobs: list[tuple[Reading, Work]], most_files: int) -> Iterator[list[tuple[Reading, Work]]]:
    batch, held_bytes = [], 0
    for job in jobs:
        batch.append(job)
        held_bytes += size_bytes(job[0].path)
        if len(batch) >= min(most_files, MOST_TASK_FILES) or held_bytes >= MOST_TASK_BYTES:
            yield batch
            batch, held_bytes = [], 0
    if batch:
        yield batch
