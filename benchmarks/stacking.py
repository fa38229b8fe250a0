"""A sweep's stacked fits beside a plain loop over the same heads, for the same epochs.

usage: python benchmarks/stacking.py STORE ENTRY,ENTRY [LABELS]

The loop is the usual one: torch.nn modules, Adam at 1e-3, batches of 32. Both sides get the same rows in memory.
"""

import sys
import time

import numpy as np
import torch
from timing import row, table
from torch import nn

from featstore import Store, imagenet_layer
from heads.data.dataset import load_dataset
from heads.data.loading import load_examples
from heads.data.splits import cross_validation, draw
from heads.training.descent import PLAIN
from heads.training.design import Design
from heads.training.fit import Sample, fit


class PlainHead(nn.Module):
    def __init__(self, widths: list[int], classes: int, fusion: str) -> None:
        super().__init__()
        self.fusion, factor = fusion, {"fixed": 0, "shared": 1, "sampling": 2}[fusion]
        self.gates = nn.ModuleList(nn.Linear(widths[1 - i], factor * widths[i]) for i in range(2) if factor)
        norm = nn.Identity() if fusion == "sampling" else nn.BatchNorm1d(128)
        self.mlp = nn.Sequential(nn.Linear(sum(widths), 128), norm, nn.ReLU(), nn.Linear(128, classes))

    def forward(self, branches: list[torch.Tensor]) -> torch.Tensor:
        masks = [self.mask(gate(branches[1 - i])) for i, gate in enumerate(self.gates)]
        return self.mlp(
            torch.cat([x * mask for x, mask in zip(branches, masks, strict=True)] if masks else branches, 1)
        )

    def mask(self, gate: torch.Tensor) -> torch.Tensor:
        if self.fusion == "shared":
            return gate.sigmoid()
        pairs = gate.relu().unflatten(1, (2, -1))
        return (nn.functional.gumbel_softmax(pairs, dim=1) if self.training else pairs.softmax(dim=1))[:, 0]


def plain_fit(branches: list[torch.Tensor], label: torch.Tensor, classes: int, fusion: str, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    head = PlainHead([x.shape[1] for x in branches], classes, fusion)
    optimiser = torch.optim.Adam(head.parameters(), 1e-3)
    batch, steps = PLAIN.batch_and_steps(len(label))
    for _ in range(round(batch * steps / len(label))):
        for rows in torch.randperm(len(label)).split(32):
            if len(rows) > 1:
                optimiser.zero_grad()
                nn.functional.cross_entropy(head([x[rows] for x in branches]), label[rows]).backward()
                optimiser.step()
    return head.eval()


def main() -> None:
    store, entries = Store(sys.argv[1]), sys.argv[2].split(",")
    examples, _ = load_examples(store, sys.argv[3] if len(sys.argv) > 3 else None, entries, None)
    train, test = next(cross_validation(examples.label, examples.group, 3, 0))
    label = torch.tensor(examples.label)
    torch.optim.Adam([torch.zeros(1)])  # its first use imports the compiler, which is no part of the loop
    table("heads", "fits", "stacked, seconds", "loop, seconds", "faster by", "accuracy, stacked", "loop")
    for fusion, used, sizes, seeds in [
        ("fixed", entries[:1], (10, 25, 50), 10),
        ("fixed", entries, (10, 25, 50), 10),
        ("shared", entries, (50,), 4),
        ("sampling", entries, (50,), 4),
    ]:
        data, layers = load_dataset(store, used, examples), {}
        for index, entry in enumerate(used if fusion != "fixed" else []):
            layers[f"branch{index}.projection"], layers[f"branch{index}.offset"] = imagenet_layer(
                store.signature(entry)
            )
        samples = [Sample(draw(examples, train, n, seed), seed) for n in sizes for seed in range(seeds)]
        start = time.perf_counter()
        models = next(fit(data, samples, [Design(fusion, "mlp", literal=True)], literal_preparation=layers))
        stacked_s, branches = time.perf_counter() - start, [torch.tensor(x) for x in models[0].branches(data.features)]
        start = time.perf_counter()
        plain = [plain_fit([x[r] for x in branches], label[r], len(examples.classes), fusion, s) for r, s, _ in samples]
        loop_s = time.perf_counter() - start

        answers = [
            [m.logits(data[test].features) for m in models],
            [h([x[test] for x in branches]).detach() for h in plain],
        ]
        right = 100 * (np.array(answers).argmax(axis=3) == examples.label[test]).mean(axis=2).reshape(2, -1, seeds)
        accuracies = [f"{side.mean():.1f} ± {side.std(axis=1, ddof=1).mean():.1f}" for side in right]
        name = f"{fusion} fusion" if len(used) > 1 else "one branch"
        row(name, len(samples), f"{stacked_s:.1f}", f"{loop_s:.1f}", f"{loop_s / stacked_s:.1f}x", *accuracies)


if __name__ == "__main__":
    main()
