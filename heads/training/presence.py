"""Telling a head's classes from mere noise: one more logit, which leaves the order of the classes alone."""

from dataclasses import replace

import numpy as np

from featstore.arrays import flat
from heads.data.dataset import Dataset
from heads.data.splits import cross_validation
from heads.models.background import species_mask
from heads.models.model import Model
from heads.training.ridge import INNER_FOLDS, solve
from heads.training.scaling import fit_scaling

MOST_ROWS = 600
STRENGTH = 0.1
# On a scale where calls lie at 1 and noise at -1.
STEEPNESS, USUAL_BOUNDARY, BOUNDARY_LIMITS = 8.0, 0.0, (-0.2, 0.35)
FEWEST_ROWS_TO_SCALE = 4  # fewer calls have no spread to speak of, so the noises lend theirs
MISSED_SHARE = 0.03  # of the labelled segments of unseen recordings; many of those hold no call either


def with_presence(model: Model, data: Dataset, rows: np.ndarray, noise: list[np.ndarray], seed: int) -> Model:
    """Fit ridge from the species in these `rows` against `noise`. Both are pooled features, also for a head on maps."""
    examples = data.examples
    calls = rows[species_mask(examples.classes)[examples.label[rows]]]
    if not len(calls):  # a fold may hold nothing but background
        calls = rows
    calls = np.sort(np.random.default_rng(seed).permutation(calls)[:MOST_ROWS])
    data = data[calls]
    label, count = data.examples.label, len(calls)
    if count >= FEWEST_ROWS_TO_SCALE:
        scaling = fit_scaling(data.features, label, np.ones(len(noise)))
    else:
        both = [np.r_[flat(values), flat(others)] for values, others in zip(data.features, noise, strict=True)]
        scaling = fit_scaling(both, np.zeros(len(both[0]), int), np.ones(len(noise)))
    means, scales, parts = [], [], []
    for index, (values, others) in enumerate(zip(data.features, noise, strict=True)):
        weight = model.preparation[f"branch{index}.weight"] / values.shape[1] ** 0.5
        means.append(scaling[f"branch{index}.mean"])
        scales.append(scaling[f"branch{index}.scale"] * weight)
        parts.append((np.r_[flat(values), flat(others)] - means[-1]) * scales[-1])
    kernel = np.add.reduce([(x @ x.T).astype(float) for x in parts]) + 1  # the 1 gives a bias

    def fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        used = np.r_[rows, count : len(kernel)]
        is_call = used < count
        diagonal = STRENGTH * np.where(is_call, 1, len(noise[0]) / len(rows)) * kernel.diagonal()[:count].mean() / 2
        return used, solve(kernel[np.ix_(used, used)], diagonal, 2.0 * is_call - 1)

    held_out = []
    for train, test in cross_validation(label, data.examples.group, INNER_FOLDS, seed):
        used, solution = fit(train)
        held_out += list(kernel[np.ix_(test, used)] @ solution)
    boundary = np.clip(np.quantile(held_out, MISSED_SHARE), *BOUNDARY_LIMITS) if held_out else USUAL_BOUNDARY

    solution = fit(np.arange(count))[1]
    arrays, offset = {}, solution.sum() - boundary
    for index, (x, mean, scale) in enumerate(zip(parts, means, scales, strict=True)):
        weights = x.T @ solution * scale
        offset -= mean @ weights
        # Features that are a map's mean over frequency too: share each weight among the frequencies.
        repeats = model.maps[index].width // len(weights) if model.maps else 1
        arrays[f"branch{index}.presence"] = np.repeat(weights / repeats, repeats)[:, None]
    arrays["branch0.presence_offset"] = np.array([offset])
    return replace(
        model, preparation=model.preparation | {k: (STEEPNESS * v).astype(np.float32) for k, v in arrays.items()}
    )
