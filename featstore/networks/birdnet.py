"""BirdNET 2.4 in torch, with every constant taken from the official TFLite file."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from featstore.errors import UsageError
from featstore.networks import tflite

SPECTROGRAMS = ((2048, 278), (1024, 280))  # frame and hop, in samples
BANDS, STEM_WIDTH, EMBEDDING_WIDTH, CLASSES = 96, 24, 1024, 6522
# Blocks, their inner width, the width of their gate (0 for none), and their output width.
STAGES = ((3, 72, 0, 36), (4, 288, 18, 72), (5, 864, 27, 108), (4, 1536, 48, 192))


class _Constants:
    """Hands out a file's constants in running order, checking that each is what BirdNET 2.4 has there."""

    def __init__(self, data: bytes) -> None:
        self._operators = iter(tflite.float_constants(data))

    def take(self, code: int, *shapes: tuple[int, ...]) -> list[Tensor]:
        found_code, arrays = next(self._operators, (None, []))
        if (found_code, [array.shape for array in arrays]) != (code, list(shapes)):
            raise ValueError("it holds another network, or a reduced precision")
        return [torch.tensor(array) for array in arrays]

    def convolution(self, inputs: int, outputs: int, kernel: tuple[int, int] = (1, 1), stride: int = 1) -> nn.Conv2d:
        weight, bias = self.take(tflite.CONV_2D, (outputs, *kernel, inputs), (outputs,))
        return _filled(nn.Conv2d(inputs, outputs, kernel, stride), weight.permute(0, 3, 1, 2), bias)

    def depthwise(self, width: int, stride: int) -> nn.Conv2d:
        weight, bias = self.take(tflite.DEPTHWISE_CONV_2D, (1, 3, 3, width), (width,))
        return _filled(nn.Conv2d(width, width, 3, stride, 1, groups=width), weight.permute(3, 0, 1, 2), bias)


def _filled(layer: nn.Conv2d, weight: Tensor, bias: Tensor) -> nn.Conv2d:
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


class _Affine(nn.Module):
    def __init__(self, constants: _Constants, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(constants.take(tflite.MUL, (width,))[0][:, None, None])
        self.shift = nn.Parameter(constants.take(tflite.ADD, (width,))[0][:, None, None])

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.shift


class _Spectrogram(nn.Module):
    """The file keeps only the real part of its FFT, so window, FFT and mel bands are one linear filter bank."""

    def __init__(self, constants: _Constants, frame_samples: int, hop_samples: int) -> None:
        super().__init__()
        (window,) = constants.take(tflite.MUL, (frame_samples,))
        (mel,) = constants.take(tflite.FULLY_CONNECTED, (BANDS, frame_samples // 2 + 1))
        filters = torch.tensor(np.fft.fft(mel.double().numpy(), frame_samples).real * window.numpy()).flip(0)[:, None]
        self.filters, self.sums = nn.Parameter(filters.float()), nn.Parameter(filters.sum(dim=2).float())
        self.exponent = float(constants.take(tflite.POW, ())[0])
        self.hop_samples = hop_samples

    def forward(self, wave: Tensor, offset: Tensor) -> Tensor:
        """Of `wave + offset`. Filtered apart, the offset leaves no rounding noise in silence for the root to lift."""
        bands = functional.conv1d(wave, self.filters, stride=self.hop_samples) + offset * self.sums
        return bands.square() ** self.exponent


class _Block(nn.Module):
    """An inverted residual block. The first of a stage halves both axes, and has no shortcut."""

    def __init__(self, constants: _Constants, inputs: int, inner: int, gate: int, outputs: int) -> None:
        super().__init__()
        self.shortcut = inputs == outputs
        self.expand = constants.convolution(inputs, inner)
        self.depthwise = constants.depthwise(inner, 1 if self.shortcut else 2)
        self.gate = None
        if gate:
            squeeze, excite = constants.convolution(inner, gate), constants.convolution(gate, inner)
            self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), squeeze, nn.SiLU(), excite, nn.Sigmoid())
        self.project = constants.convolution(inner, outputs)

    def forward(self, x: Tensor) -> Tensor:
        inner = functional.silu(self.depthwise(functional.silu(self.expand(x))))
        projected = self.project(inner * self.gate(inner) if self.gate else inner)
        return x + projected if self.shortcut else projected


class Encoder(nn.Module):
    """(segment, 144000) -> (segment, 1024, 1, 6), whose mean over time is BirdNET's embedding."""

    def __init__(self, constants: _Constants) -> None:
        super().__init__()
        self.least_range, self.middle, self.gain = (
            float(constants.take(code, ())[0]) for code in (tflite.ADD, tflite.SUB, tflite.MUL)
        )
        self.spectrograms = nn.ModuleList(_Spectrogram(constants, *sizes) for sizes in SPECTROGRAMS)
        self.normalise = _Affine(constants, len(SPECTROGRAMS))
        self.stem = constants.convolution(len(SPECTROGRAMS), STEM_WIDTH, (4, 8), stride=2)
        layers: list[nn.Module] = [constants.convolution(2 * STEM_WIDTH, STEM_WIDTH)]
        width = STEM_WIDTH
        for blocks, inner, gate, outputs in STAGES:
            for _ in range(blocks):
                layers.append(_Block(constants, width, inner, gate, outputs))
                width = outputs
        layers += [_Affine(constants, width), nn.ReLU(), constants.convolution(width, EMBEDDING_WIDTH, (3, 3))]
        self.body = nn.Sequential(*layers, nn.ReLU())

    def forward(self, wave: Tensor) -> Tensor:
        # Faint bands are small differences of large sums, which half precision would lose.
        with torch.autocast(wave.device.type, enabled=False):
            wave = wave[:, None]
            lowest = wave.amin(dim=2, keepdim=True)
            scale = self.gain / (wave.amax(dim=2, keepdim=True) - lowest + self.least_range)
            scaled, offset = wave * scale, -lowest * scale - self.middle * self.gain  # together, from -1 to 1
            image = self.normalise(torch.stack([bands(scaled, offset) for bands in self.spectrograms], dim=1))
        x = self.stem(functional.pad(image, (3, 4, 1, 1))).relu()
        return self.body(torch.cat([functional.max_pool2d(x, (1, 2)), functional.avg_pool2d(x, (1, 2))], dim=1))


class SpeciesBlend(nn.Module):
    """Embedding -> the classifier's weight vectors for the likeliest classes, blended by their softened odds.

    What is left is the species that it resembles, and less of the place and the microphone.
    """

    def __init__(self, constants: _Constants, classes: int, temperature: float) -> None:
        super().__init__()
        weight, bias = constants.take(tflite.FULLY_CONNECTED, (CLASSES, EMBEDDING_WIDTH), (CLASSES,))
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)
        self.classes, self.temperature = classes, temperature

    def forward(self, embedding: Tensor) -> Tensor:
        with torch.autocast(embedding.device.type, enabled=False):
            logits, likeliest = functional.linear(embedding, self.weight, self.bias).topk(self.classes)
            odds = ((logits - logits[:, :1]) / self.temperature).exp()
            # The last class gets no share, so that the blend does not jump when another takes its place.
            shares = functional.normalize(odds - odds[:, -1:])
            return (shares[:, None] @ self.weight[likeliest])[:, 0]


def load_birdnet(path: Path, classes: int, temperature: float) -> nn.ModuleDict:
    """The file's two parts: "encoder" and "species"."""
    try:
        constants = _Constants(path.read_bytes())
        parts = {"encoder": Encoder(constants), "species": SpeciesBlend(constants, classes, temperature)}
        return nn.ModuleDict(parts).eval().requires_grad_(False)
    except ValueError as error:
        raise UsageError(
            f"'{path}' is not BirdNET 2.4 in float32: {error}.\n"
            "Give --weights birdnet=FILE with audio-model.tflite or BirdNET_GLOBAL_6K_V2.4_Model_FP32.tflite."
        ) from error
