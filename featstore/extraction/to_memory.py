"""`encode`: the features that a store would hold, without a store."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from featstore.audio.cut import Grid
from featstore.audio.find import find_audio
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
    weights: Mapping[str, StrPath] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Generator[tuple[Path, Iterator[Encoded]], None, None]:
    """Yield each file with an iterator over its blocks of segments, which raises `AudioError` for a bad file.

    A block maps the store's array names ("segments/start_s", "denoised/features") to rows. `signatures` names the
    entries and what they must reproduce; `owner` is what messages call their source.
    """
    if not (files := find_audio(audio)):
        raise UsageError(f"there are no audio files in {name_some([str(source) for source in audio])}.")
    names = dict.fromkeys(signature.backbone for signature in signatures.values())
    backbones = selection.build_backbones(names, grid.window_s, weights or {}, signatures, owner)
    with closing(open_engine(device, workers)) as engine:
        encoders = []
        for backbone in backbones:
            stored = {entry: signatures[entry] for entry in backbone.recipes if entry in signatures}
            encoders.append((backbone, reproduce(engine, backbone, grid.window_s, stored, owner)))
        work, context_s = Work(grid.window_s, tuple(encoders)), selection.context_s(backbones, grid.window_s)
        jobs = ((Reading(path, grid, context_s), work) for path in files)
        span_bytes = grid.segments_per_span * sum(signature.probe[0].nbytes for signature in signatures.values())
        with (
            closing(Progress(files, "Encoding", progress)) as bar,
            closing(encode_files(engine, jobs, span_bytes)) as all_results,
        ):
            for results in all_results:
                yield results.reading.path, bar.follow(results)
