"""Encoders side by side under one linear classifier, and the way between that and a head's arrays."""

from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor, nn

import featstore
from heads.finetune.images import Batch
from heads.head import Head
from heads.models.model import Model
from heads.models.network import Network, Parameters

BATCH_SIZE = 32
NORM_MOMENTUM = 0.1  # torch's own


def repeatable_kernels() -> AbstractContextManager[None]:
    """cuDNN would otherwise add in any order, and run "float32" convolutions with 10-bit mantissas."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)


class Encoders(nn.Module):
    """One image for each branch -> one vector for each branch."""

    def __init__(self, branches: list[nn.Module], device: torch.device) -> None:
        super().__init__()
        self.encoder, self.device = nn.ModuleList(branches), device
        self.layout = torch.contiguous_format if device.type == "mps" else torch.channels_last
        self.to(device=device, memory_format=self.layout)  # type: ignore[call-overload]

    @classmethod
    def of_head(cls, head: Head, device: str) -> "Encoders":
        blanks = [featstore.blank_encoder(signature) for signature in head.signatures.values()]
        encoders = cls(blanks, featstore.torch_device(device))
        encoders.load_state_dict({name: torch.tensor(values) for name, values in head.encoders.items()})
        return encoders

    def arrays(self) -> Parameters:
        return {name: values.cpu().numpy() for name, values in self.state_dict().items()}

    def pace_norms(self, step: int) -> None:
        """Start the batch norms' statistics afresh with an epoch: after few steps, they would still be ImageNet's."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = max(NORM_MOMENTUM, 1 / (step + 1))

    def forward(self, batch: Batch) -> list[Tensor]:
        coloured = (torch.from_numpy(images).to(self.device).float().expand(-1, 3, -1, -1) for images in batch)
        return [
            encoder(images.contiguous(memory_format=self.layout))
            for encoder, images in zip(self.encoder, coloured, strict=True)
        ]

    def features(self, batch: Batch) -> list[np.ndarray]:
        """In float32 on every device, so that a head gives the same answers on all of them."""
        self.eval()
        with torch.no_grad(), repeatable_kernels():
            parts = [
                self([images[first : first + BATCH_SIZE] for images in batch])
                for first in range(0, len(batch[0]), BATCH_SIZE)
            ]
        return [torch.cat(branch).cpu().numpy() for branch in zip(*parts, strict=True)]


class WholeNetwork(nn.Module):
    def __init__(self, encoders: Encoders, classifier: Network, seed: int) -> None:
        super().__init__()
        self.encoders, self.classifier = encoders, classifier
        initial = classifier.initial_parameters(seed)
        self._names = list(initial)
        self.linear = nn.ParameterList(torch.tensor(values, device=encoders.device) for values in initial.values())

    def forward(self, batch: Batch) -> Tensor:
        return self.classifier.logits(dict(zip(self._names, self.linear, strict=True)), self.encoders(batch))

    def model(self) -> Model:
        """The classifier as any head holds it."""
        arrays = (values.detach().cpu().numpy() for values in self.linear)
        return Model({}, self.classifier, dict(zip(self._names, arrays, strict=True)))
