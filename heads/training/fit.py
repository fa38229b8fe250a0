"""Fitting designs to samples of a data set. `train` and `sweep` both come through here."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from heads.data.dataset import Dataset
from heads.models.fusions import join
from heads.models.model import Model, flat, prepare
from heads.models.network import Network, Parameters
from heads.training.design import Design
from heads.training.ridge import fit_ridge, tune
from heads.training.scaling import blocks, fit_projection, fit_scaling

FITTING_VERSION = 1  # raise it when a fit would come out differently: sweeps then drop their kept results
PROJECTED_WIDTH = 384
MOST_FUSED_WIDTH = 1536  # keeps the gates under 5 million parameters, however many branches there are


class Sample(NamedTuple):
    """All that one fit may see, for choosing its settings too."""

    rows: np.ndarray  # indices into the data set
    seed: int


def fit(
    data: Dataset,
    samples: list[Sample],
    designs: list[Design],
    *,
    literal_preparation: Parameters | None = None,
    device: str = "cpu",
) -> Iterator[list[Model]]:
    """For each design in turn, a model for each sample. Designs share what is fitted before the network."""
    strengths: list[float] = []
    scalings: list[Parameters] = []
    projected: list[Parameters] = []
    for design in designs:
        if design.literal:
            yield _fit_networks(data, samples, design, [literal_preparation or {}] * len(samples), device)
            continue
        for sample in samples[len(scalings) :]:
            part = data[sample.rows]
            tuning = tune(part, sample.seed)
            strengths.append(tuning.strength)
            scalings.append(fit_scaling(part.features, part.examples.label, np.sqrt(tuning.shares)))
        fitted = list(zip(samples, scalings, strengths, strict=True))
        if design.classifier == "ridge":
            yield [fit_ridge(data[sample.rows], scaling, strength) for sample, scaling, strength in fitted]
        else:
            projected = projected or [_project(data[sample.rows], *rest) for sample, *rest in fitted]  # type: ignore[arg-type]
            yield _fit_networks(data, samples, design, projected, device)


def _project(data: Dataset, scaling: Parameters, strength: float) -> Parameters:
    width, preparation = min(PROJECTED_WIDTH, MOST_FUSED_WIDTH // len(data.features)), dict(scaling)
    for index, values in enumerate(data.features):
        preparation |= fit_projection(scaling, index, values, min(width, values.shape[1]), strength)
    return preparation


def _fit_networks(
    data: Dataset, samples: list[Sample], design: Design, preparations: list[Parameters], device: str
) -> list[Model]:
    from heads.training import descent  # torch is slow to import, and ridge does without

    def branches(preparation: Parameters, rows: np.ndarray) -> list[np.ndarray]:
        return [prepare(preparation, index, flat(values[rows])) for index, values in enumerate(data.features)]

    tasks = []
    for (rows, seed), preparation in zip(samples, preparations, strict=True):
        inputs = np.concatenate([join(branches(preparation, rows[block])) for block in blocks(len(rows))])
        tasks.append(descent.Task(inputs, data.examples.label[rows], seed))
    widths = tuple(branch.shape[1] for branch in branches(preparations[0], samples[0].rows[:1]))
    network = Network(widths, len(data.examples.classes), design.fusion, design.hidden)
    trained = descent.descend(network, tasks, descent.PLAIN if design.literal else descent.REGULARISED, device)
    return [Model(preparation, network, values) for preparation, values in zip(preparations, trained, strict=True)]
