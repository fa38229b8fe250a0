"""The epochs: Adam over the whole network, with a checkpoint after each."""

import logging
import math
import time
from dataclasses import asdict

import numpy as np
import torch
from tqdm import tqdm

from featstore import UsageError
from heads.finetune.checkpoint import Checkpoint, Tensors
from heads.finetune.division import Division
from heads.finetune.images import Images
from heads.finetune.network import BATCH_SIZE, WholeNetwork, repeatable_kernels
from heads.finetune.schedule import FIRST_RATE, WEIGHT_DECAY, Epoch, best_epoch, next_rate
from heads.models.scores import log_softmax
from heads.training.descent import has_bfloat16

log = logging.getLogger("heads")


def in_batches(indices: np.ndarray) -> list[np.ndarray]:
    """Of even sizes: a last batch of one or two would upset the batch norms."""
    return np.array_split(indices, math.ceil(len(indices) / BATCH_SIZE))


class Descent:
    def __init__(
        self, network: WholeNetwork, images: Images, label: np.ndarray, division: Division, seed: int, progress: bool
    ) -> None:
        self.network, self.images, self.label, self.division = network, images, label, division
        self.seed, self.progress, self.device = seed, progress, network.encoders.device
        self.on_cuda = self.device.type == "cuda"
        self.adam = torch.optim.Adam(network.parameters(), FIRST_RATE, weight_decay=WEIGHT_DECAY)
        self.scaler = torch.amp.GradScaler("cuda", enabled=self.on_cuda)
        self.history: list[Epoch] = []
        self.best: Tensors = {}

    def run(self, epochs: int, checkpoint: Checkpoint) -> None:
        """Go on from the checkpoint, if there is one, and leave the network as it was after its best epoch."""
        if checkpoint.path.exists():
            self._restore(checkpoint)
            if (done := len(self.history) - 1) > epochs:
                raise UsageError(f"'{checkpoint.path}' is past --epochs {epochs}. Give {done} or more, or delete it.")
            log.info("Going on from the checkpoint of epoch %d.", done)
        else:
            self._record(None, None)
        while (epoch := len(self.history)) <= epochs:
            rate = next_rate(self.history)
            self._record(rate, self._train(epoch, rate, f"Epoch {epoch}/{epochs}"))
            if not math.isfinite(self.history[-1].watched_loss):
                raise UsageError(f"the loss is not finite in epoch {epoch}. Try another encoder, or --device cpu.")
            if best_epoch(self.history) == epoch:
                self.best = {name: t.to("cpu", copy=True) for name, t in self.network.state_dict().items()}
            self._save(checkpoint)
        self.network.load_state_dict(self.best)

    def pooled(self, indices: np.ndarray) -> tuple[list[np.ndarray], float]:
        """Each branch's features of these examples, and the network's median time for one of them in ms."""
        parts, times_ms = [], []
        for batch in self.images.batches(in_batches(indices)):
            started_s = time.perf_counter()
            parts.append(self.network.encoders.features(batch))
            times_ms.append(1000 * (time.perf_counter() - started_s) / len(batch[0]))
        return [np.concatenate(branch) for branch in zip(*parts, strict=True)], float(np.median(times_ms))

    def _train(self, epoch: int, rate: float, title: str) -> float:
        # All chance comes from the seed and the epoch, so a checkpoint needs no generator's state.
        random = np.random.default_rng([self.seed, epoch])
        batches = in_batches(random.permutation(self.division.train))
        self.adam.param_groups[0]["lr"] = rate
        self.network.train()
        total = torch.zeros((), device=self.device)
        with torch.random.fork_rng([self.device] if self.on_cuda else []), repeatable_kernels():
            torch.manual_seed(int(random.integers(1 << 62)))
            shown = tqdm(batches, title, leave=False, disable=not self.progress, unit="batch")
            for step, (indices, batch) in enumerate(zip(shown, self.images.batches(batches), strict=True)):
                self.network.encoders.pace_norms(step)
                with self._reduced_precision():
                    logits = self.network(batch)
                target = torch.as_tensor(self.label[indices], dtype=torch.long, device=self.device)
                loss = torch.nn.functional.cross_entropy(logits.float(), target)
                self.adam.zero_grad()
                self.scaler.scale(loss).backward()
                self.scaler.step(self.adam)
                self.scaler.update()
                total += loss.detach() * len(indices)
        return float(total) / len(self.division.train)

    def _reduced_precision(self) -> torch.autocast:
        if self.on_cuda:
            return torch.autocast("cuda", torch.float16)
        return torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(self.device))

    def _record(self, rate: float | None, training_loss: float | None) -> None:
        loss = accuracy = None
        if len(validation := self.division.validation):
            logits, label = self.network.model().logits(self.pooled(validation)[0]), self.label[validation]
            loss = float(-log_softmax(logits)[np.arange(len(label)), label].mean())
            accuracy = float((logits.argmax(axis=1) == label).mean())
        self.history.append(Epoch(len(self.history), rate, training_loss, loss, accuracy))
        log.info("%s", self.history[-1])

    def _save(self, checkpoint: Checkpoint) -> None:
        moments = {f"adam{index}": named for index, named in self.adam.state_dict()["state"].items()}
        state = {"history": [asdict(epoch) for epoch in self.history], "scaler": self.scaler.state_dict()}
        checkpoint.save({"network": self.network.state_dict(), "best": self.best, **moments}, state)

    def _restore(self, checkpoint: Checkpoint) -> None:
        parts, state = checkpoint.load()
        self.network.load_state_dict(parts.pop("network"))
        self.best, self.history = parts.pop("best"), [Epoch(**epoch) for epoch in state["history"]]
        moments = {int(part.removeprefix("adam")): named for part, named in parts.items()}
        self.adam.load_state_dict(self.adam.state_dict() | {"state": moments})
        for parameter, named in self.adam.state.items():  # another memory layout would take other kernels
            for name in ("exp_avg", "exp_avg_sq"):
                named[name] = torch.empty_like(parameter).copy_(named[name])
        if state["scaler"]:  # a CPU has none
            self.scaler.load_state_dict(state["scaler"])
