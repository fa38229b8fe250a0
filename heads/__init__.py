"""Train small classifiers on a store of cached features, and predict with them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from heads.evaluation import evaluate
from heads.head import Head, load_head
from heads.labels import read_labels
from heads.prediction.predict import predict
from heads.prediction.rows import Prediction
from heads.prediction.summary import summarise
from heads.prediction.writers import write_predictions

if TYPE_CHECKING:
    from heads.export import export_head
    from heads.reviewing.precision import Estimate, estimate_precision
    from heads.reviewing.server import review
    from heads.sweeps.results import Sweep
    from heads.sweeps.sweep import sweep
    from heads.training.train import Training, train

__all__ = [
    "Estimate",
    "Head",
    "Prediction",
    "Sweep",
    "Training",
    "estimate_precision",
    "evaluate",
    "export_head",
    "load_head",
    "predict",
    "read_labels",
    "review",
    "summarise",
    "sweep",
    "train",
    "write_predictions",
]

# These bring torch, SciPy or Flask, which take longer to import than a short prediction takes.
_ON_FIRST_USE = {
    "export_head": "heads.export",
    "Estimate": "heads.reviewing.precision",
    "estimate_precision": "heads.reviewing.precision",
    "review": "heads.reviewing.server",
    "Sweep": "heads.sweeps.results",
    "sweep": "heads.sweeps.sweep",
    "Training": "heads.training.train",
    "train": "heads.training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'heads' has no attribute '{name}'")
    return getattr(import_module(_ON_FIRST_USE[name]), name)
