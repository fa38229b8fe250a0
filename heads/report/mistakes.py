"""The errors that a model was surest of."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from featstore import AudioError, Store
from heads.metrics import Scored
from heads.models.calibration import Calibration
from heads.report.embedded_clip import Clip, load_clip

MOST_MISTAKES = 12


class Mistake(NamedTuple):
    file: str
    start_s: float
    end_s: float
    true: str
    predicted: str
    true_score: float
    predicted_score: float
    clip: Clip | None
    note: str  # why there is no clip


def worst_mistakes(scored: Scored) -> list[int]:
    """By how far the wrong class led the true one. No recording comes twice, and no class fills the list."""
    examples = scored.examples
    wrong = np.flatnonzero(scored.rank > 0)
    lead = scored.logits[wrong, scored.predicted[wrong]] - scored.logits[wrong, examples.label[wrong]]
    most_per_class = max(2, math.ceil(MOST_MISTAKES / max(len(np.unique(examples.label[wrong])), 1)))
    by_recording: dict[int, int] = {}
    per_class: Counter[int] = Counter()
    for index in wrong[np.argsort(-lead, kind="stable")]:
        if examples.recording[index] not in by_recording and per_class[examples.label[index]] < most_per_class:
            by_recording[examples.recording[index]] = int(index)
            per_class[examples.label[index]] += 1
        if len(by_recording) == MOST_MISTAKES:
            break
    return list(by_recording.values())


def describe_mistakes(store: Store, scored: Scored, calibration: Calibration) -> list[Mistake]:
    examples, mistakes = scored.examples, []
    for index in worst_mistakes(scored):
        recording, row = store.recordings[examples.recording[index]], examples.row[index]
        start_s, end_s = float(store.segments.start_s[row]), float(store.segments.end_s[row])
        try:
            clip, note = load_clip(store, recording, start_s, end_s), ""
        except AudioError as error:
            clip, note = None, str(error)
        true, predicted = int(examples.label[index]), int(scored.predicted[index])
        names, scores = examples.classes, calibration.scores(scored.logits[[index]], "segment")[0]
        verdict = names[true], names[predicted], float(scores[true]), float(scores[predicted])
        mistakes.append(Mistake(recording.path, start_s, end_s, *verdict, clip, note))
    return mistakes
