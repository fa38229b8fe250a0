"""Fitting designs to samples of a data set. `train` and `sweep` both come through here."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from featstore.arrays import flat
from heads.data.dataset import Dataset
from heads.models.fusions import join
from heads.models.model import Model, prepare
from heads.models.network import Network, Parameters
from heads.training.design import Design
from heads.training.maps import fit_step_preparation, map_network
from heads.training.ridge import Tuning, fit_kernel_ridge, fit_ridge, tune
from heads.training.scaling import blocks, fit_projection, fit_scaling

FITTING_VERSION = 1  # raise it when a fit would come out differently: sweeps then drop their kept results
PROJECTED_WIDTH = 384
MOST_FUSED_WIDTH = 1536  # keeps the gates under 5 million parameters, however many branches there are


class Sample(NamedTuple):
    """All that one fit may see, for choosing its settings too."""

    rows: np.ndarray  # indices into the data set
    seed: int
    absent: np.ndarray = np.empty(0, int)  # indices into its `absent`, which only ridge learns from

    def of(self, data: Dataset) -> Dataset:
        return replace(data[self.rows], absent=data.absent[self.absent] if data.absent and len(self.absent) else None)


def fit(
    data: Dataset,
    samples: list[Sample],
    designs: list[Design],
    *,
    literal_preparation: Parameters | None = None,
    device: str = "cpu",
) -> Iterator[list[Model]]:
    """For each design in turn, a model for each sample. Designs share what is fitted before the network."""
    tunings: list[Tuning] = []
    scalings: list[Parameters] = []
    projected: list[Parameters] = []
    for design in designs:
        if design.literal:
            yield _fit_networks(data, samples, design, [literal_preparation or {}] * len(samples), device)
            continue
        if data.maps:
            preparations = [fit_step_preparation(data[rows], seed) for rows, seed, _ in samples]
            yield _fit_networks(data, samples, design, preparations, device)
            continue
        for sample in samples[len(scalings) :]:
            part = sample.of(data)
            tunings.append(tune(part, sample.seed, try_kernel=any(d.classifier == "auto" for d in designs)))
            scalings.append(fit_scaling(part.features, part.examples.label, np.sqrt(tunings[-1].shares)))
        fitted = list(zip(samples, scalings, tunings, strict=True))
        if design.classifier == "mlp":
            projected = projected or [_project(data[s.rows], scaling, t.strength) for s, scaling, t in fitted]
            yield _fit_networks(data, samples, design, projected, device)
            continue
        yield [
            (fit_kernel_ridge if t.kernel and design.classifier == "auto" else fit_ridge)(
                s.of(data), scaling, t.strength
            )
            for s, scaling, t in fitted
        ]


def _project(data: Dataset, scaling: Parameters, strength: float) -> Parameters:
    width, preparation = min(PROJECTED_WIDTH, MOST_FUSED_WIDTH // len(data.features)), dict(scaling)
    for index, values in enumerate(data.features):
        preparation |= fit_projection(scaling, index, values, min(width, values.shape[1]), strength)
    return preparation


def _fit_networks(
    data: Dataset, samples: list[Sample], design: Design, preparations: list[Parameters], device: str
) -> list[Model]:
    from heads.training import descent  # torch is slow to import, and ridge does without

    if data.maps:
        network = map_network(data, design.classifier)
    else:
        first = [prepare(preparations[0], index, flat(values[:1])) for index, values in enumerate(data.features)]
        network = Network(tuple(x.shape[1] for x in first), len(data.examples.classes), design.fusion, design.hidden)
    tasks = []
    for (rows, seed, _), preparation in zip(samples, preparations, strict=True):
        unfitted, examples = Model(preparation, network, {}), data.examples[rows]
        inputs = np.concatenate([join(unfitted.branches(data[rows[block]].features)) for block in blocks(len(rows))])
        tasks.append(descent.Task(inputs, examples.label, seed, examples.truth() if examples.multi_label else None))
    trained = descent.descend(network, tasks, descent.PLAIN if design.literal else descent.REGULARISED, device)
    return [Model(preparation, network, values) for preparation, values in zip(preparations, trained, strict=True)]
