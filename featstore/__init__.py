"""Run frozen encoders over audio once, and keep the features in a Zarr store. It never sees a label."""

from featstore import arrays, raven
from featstore.audio.clip import read_clip
from featstore.audio.cut import TOUCH_S, Grid
from featstore.audio.facts import read_facts
from featstore.audio.find import AUDIO_SUFFIXES, absolute, portable_path, walk
from featstore.cores import one_blas_thread, side_by_side
from featstore.datasets import fetch
from featstore.errors import AudioError, UsageError, name_some, nothing_readable
from featstore.extraction.run import Extraction
from featstore.extraction.to_memory import encode
from featstore.extraction.to_store import extract
from featstore.files import StrPath, digest, locked, replacing, write_json
from featstore.inspection import encoding_ms, imagenet_layer
from featstore.quiet import quiet_exporter
from featstore.signature import Signature
from featstore.similar.hits import Hit
from featstore.similar.searcher import Searcher, search
from featstore.similar.writers import write_hits
from featstore.store.content import has_content
from featstore.store.export import export
from featstore.store.format import DEFAULT_STORE, Recording
from featstore.store.read import Store
from featstore.store.scan import scan
from featstore.store.upkeep import compact, remove
from featstore.store.verify import verify
from featstore.text import as_text, csv_cell, first_line, from_text, printable, tab_cell
from featstore.trainable import blank_encoder, pretrained_encoders, torch_device

__all__ = [
    "AUDIO_SUFFIXES",
    "DEFAULT_STORE",
    "TOUCH_S",
    "AudioError",
    "Extraction",
    "Grid",
    "Hit",
    "Recording",
    "Searcher",
    "Signature",
    "Store",
    "StrPath",
    "UsageError",
    "absolute",
    "arrays",
    "as_text",
    "blank_encoder",
    "compact",
    "csv_cell",
    "digest",
    "encode",
    "encoding_ms",
    "export",
    "extract",
    "fetch",
    "first_line",
    "from_text",
    "has_content",
    "imagenet_layer",
    "locked",
    "name_some",
    "nothing_readable",
    "one_blas_thread",
    "portable_path",
    "pretrained_encoders",
    "printable",
    "quiet_exporter",
    "raven",
    "read_clip",
    "read_facts",
    "remove",
    "replacing",
    "scan",
    "search",
    "side_by_side",
    "tab_cell",
    "torch_device",
    "verify",
    "walk",
    "write_hits",
    "write_json",
]
