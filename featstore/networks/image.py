"""Any timm model as an encoder of spectrogram images."""

from pathlib import Path

import timm
import torch
from torch import Tensor, nn

from featstore.errors import UsageError
from featstore.networks.checkpoints import check_tensors, read_checkpoint


class ImageEncoder(nn.Module):
    """Images (batch, 1 or 3, height, width) in [0, 1] -> the map of the last stage, or of the last with `stride`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, weights_path: Path, stride: int | None = None) -> None:
        super().__init__()
        model = timm.create_model(name)
        tensors = read_checkpoint(weights_path)
        state = model.state_dict()
        # torchvision's older files have no batch counters, which inference does not use.
        tensors = {key: value for key, value in state.items() if key.endswith("num_batches_tracked")} | tensors
        check_tensors(tensors, {key: tuple(value.shape) for key, value in state.items()}, weights_path, name)
        model.load_state_dict(tensors)

        stages = getattr(model, "feature_info", [])
        indices = [index for index, stage in enumerate(stages) if stride in (None, stage["reduction"])]
        if not indices or not hasattr(model, "forward_intermediates"):
            raise UsageError(f"timm's {name} has no feature map that this backbone can use. Try resnet18.")
        self.model, self.stage = model, indices[-1]
        self.register_buffer("mean", torch.tensor(model.pretrained_cfg["mean"])[:, None, None])
        self.register_buffer("deviation", torch.tensor(model.pretrained_cfg["std"])[:, None, None])
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        normalised = (images - self.mean) / self.deviation
        return self.model.forward_intermediates(
            normalised, indices=[self.stage], stop_early=True, intermediates_only=True
        )[0]
