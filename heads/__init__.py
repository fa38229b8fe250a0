"""Train small classifiers on a store of cached features, and predict with them."""

from heads.evaluation import evaluate
from heads.head import Head, load_head
from heads.labels import read_labels
from heads.prediction.predict import Prediction, predict
from heads.prediction.writers import write_predictions
from heads.sweeps.results import Sweep
from heads.sweeps.sweep import sweep
from heads.training.train import Training, train

__all__ = [
    "Head",
    "Prediction",
    "Sweep",
    "Training",
    "evaluate",
    "load_head",
    "predict",
    "read_labels",
    "sweep",
    "train",
    "write_predictions",
]
