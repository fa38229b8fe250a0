"""`extract`: bring a store up to date with the audio."""

import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from featstore.audio.cut import Grid, Span
from featstore.audio.find import absolute, find_audio, portable_path
from featstore.audio.origin import start_and_recorder
from featstore.backbones.base import Backbone
from featstore.backbones.image import ImageBackbone
from featstore.errors import AudioError, UsageError, name_some, nothing_readable
from featstore.extraction import selection
from featstore.extraction.pipeline import Reading, encode_files
from featstore.extraction.plan import Plan, plan
from featstore.extraction.progress import Progress, size_bytes
from featstore.extraction.samples import first_spans, most_active
from featstore.files import StrPath
from featstore.runtime import precision as precisions
from featstore.runtime.engine import Encoded, Engine, Work, open_engine
from featstore.signature import Signature
from featstore.store.format import DEFAULT_STORE, Recording
from featstore.store.read import Store
from featstore.store.write import Writer, create_store, only_writer

log = logging.getLogger("featstore")
COMMIT_EVERY_S = 15.0


@dataclass
class Extraction:
    """What one run did. Every file found is counted once: encoded, unchanged or skipped."""

    backbones: list[str]
    encoded: int = 0
    unchanged: int = 0
    skipped: dict[Path, str] = field(default_factory=dict)  # with the reason
    segments: int = 0
    duration_s: float = 0.0


def extract(
    audio: StrPath | Sequence[StrPath] = (),
    store: StrPath = DEFAULT_STORE,
    *,
    backbones: str | Iterable[str] = (),
    weights: Mapping[str, StrPath] | None = None,
    window_s: float | None = None,
    hop_s: float | None = None,
    maps: bool = False,
    images: bool = False,
    with_default: bool = True,
    precision: str = "auto",
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Extraction:
    """Encode whatever `store` lacks of `audio`, decoding each file once.

    Args:
        audio: Files and folders. By default the store's remembered sources, else the current folder.
        backbones: Names such as "beats" or "mel@resnet50". By default the store's, else "denoised".
        weights: Files to use in place of downloads, by network: "beats", "leaf", "resnet18".
        window_s, hop_s: The segment grid of a new store; 3 s, and a hop of one window, by default.
        maps: Also keep the feature maps, which have a time axis.
        images: Also keep the spectrogram images that the encoders take, which `heads finetune` trains on.
        with_default: Let "beats" and "leaf" bring "denoised" along, as the other branch of a fusion.
        precision: "auto" takes int8 on a CPU and fp16 on a GPU, if it agrees with "fp32" on this audio.
        workers: Threads that decode, and on a CPU encode. By default one for each usable core.

    >>> extract("recordings", backbones=["beats"]).encoded
    230
    """
    path = absolute(store)
    audio = [audio] if isinstance(audio, str | os.PathLike) else audio
    backbones = [backbones] if isinstance(backbones, str) else backbones
    with only_writer(path):
        opened = Store(store) if path.exists() and (path.is_file() or any(path.iterdir())) else None
        grid = selection.choose_grid(window_s, hop_s, opened)
        names = selection.choose_names(backbones, with_default, opened)
        stored = {entry: opened.signature(entry) for entry in opened.entries} if opened else {}
        chosen = selection.build_backbones(names, grid.window_s, weights or {}, stored, f"'{store}'")
        for name in names:
            if name in stored and precision not in ("auto", stored[name].precision):
                raise UsageError(
                    f"'{store}' has '{name}' in {stored[name].precision}, not {precision}. "
                    "Leave --precision out to add to it, or extract into a new store."
                )
        if images and not any(isinstance(backbone, ImageBackbone) for backbone in chosen):
            raise UsageError(f"{name_some(names)} has no spectrogram image. Leave --images out, or add --backbone mel.")
        sources = selection.choose_sources(audio, opened)
        if not (files := find_audio(sources)):
            raise UsageError(f"there are no audio files in {name_some([str(s) for s in sources])}. Give their folder.")

        run = _Run(path, opened, grid, chosen, stored, {"map": maps, "image": images})
        run.compare(files)
        if samples := first_spans([reading for reading, _ in run.jobs]):
            with closing(open_engine(device, workers)) as engine:
                run.prepare(engine, precision, samples)
                run.open_writer(sources)
                run.encode(engine, progress)
        else:
            run.result.skipped |= {reading.path: str(reading.peek()) for reading, _ in run.jobs}
            if opened:
                run.open_writer(sources)
        if not (run.result.encoded or run.result.unchanged):
            raise nothing_readable(run.result.skipped)
        return run.result


class _Run:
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
        self.probe: Encoded = {}
        self.background: Encoded = {}
        self.result = Extraction([backbone.name for backbone in backbones])

    def compare(self, files: list[Path]) -> None:
        recordings = self.store.recordings if self.store else []
        self.plan = plan(files, recordings, self.base)
        self.result.skipped |= self.plan.unreadable
        # Rows that are in the store without a new map or image have to be encoded again.
        stale = {array.split("/")[0] for array in self.new_extras}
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
        if new := {b: chosen for b, chosen in self.precisions.items() if b.name not in self.stored}:
            self.background = precisions.encode_background(engine, new, window_s)
        log.info(
            "Encoding on %s: %s.", engine.device, ", ".join(f"{b.name} in {p}" for b, p in self.precisions.items())
        )
        for kind in ("map", "image"):
            if row_bytes := sum(values[0].nbytes for path, values in self.probe.items() if path.endswith(f"/{kind}")):
                log.info("The %ss will take up to %.2f GB of disk.", kind, row_bytes * self._segments_expected() / 1e9)

    def _segments_expected(self) -> float:
        """Scaled from the files that have been opened to all of them, by their sizes."""
        opened = [reading for reading, _ in self.jobs if hasattr(reading, "audio")]
        segments_per_byte = sum(r.audio.declared_s / self.grid.hop_s + 1 for r in opened) / sum(
            r.stat.st_size for r in opened
        )
        return segments_per_byte * sum(size_bytes(reading.path) for reading, _ in self.jobs)

    def open_writer(self, sources: list[Path]) -> None:
        """Record the new entries, and what was found out about known files."""
        if self.store is None:
            create_store(self.path, self.grid)
        writer = self.writer = Writer(self.store or Store(self.path))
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

    def encode(self, engine: Engine, show_progress: bool) -> None:
        works = {
            backbones: Work(self.grid.window_s, tuple((b, self.precisions[b]) for b in backbones), self.extras)
            for backbones in {backbones for _, backbones in self.jobs}
        }
        span_bytes = self.grid.segments_per_span * sum(values[0].nbytes for values in self.probe.values())
        jobs = ((reading, works[backbones]) for reading, backbones in self.jobs)
        progress = Progress([reading.path for reading, _ in self.jobs], "Extracting", show_progress)
        self._committed_at = time.monotonic()
        with closing(progress), closing(encode_files(engine, jobs, span_bytes)) as all_results:
            for results in all_results:
                entries = [entry for backbone, _ in results.work.encoders for entry in backbone.recipes]
                try:
                    with closing(progress.follow(results)) as spans:
                        self._write(results.reading, entries, spans)
                except AudioError as error:
                    self.result.skipped[results.reading.path] = str(error)
        self.writer.commit()

    def _write(self, reading: Reading, entries: list[str], spans: Iterator[Encoded]) -> None:
        index = self.plan.known.get(reading.path)
        known = None if index is None else self.writer.recordings[index]
        first_row = row = known.first_segment if known else self.writer.segment_count
        for encoded in spans:
            count, duration_s = len(encoded["segments/end_s"]), float(encoded["segments/end_s"][-1])
            if known:
                if reading.content_hash != known.content_hash or row + count > known.rows.stop:
                    raise self._outdated(reading)
                encoded = {path: values for path, values in encoded.items() if not path.startswith("segments/")}
            self.writer.write_rows(row, encoded)
            row += count
            if time.monotonic() - self._committed_at > COMMIT_EVERY_S:
                self.writer.commit()
                self._committed_at = time.monotonic()

        if known and row != known.rows.stop:
            raise self._outdated(reading)
        if known:
            self.writer.set_valid(entries, known.rows)
        else:
            recording = Recording(
                portable_path(reading.path, self.base),
                reading.content_hash,
                reading.stat.st_size,
                reading.stat.st_mtime_ns,
                duration_s,
                reading.audio.sample_rate_hz,
                reading.audio.channels,
                *start_and_recorder(reading.path, reading.audio.comment),
                first_segment=first_row,
                segment_count=row - first_row,
            )
            self.writer.append_recording(recording, entries)
        self.result.encoded += 1
        self.result.segments += row - first_row
        self.result.duration_s += duration_s

    def _outdated(self, reading: Reading) -> AudioError:
        self.writer.retire_recording(self.plan.known[reading.path])
        return AudioError("it no longer matches the store's segments; run extract again to encode it anew")
