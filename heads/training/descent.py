"""Gradient descent on many same-shaped networks at once. Each comes out as it would have alone."""

import math
import threading
from collections import defaultdict
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from featstore import side_by_side, torch_device
from heads.models.network import NORM_EPSILON, STATISTICS, Network, Parameters
from heads.training.scaling import balancing_weights

MOST_STACKED_PARAMETERS = {"cpu": 1_500_000, "mps": 20_000_000, "cuda": 200_000_000}  # on a CPU, what its cache holds
LEAST_MIXED_PARAMETERS = 50_000  # below this, matrix products are not where the time goes
STEP_ROUNDING = 20  # so that samples of nearly one size share a stack


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    learning_rate: float
    weight_decay: float
    dropout: float
    balanced: bool
    fewest_steps: int = 60
    most_steps: int = 4000

    def batch_and_steps(self, rows: int) -> tuple[int, int]:
        batch = min(self.batch, 2 ** math.ceil(math.log2(max(rows, 2))))
        steps = math.ceil(self.epochs * rows / batch / STEP_ROUNDING) * STEP_ROUNDING
        return batch, min(max(steps, self.fewest_steps), self.most_steps)

    def rate(self, step: int, steps: int) -> float:
        """Rises over the first tenth of the steps, then falls to nothing."""
        return self.learning_rate * min((step + 1) / (0.1 * steps), (steps - step) / (0.9 * steps))


REGULARISED = Schedule(epochs=30, batch=256, learning_rate=3e-3, weight_decay=1.0, dropout=0.3, balanced=True)
PLAIN = Schedule(epochs=30, batch=256, learning_rate=3e-3, weight_decay=0.0, dropout=0.0, balanced=False)


class Task(NamedTuple):
    inputs: np.ndarray  # (row, the prepared branches side by side)
    label: np.ndarray
    seed: int
    truth: np.ndarray | None = None  # (row, class), if a row may have several


class _Training:
    """Randomness from each head's own generator, so that its neighbours in the stack do not matter."""

    def __init__(self, seeds: list[int], dropout: float, device: torch.device) -> None:
        self.generators = [torch.Generator(device).manual_seed(seed) for seed in seeds]
        self.dropout = dropout

    def uniform(self, like: Tensor) -> Tensor:
        values = torch.empty(like.shape, device=like.device)
        for part, generator in zip(values, self.generators, strict=True):
            part.uniform_(1e-6, 1 - 1e-6, generator=generator)
        return values

    def drop_out(self, x: Tensor) -> Tensor:
        return x * self.uniform(x).gt_(self.dropout).div_(1 - self.dropout).to(x.dtype) if self.dropout else x

    def batch_norm(self, x: Tensor, parameters: Parameters) -> Tensor:
        heads, rows, width = x.shape
        mean, variance, weight, bias = (
            parameters[f"norm.{k}"].view(-1) for k in ("mean", "variance", "weight", "bias")
        )
        as_one = x.transpose(0, 1).reshape(rows, heads * width)
        normalised = functional.batch_norm(as_one, mean, variance, weight, bias, True, eps=NORM_EPSILON)
        return normalised.view(rows, heads, width).transpose(0, 1)


def descend(network: Network, tasks: list[Task], schedule: Schedule, device: str = "cpu") -> list[Parameters]:
    """Train one network for each task."""
    place = torch_device(device)
    alike = defaultdict(list)
    for index, task in enumerate(tasks):
        alike[schedule.batch_and_steps(len(task.label))].append(index)
    per_stack = max(1, MOST_STACKED_PARAMETERS[place.type] // _size(network))
    stacks = [some[first : first + per_stack] for some in alike.values() for first in range(0, len(some), per_stack)]

    def train(stack: list[int]) -> list[Parameters]:
        return _descend_stack(network, [tasks[index] for index in stack], schedule, place, abandoned)

    threads, abandoned = torch.get_num_threads(), threading.Event()
    torch.set_num_threads(1)  # each stack has a core: torch's own threads would wait for each other at every step
    try:
        results = list(side_by_side(train, stacks) if place.type == "cpu" else map(train, stacks))
    finally:
        abandoned.set()  # Ctrl-C reaches only this thread
        torch.set_num_threads(threads)
    trained = dict(zip(chain(*stacks), chain(*results), strict=True))
    return [trained[index] for index in range(len(tasks))]


def _size(network: Network) -> int:
    return sum(inputs * outputs for inputs, outputs in network.linear_layers().values())


def has_bfloat16(device: torch.device) -> bool:
    """In hardware, where it triples a CPU's speed."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _product_type(network: Network, device: torch.device) -> torch.dtype:
    """Weights and their updates stay float32."""
    return torch.bfloat16 if has_bfloat16(device) and _size(network) >= LEAST_MIXED_PARAMETERS else torch.float32


def _shuffled_epochs(rows: int, count: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    return np.concatenate([random.permutation(rows) for _ in range(-(-count // rows))])[:count]


def _descend_stack(
    network: Network, tasks: list[Task], schedule: Schedule, device: torch.device, abandoned: threading.Event
) -> list[Parameters]:
    def on_device(arrays: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(device)

    batch, steps = schedule.batch_and_steps(len(tasks[0].label))
    inputs, label = on_device([task.inputs for task in tasks]), on_device([task.label for task in tasks])
    inputs = inputs.to(_product_type(network, device))
    weight = on_device([balancing_weights(task.label) ** schedule.balanced / batch for task in tasks])
    truths = [task.truth for task in tasks if task.truth is not None]
    truth = on_device(truths) if truths else None
    offsets = np.cumsum([0] + [len(task.label) for task in tasks])
    orders = [_shuffled_epochs(len(t.label), steps * batch, t.seed) + offsets[i] for i, t in enumerate(tasks)]
    batches = on_device(orders).view(len(tasks), steps, batch).transpose(0, 1).flatten(1)

    initial = [network.initial_parameters(task.seed) for task in tasks]
    parameters = {name: on_device([one[name][None] for one in initial]) for name in initial[0]}
    learned = [values.requires_grad_() for name, values in parameters.items() if name not in STATISTICS]
    # The functional form of AdamW: the optimiser classes import the compiler, which takes longer than most fits.
    means, squares = ([torch.zeros_like(values) for values in learned] for _ in range(2))
    counts = [torch.zeros((), device=device) for _ in learned]
    settings = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": schedule.weight_decay}
    options = {"fused": True, "decoupled_weight_decay": True, "amsgrad": False, "maximize": False}
    training = _Training([task.seed for task in tasks], schedule.dropout, device)

    for step, rows in enumerate(batches):
        if abandoned.is_set():
            raise CancelledError
        x = inputs.index_select(0, rows).view(len(tasks), batch, -1)
        cast = {name: values if name.startswith("norm.") else values.to(x.dtype) for name, values in parameters.items()}
        logits = network.logits(cast, list(x.split(list(network.widths), dim=-1)), training).float()
        if truth is None:
            losses = functional.cross_entropy(logits.flatten(0, 1), label[rows], reduction="none")
        else:  # binary cross-entropy for each class
            losses = (functional.softplus(logits).flatten(0, 1) - logits.flatten(0, 1) * truth[rows]).sum(dim=1)
        gradients = list(torch.autograd.grad(losses @ weight[rows], learned))
        rate = schedule.rate(step, steps)
        with torch.no_grad():
            adam(learned, gradients, means, squares, [], counts, lr=rate, **settings, **options)  # type: ignore[arg-type]
    arrays = {name: values.detach().cpu().numpy() for name, values in parameters.items()}
    return [{name: values[index] for name, values in arrays.items()} for index in range(len(tasks))]
