"""A few active segments of the user's audio, on which a reduced precision is checked."""

from dataclasses import replace

import numpy as np

from featstore.audio.cut import Span
from featstore.extraction.pipeline import Reading
from featstore.runtime.engine import ACTIVITY, Engine, Work

SAMPLE_FILES, SAMPLE_SEGMENTS = 6, 6


def first_spans(readings: list[Reading]) -> list[Span]:
    """The start of a few readable files from across the list; none only if no file can be read."""
    step = max(1, len(readings) // SAMPLE_FILES)
    spans = []
    for index in sorted(range(len(readings)), key=lambda index: index % step):
        if isinstance(span := readings[index].peek(), Span):
            spans.append(span)
        if len(spans) == SAMPLE_FILES:
            break
    return spans


def most_active(engine: Engine, spans: list[Span], window_s: float) -> list[Span]:
    pending = [engine.submit(Work(window_s, ()), span) for span in spans]
    chosen = []
    for span, future in zip(spans, pending, strict=True):
        rows = np.sort(np.argsort(-future.result()[ACTIVITY])[: -(-SAMPLE_SEGMENTS // len(spans))])
        chosen.append(replace(span, start_s=span.start_s[rows], end_s=span.end_s[rows]))
    return chosen
