"""`extract`: bring a store up to date with the audio."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, nullcontext

from featstore.audio.find import find_audio
from featstore.backbones.image import ImageBackbone
from featstore.errors import UsageError, name_some, nothing_readable
from featstore.extraction import cluster, selection
from featstore.extraction.run import Extraction, Run
from featstore.extraction.samples import first_spans
from featstore.files import StrPath
from featstore.runtime.engine import open_engine
from featstore.store.format import DEFAULT_STORE
from featstore.store.read import Store
from featstore.store.write import only_writer, writable


def extract(
    audio: StrPath | Sequence[StrPath] = (),
    store: StrPath = DEFAULT_STORE,
    *,
    backbones: str | Iterable[str] = (),
    weights: Mapping[str, StrPath] | None = None,
    window_s: float | None = None,
    hop_s: float | None = None,
    speed: float | None = None,
    channel: int | None = None,
    maps: bool = False,
    images: bool = False,
    with_default: bool = True,
    precision: str = "auto",
    device: str = "auto",
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> Extraction:
    """Encode whatever `store` lacks of `audio`, decoding each file once.

    Args:
        audio: Files and folders. By default the store's remembered sources, else the current folder.
        backbones: Names such as "beats" or "mel@resnet50". By default the store's, else "denoised".
        weights: Files to use in place of downloads, by network: "beats", "leaf", "resnet18".
        window_s, hop_s: The segment grid of a new store; 3 s, and a hop of one window, by default.
        speed: Play a new store's files at this speed: 0.1 for bats, 10 for elephants. The window and hop are
            seconds as played; stored times are the file's own.
        channel: The one channel that a new store takes, counted from 1. By default the mean of them all.
        maps: Also keep the feature maps, which have a time axis.
        images: Also keep the spectrogram images that the encoders take, which `heads finetune` trains on.
        with_default: Let "beats" and "leaf" bring "denoised" along, as the other branch of a fusion.
        precision: "auto" takes int8 on a CPU and fp16 on a GPU, if it agrees with "fp32" on this audio.
        workers: Threads that decode, and on a CPU encode. By default one for each usable core.
        ray: The address of a Ray cluster to encode on. Its nodes must see the audio under the same paths.

    >>> extract("recordings", backbones=["beats"]).encoded
    230
    """
    path = writable(store)
    audio = [audio] if isinstance(audio, str | os.PathLike) else audio
    backbones = [backbones] if isinstance(backbones, str) else backbones
    with only_writer(path):
        opened = Store(store) if path.exists() and (path.is_file() or any(path.iterdir())) else None
        grid = selection.choose_grid(window_s, hop_s, speed, channel, opened)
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

        run = Run(path, opened, grid, chosen, stored, {"map": maps, "image": images})
        run.compare(files)
        if samples := first_spans([reading for reading, _ in run.jobs]):
            with cluster.connected(ray) if ray else nullcontext(), closing(open_engine(device, workers)) as engine:
                run.prepare(engine, precision, samples)
                run.open_writer(sources)
                run.record(run.encode_on_cluster(device) if ray else run.encode_here(engine), progress)
        else:
            run.result.skipped |= {reading.path: str(reading.peek()) for reading, _ in run.jobs}
            if opened:
                run.open_writer(sources)
        if not (run.result.encoded or run.result.unchanged):
            raise nothing_readable(run.result.skipped)
        return run.result
