"""Fitting prototype and attentive heads."""

import numpy as np

from featstore.arrays import flat
from heads.data.dataset import Dataset
from heads.models.model import NETWORKS
from heads.models.network import Network, Parameters
from heads.training.ridge import tune
from heads.training.scaling import MOST_PROJECTION_ROWS, fit_projection, fit_scaling

STEP_WIDTH = 256
PROJECTION_STEPS = 1500


def map_network(data: Dataset, kind: str) -> Network:
    widths = tuple(min(STEP_WIDTH, shape.width) * shape.steps for shape in data.maps)
    return NETWORKS[kind](widths, len(data.examples.classes), maps=data.maps)


def fit_step_preparation(data: Dataset, seed: int) -> Parameters:
    """Scale and project each step of the maps. Branches are weighted as ridge would weight them, once pooled."""
    data = data[np.arange(0, len(data), len(data) // MOST_PROJECTION_ROWS + 1)]
    pairs = list(zip(data.maps, data.features, strict=True))
    tuning = tune(Dataset(data.examples, [shape.pool(shape.condense(flat(maps))) for shape, maps in pairs]), seed)
    random = np.random.default_rng(seed)
    preparation: Parameters = {}
    for index, ((shape, maps), share) in enumerate(zip(pairs, tuning.shares, strict=True)):
        some = random.permutation(len(data) * shape.steps)[:PROJECTION_STEPS]
        steps, label = shape.tokens(maps)[some], data.examples.label[some // shape.steps]
        scaling = fit_scaling([steps], label, np.sqrt([share]))
        scaling |= fit_projection(scaling, 0, steps, min(STEP_WIDTH, shape.width), tuning.strength)
        preparation |= {name.replace("branch0", f"branch{index}"): values for name, values in scaling.items()}
    return preparation
