"""An equal but quicker form of a ResNet's first convolution."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from featstore.networks.image import ImageEncoder


class _PackedStem(nn.Module):
    """A 7 x 7, stride 2 convolution of few channels suits no matrix unit. On 2 x 2 pixels packed as channels it is a
    4 x 4 one. For a grey image, the three colours and their normalisation fold into the image and a plane of ones."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, weight: Tensor, mean: Tensor, deviation: Tensor, colours: int) -> None:
        super().__init__()
        if colours == 1:
            weight = torch.stack([(weight / deviation).sum(dim=1), (weight * -mean / deviation).sum(dim=1)], dim=1)
        self.weight = nn.Parameter(functional.pixel_unshuffle(functional.pad(weight, (1, 0, 1, 0)), 2))
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)

    def forward(self, images: Tensor) -> Tensor:
        grey = images.shape[1] == 1
        planes = torch.cat([images, torch.ones_like(images)], 1) if grey else (images - self.mean) / self.deviation
        height, width = images.shape[2:]
        packed = functional.pixel_unshuffle(functional.pad(planes, (4, 2 + width % 2, 4, 2 + height % 2)), 2)
        return functional.conv2d(
            packed.contiguous(memory_format=torch.channels_last) if packed.is_cuda else packed, self.weight
        )


def with_packed_stem(module: nn.Module, colours: int) -> nn.Module:
    """Change `module`, for inference on images of this many colours, if it is a ResNet."""
    if not isinstance(module, ImageEncoder) or not isinstance(first := getattr(module.model, "conv1", None), nn.Conv2d):
        return module
    if (first.kernel_size, first.stride, first.padding, first.bias) == ((7, 7), (2, 2), (3, 3), None):
        module.model.conv1 = _PackedStem(first.weight.detach(), module.mean, module.deviation, colours)
        module.mean, module.deviation = torch.zeros(()), torch.ones(())
    return module
