"""`encode`: the features that a store would hold, without a store."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from featstore.audio import signals
from featstore.audio.cut import Grid
from featstore.audio.find import find_audio
from featstore.backbones import build_backbone
from featstore.backbones.base import Backbone
from featstore.backbones.image import ImageBackbone
from featstore.backbones.weights import WeightFiles
from featstore.errors import UsageError, name_some
from featstore.extraction import selection
from featstore.extraction.pipeline import Reading, encode_files
from featstore.extraction.progress import Progress
from featstore.files import StrPath
from featstore.runtime.engine import Encoded, Work, open_engine
from featstore.runtime.precision import reproduce
from featstore.signature import Signature


def encode(
    audio: Sequence[StrPath],
    signatures: Mapping[str, Signature],
    grid: Grid,
    *,
    owner: str,
    images: bool = False,
    maps: bool = False,
    weights: Mapping[str, StrPath] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Generator[tuple[Path, Iterator[Encoded]], None, None]:
    """Yield each file with an iterator over its blocks of segments, which raises `AudioError` for a bad file.

    A block maps the store's array names ("segments/start_s", "denoised/features") to rows. `signatures` names the
    entries and what they must reproduce; `owner` is what messages call their source. With `images`, a block has
    "<entry>/image" in place of the features, and no network is loaded. With `maps`, it also has "<entry>/map".
    """
    if not (files := find_audio(audio)):
        raise UsageError(f"there are no audio files in {name_some([str(source) for source in audio])}.")
    if images:
        backbones = [_front_end(signature, grid.window_s, weights or {}, owner) for signature in signatures.values()]
    else:
        names = dict.fromkeys(signature.backbone for signature in signatures.values())
        backbones = list(selection.build_backbones(names, grid.window_s, weights or {}, signatures, owner))
    with closing(open_engine(device, workers)) as engine:
        encoders = []
        for backbone in backbones:
            stored = {entry: signatures[entry] for entry in backbone.recipes if entry in signatures}
            precision = "fp32" if images else reproduce(engine, backbone, grid.window_s, stored, owner)
            encoders.append((backbone, precision))
        extras = [name for name, wanted in (("image", images), ("map", maps)) if wanted]
        work = Work(grid.window_s, tuple(encoders), frozenset(f"{e}/{name}" for e in signatures for name in extras))
        context_s = selection.context_s(backbones, grid.window_s)
        jobs = ((Reading(path, grid, context_s), work) for path in files)
        probes = [signature.probe for signature in signatures.values()]
        examples = engine.encode(work, signals.probe(grid.window_s)).values() if extras else probes
        span_bytes = grid.segments_per_span * sum(values[0].nbytes for values in examples)
        with (
            closing(Progress(files, "Encoding", progress)) as bar,
            closing(encode_files(engine, jobs, span_bytes)) as all_results,
        ):
            for results in all_results:
                yield results.reading.path, bar.follow(results)


def _front_end(signature: Signature, window_s: float, weights: Mapping[str, StrPath], owner: str) -> Backbone:
    """The backbone as far as its image. It is built under its plain name, which needs no encoder's weights."""
    entry, kind = signature.backbone, signature.backbone.partition("@")[0]
    files = signature.weight_files | {name.lower(): path for name, path in weights.items()}
    whole = build_backbone(kind, window_s, WeightFiles({kind: files[kind]} if kind in files else {}))
    assert isinstance(whole, ImageBackbone)
    signature.check_recipe(entry, signature.recipe | {"front_end": whole.recipes[kind]["front_end"]}, owner)
    return replace(whole, encode=lambda windows, _: {entry: {"image": whole.draw(windows)}})
