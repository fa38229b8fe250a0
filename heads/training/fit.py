"""Fitting designs to samples of a data set. `train` and `sweep` both come through here."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from featstore import side_by_side
from heads.data.dataset import Dataset
from heads.models.fusions import join
from heads.models.model import Model, prepare_branches
from heads.models.network import Network, Parameters
from heads.training.design import Design
from heads.training.maps import fit_step_preparation, map_network
from heads.training.ridge import Tuning, fit_kernel_ridge, fit_ridge, tune
from heads.training.scaling import blocks, fit_projection, fit_scaling

FITTING_VERSION = 1  # raise it when a fit would come out differently: sweeps then drop their kept results
MOST_UNTHREADED_ROWS, MOST_COPIED_BYTES = 3000, 128 << 20
PROJECTED_WIDTH = 384
MOST_FUSED_WIDTH = 1536  # keeps the gates under 5 million parameters, however many branches there are


class Sample(NamedTuple):
    """All that one fit may see, for choosing its settings too."""

    rows: np.ndarray  # indices into the data set
    seed: int
    absent: np.ndarray = np.empty(0, int)  # indices into its `absent`, which only ridge learns from

    def of(self, data: Dataset) -> Dataset:
        return replace(data[self.rows], absent=data.absent[self.absent] if data.absent and len(self.absent) else None)


class _Tuned(NamedTuple):
    sample: Sample
    tuning: Tuning
    scaling: Parameters


def fit(
    data: Dataset,
    samples: list[Sample],
    designs: list[Design],
    *,
    literal_preparation: Parameters | None = None,
    device: str = "cpu",
) -> Iterator[list[Model]]:
    """For each design in turn, a model for each sample. Designs share what is fitted before the network."""
    # Each fit takes a core, unless that needs too much memory. Then its products use all the cores.
    rows, row_bytes = max(len(sample.rows) for sample in samples), sum(values[0].nbytes for values in data.features)
    each: Any = side_by_side if rows <= MOST_UNTHREADED_ROWS else map
    each_tuning: Any = side_by_side if rows * row_bytes <= MOST_COPIED_BYTES else map  # it validates on few rows
    try_kernel = any(design.classifier == "auto" for design in designs)
    tuned: list[_Tuned] = []
    projected: list[Parameters] = []
    for design in designs:
        if design.literal:
            yield _fit_networks(data, samples, design, [literal_preparation or {}] * len(samples), device)
            continue
        if data.maps:
            preparations = [fit_step_preparation(data[rows], seed) for rows, seed, _ in samples]
            yield _fit_networks(data, samples, design, preparations, device)
            continue
        tuned = tuned or list(each_tuning(partial(_tune, data, try_kernel), samples))
        if design.classifier == "mlp":
            projected = projected or list(each(partial(_project, data), tuned))
            yield _fit_networks(data, samples, design, projected, device)
        else:
            yield list(each(partial(_fit_ridge, data, design), tuned))


def _tune(data: Dataset, try_kernel: bool, sample: Sample) -> _Tuned:
    part = sample.of(data)
    tuning = tune(part, sample.seed, try_kernel=try_kernel)
    return _Tuned(sample, tuning, fit_scaling(part.features, part.examples.label, np.sqrt(tuning.shares)))


def _fit_ridge(data: Dataset, design: Design, tuned: _Tuned) -> Model:
    solve = fit_kernel_ridge if tuned.tuning.kernel and design.classifier == "auto" else fit_ridge
    return solve(tuned.sample.of(data), tuned.scaling, tuned.tuning.strength)


def _project(data: Dataset, tuned: _Tuned) -> Parameters:
    width, preparation = min(PROJECTED_WIDTH, MOST_FUSED_WIDTH // len(data.features)), dict(tuned.scaling)
    for index, values in enumerate(data[tuned.sample.rows].features):
        preparation |= fit_projection(tuned.scaling, index, values, min(width, values.shape[1]), tuned.tuning.strength)
    return preparation


def _fit_networks(
    data: Dataset, samples: list[Sample], design: Design, preparations: list[Parameters], device: str
) -> list[Model]:
    from heads.training import descent  # torch is slow to import, and ridge does without

    if data.maps:
        network = map_network(data, design.classifier)
    else:
        first = prepare_branches(preparations[0], [values[:1] for values in data.features])
        network = Network(tuple(x.shape[1] for x in first), len(data.examples.classes), design.fusion, design.hidden)
    tasks = []
    for (rows, seed, _), preparation in zip(samples, preparations, strict=True):
        unfitted, examples = Model(preparation, network, {}), data.examples[rows]
        inputs = np.concatenate([join(unfitted.branches(data[rows[block]].features)) for block in blocks(len(rows))])
        tasks.append(descent.Task(inputs, examples.label, seed, examples.truth() if examples.multi_label else None))
    trained = descent.descend(network, tasks, descent.PLAIN if design.literal else descent.REGULARISED, device)
    return [Model(preparation, network, values) for preparation, values in zip(preparations, trained, strict=True)]
