"""The paper's settings, and what follows from the losses so far."""

import math
from dataclasses import dataclass

FIRST_RATE, WEIGHT_DECAY, RATE_CUT = 1e-4, 1e-4, 0.1
PATIENCE_EPOCHS = 2  # the paper does not say


@dataclass(frozen=True)
class Epoch:
    """A row of the history. Epoch 0 is the network before training."""

    epoch: int
    rate: float | None
    training_loss: float | None
    validation_loss: float | None
    validation_accuracy: float | None

    @property
    def watched_loss(self) -> float:
        loss = self.training_loss if self.validation_loss is None else self.validation_loss
        return math.inf if loss is None else loss

    def __str__(self) -> str:
        figures = [f"{name.replace('_', ' ')} {v:.3g}" for name, v in list(vars(self).items())[1:] if v is not None]
        return f"Epoch {self.epoch}: {', '.join(figures) or 'untrained'}."


def next_rate(history: list[Epoch]) -> float:
    """The rate is cut each time that more than `PATIENCE_EPOCHS` in a row bring no new lowest loss."""
    rate, lowest, waited = FIRST_RATE, math.inf, 0
    for epoch in history[1:]:
        lowest, waited = (epoch.watched_loss, 0) if epoch.watched_loss < lowest else (lowest, waited + 1)
        if waited > PATIENCE_EPOCHS:
            rate, waited = rate * RATE_CUT, 0
    return rate


def best_epoch(history: list[Epoch]) -> int:
    return min(history[1:], key=lambda epoch: epoch.watched_loss).epoch
