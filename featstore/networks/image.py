"""Any timm model as an encoder of spectrogram images."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from featstore.errors import UsageError
from featstore.networks.checkpoints import check_tensors, read_checkpoint


class ImageEncoder(nn.Module):
    """Images (batch, 1 or 3, height, width) in [0, 1] -> the map of the last stage, or of those with `strides`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, weights_path: Path | None, strides: tuple[int, ...] = ()) -> None:
        super().__init__()
        model: Any = timm.create_model(name)
        if weights_path:
            tensors = read_checkpoint(weights_path)
            state = model.state_dict()
            # torchvision's older files have no batch counters, which inference does not use.
            tensors = {key: value for key, value in state.items() if key.endswith("num_batches_tracked")} | tensors
            check_tensors(tensors, {key: tuple(value.shape) for key, value in state.items()}, weights_path, name)
            model.load_state_dict(tensors)

        last_with = {stage["reduction"]: index for index, stage in enumerate(getattr(model, "feature_info", []))}
        if not last_with or not last_with.keys() >= set(strides) or not hasattr(model, "forward_intermediates"):
            raise UsageError(f"timm's {name} has no feature map that this backbone can use. Try resnet18.")
        self.model, self.stages = model, [last_with[stride] for stride in strides] or [max(last_with.values())]
        self.register_buffer("mean", torch.tensor(model.pretrained_cfg["mean"])[:, None, None])
        self.register_buffer("deviation", torch.tensor(model.pretrained_cfg["std"])[:, None, None])
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        normalised = (images - self.mean) / self.deviation
        try:
            *finer, coarsest = self.model.forward_intermediates(
                normalised, indices=self.stages, stop_early=True, intermediates_only=True
            )
        except AssertionError as error:  # how timm's models with one input size refuse another
            raise UsageError(
                f"this encoder cannot take the backbone's images ({error}). Try a convolutional one."
            ) from error
        return torch.cat([*(_folded(map_, coarsest.shape[2]) for map_ in finer), coarsest], dim=1)


class PooledEncoder(nn.Module):
    """Images -> (batch, feature), without the layers that the features do not pass through."""

    def __init__(self, encoder: nn.Module, pool: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        assert isinstance(encoder, ImageEncoder)
        if prune := getattr(encoder.model, "prune_intermediate_layers", None):
            prune(encoder.stages, prune_head=True)
        self.maps, self.pool = encoder, pool

    def forward(self, images: Tensor) -> Tensor:
        return self.pool(self.maps(images)).flatten(1)


def _folded(feature_map: Tensor, height: int) -> Tensor:
    """Fit a finer map to a coarser one's grid: by the maximum over time, and by moving rows into channels."""
    factor = feature_map.shape[2] // height
    pooled = nn.functional.max_pool2d(feature_map, (1, factor), ceil_mode=True)
    return pooled.unflatten(2, (height, factor)).transpose(2, 3).flatten(1, 2)
