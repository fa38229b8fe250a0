"""The steps of one extraction."""

import logging
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from featstore.audio.cut import Grid, Span
from featstore.audio.find import portable_path
from featstore.backbones.base import Backbone
from featstore.backbones.image import ImageBackbone
from featstore.errors import AudioError, UsageError, name_some
from featstore.extraction import cluster, selection
from featstore.extraction.pipeline import Reading, encode_files
from featstore.extraction.plan import Plan, plan
from featstore.extraction.progress import FileResults, Progress, size_bytes
from featstore.extraction.recorder import Recorder, Unfinished
from featstore.extraction.samples import most_active
from featstore.runtime import precision as precisions
from featstore.runtime.background import encode_background
from featstore.runtime.engine import Encoded, Engine, Work
from featstore.signature import Signature, at_speed
from featstore.store.read import Store
from featstore.store.write import Writer, create_store

log = logging.getLogger("featstore")


@dataclass
class Extraction:
    """What one run did. Every file found is counted once: encoded, unchanged or skipped."""

    backbones: list[str]
    encoded: int = 0
    unchanged: int = 0
    skipped: dict[Path, str] = field(default_factory=dict)  # with the reason
    segments: int = 0
    duration_s: float = 0.0


class Run:
    """The steps of one extraction, in the order that `extract` calls them."""

    plan: Plan
    writer: Writer

    def __init__(
        self,
        path: Path,
        store: Store | None,
        grid: Grid,
        backbones: dict[Backbone, dict[str, str]],
        stored: dict[str, Signature],
        wanted: dict[str, bool],
    ) -> None:
        self.path, self.store, self.grid, self.backbones, self.stored = path, store, grid, backbones, stored
        self.base = store.base if store else path.parent
        offered = {f"{entry}/map": wanted["map"] for backbone in backbones for entry in backbone.recipes}
        offered |= {f"{b.name}/image": wanted["image"] for b in backbones if isinstance(b, ImageBackbone)}
        kept = {array for array in offered if store and store.has_array(array)}
        self.new_extras = {array for array, asked in offered.items() if asked} - kept
        self.extras = frozenset(kept | self.new_extras)  # the arrays beside the features
        self.jobs: list[tuple[Reading, tuple[Backbone, ...]]] = []
        self.precisions: dict[Backbone, str] = {}
        self.resumes = False
        self.probe: Encoded = {}
        self.background: Encoded = {}
        self.result = Extraction([backbone.name for backbone in backbones])

    def compare(self, files: list[Path]) -> None:
        recordings = self.store.recordings if self.store else []
        self.plan = plan(files, recordings, self.base)
        self.result.skipped |= self.plan.unreadable
        # Rows that are in the store without a new map or image have to be encoded again.
        stale = {array.split("/")[0] for array in self.new_extras}
        if self.store and (outdated := sorted(stale & self.stored.keys())):
            here = {*self.plan.known.values(), *self.plan.changed}
            if absent := [r.path for index, r in enumerate(recordings) if r.current and index not in here]:
                raise UsageError(
                    f"adding maps or images to '{outdated[0]}' encodes every recording again, but this run lacks "
                    f"{name_some(absent, 3)}.\nGive all the audio, or extract into a new store."
                )
        valid = {
            backbone: self.store.valid(*backbone.recipes)
            for backbone in self.backbones
            if self.store and backbone.name in self.stored and stale.isdisjoint(backbone.recipes)
        }
        context_s = selection.context_s(self.backbones, self.grid.window_s)
        for path, index in sorted(self.plan.known.items(), key=lambda item: item[1]):
            rows = recordings[index].rows
            if lacking := tuple(b for b in self.backbones if b not in valid or not valid[b][rows].all()):
                self.jobs.append((Reading(path, self.grid, context_s), lacking))
            else:
                self.result.unchanged += 1
        self.jobs += [(Reading(path, self.grid, context_s), tuple(self.backbones)) for path in self.plan.new]
        if self.store and (noted := self.store.attributes.get("unfinished")):
            self._resume(Unfinished(**noted), self.store)

    def _resume(self, unfinished: Unfinished, store: Store) -> None:
        """Put the file that the last run stopped in first, if this run would write the same arrays in the same rows."""
        path = self.base / unfinished.path
        if (position := next((i for i, job in enumerate(self.jobs) if job[0].path == path), None)) is None:
            return
        (reading, backbones), index = self.jobs[position], self.plan.known.get(path)
        entries = {entry for backbone in backbones for entry in backbone.recipes}
        arrays = {f"{entry}/features" for entry in entries} | {a for a in self.extras if a.split("/")[0] in entries}
        first_row = store.segment_count if index is None else store.recordings[index].first_segment
        if (first_row, sorted(arrays)) == (unfinished.first_row, unfinished.arrays):
            reading.resume, self.resumes = (unfinished.content_hash, unfinished.segments), True
            self.jobs.insert(0, self.jobs.pop(position))
            log.info("Resuming %s after %d segments.", unfinished.path, unfinished.segments)

    def prepare(self, engine: Engine, precision: str, samples: list[Span]) -> None:
        """Load the networks and settle each backbone's precision. Nothing has been written yet."""
        window_s = self.grid.window_s
        precisions.check_available(precision, engine)
        needed = {backbone for _, backbones in self.jobs for backbone in backbones}
        if precision == "auto" and any(backbone.name not in self.stored for backbone in needed):
            active = most_active(engine, samples, window_s)
        for backbone in filter(needed.__contains__, self.backbones):
            if backbone.name in self.stored:
                signatures = {entry: self.stored[entry] for entry in backbone.recipes}
                chosen = precisions.reproduce(engine, backbone, window_s, signatures, f"'{self.path.name}'")
            else:
                chosen = precisions.choose(engine, backbone, window_s, active) if precision == "auto" else precision
            self.precisions[backbone] = chosen
            self.probe |= precisions.encode_probe(engine, backbone, chosen, window_s, self.extras)
            if backbone.name not in self.stored:
                self.background |= encode_background(engine, backbone, chosen, window_s, self.probe)
        log.info(
            "Encoding on %s: %s.", engine.device, ", ".join(f"{b.name} in {p}" for b, p in self.precisions.items())
        )
        for kind in ("map", "image"):
            if row_bytes := sum(values[0].nbytes for path, values in self.probe.items() if path.endswith(f"/{kind}")):
                log.info("The %ss will take up to %.2f GB of disk.", kind, row_bytes * self._segments_expected() / 1e9)

    def _segments_expected(self) -> float:
        """Scaled from the files that have been opened to all of them, by their sizes."""
        opened = [reading for reading, _ in self.jobs if hasattr(reading, "audio")]
        segments_per_byte = sum(r.audio.declared_s / self.grid.speed / self.grid.hop_s + 1 for r in opened) / sum(
            r.stat.st_size for r in opened
        )
        return segments_per_byte * sum(size_bytes(reading.path) for reading, _ in self.jobs)

    def open_writer(self, sources: list[Path]) -> None:
        """Record the new entries, and what was found out about known files."""
        if self.store is None:
            create_store(self.path, self.grid)
        writer = self.writer = Writer(self.store or Store(self.path))
        if not self.resumes:
            writer.attributes.pop("unfinished", None)
        known = [source for source in writer.attributes["sources"] if (self.base / source).exists()]
        gone = [source for source in writer.attributes["sources"] if source not in known and not self.plan.updated]
        listed = known + gone + [portable_path(source, self.base) for source in sources]
        writer.attributes["sources"] = list(dict.fromkeys(listed))
        for backbone, weight_files in self.backbones.items():
            for entry, recipe in backbone.recipes.items():
                if entry in self.stored:
                    if self.stored[entry].weight_files != weight_files:
                        writer.update_signature(entry, replace(self.stored[entry], weight_files=weight_files))
                elif backbone in self.precisions:
                    probe = self.probe[f"{entry}/features"]
                    recipe = at_speed(recipe, self.grid.speed)
                    signature = Signature(backbone.name, recipe, self.precisions[backbone], weight_files, probe)
                    writer.add_entry(entry, signature, self.background[f"{entry}/features"])
        for array in sorted(self.new_extras & self.probe.keys()):
            writer.add_array(array, self.probe[array].shape[1:])
            writer.set_valid([array.split("/")[0]], slice(0, writer.segment_count), False)
        for index, recording in self.plan.updated.items():
            writer.update_recording(index, recording)
        for index in self.plan.changed:
            writer.retire_recording(index)
        writer.commit()

    def _work(self) -> list[tuple[Reading, Work]]:
        works = {
            backbones: Work(self.grid.window_s, tuple((b, self.precisions[b]) for b in backbones), self.extras)
            for backbones in {backbones for _, backbones in self.jobs}
        }
        return [(reading, works[backbones]) for reading, backbones in self.jobs]

    def encode_here(self, engine: Engine) -> Generator[FileResults, None, None]:
        span_bytes = self.grid.segments_per_span * sum(values[0].nbytes for values in self.probe.values())
        return encode_files(engine, self._work(), span_bytes)

    def encode_on_cluster(self, device: str) -> Generator[FileResults, None, None]:
        store = Store(self.path)
        signatures = {entry: store.signature(entry) for backbone in self.precisions for entry in backbone.recipes}
        return cluster.encode_on_cluster(cluster.Setup(self.grid, signatures, self.extras, device, 1), self._work())

    def record(self, all_results: Generator[FileResults, None, None], show_progress: bool) -> None:
        recorder = Recorder(self.writer, self.base, self.plan.known)
        progress = Progress([reading.path for reading, _ in self.jobs], "Extracting", show_progress)
        try:
            with closing(progress), closing(all_results):
                for results in all_results:
                    self._record_file(recorder, results, progress)
        except (KeyboardInterrupt, UsageError):  # neither leaves the writer between two steps
            recorder.commit()
            log.warning("Stopped after %d files, which are kept. Run it again to go on.", self.result.encoded)
            raise
        recorder.commit()

    def _record_file(self, recorder: Recorder, results: FileResults, progress: Progress) -> None:
        entries = [entry for backbone, _ in results.work.encoders for entry in backbone.recipes]
        try:
            with closing(progress.follow(results)) as spans:
                recording = recorder.record(results.reading, entries, spans)
        except AudioError as error:
            self.result.skipped[results.reading.path] = str(error)
            return
        self.result.encoded += 1
        self.result.segments += recording.segment_count
        self.result.duration_s += recording.duration_s
