"""Extraction as it is usually scripted: librosa loads each file, and its 3 s windows are one eager float32 batch.

usage: python plain_extract.py spectral|leaf|beats AUDIO_FOLDER OUT.npy [BEATS.pt]
"""

import sys
from collections.abc import Callable
from pathlib import Path

import librosa
import literal
import numpy as np
import timm
import torch

Encode = Callable[[np.ndarray], torch.Tensor]


def spectral(resnet: torch.nn.Module) -> tuple[int, Encode]:
    def image(wave: np.ndarray) -> torch.Tensor:
        channels = [
            librosa.power_to_db(librosa.feature.melspectrogram(y=wave, sr=22_050)),
            librosa.amplitude_to_db(np.abs(librosa.stft(wave))),
            librosa.feature.mfcc(y=wave, sr=22_050, n_mfcc=40),
        ]
        return torch.cat([literal.resized_image(torch.from_numpy(values).T[None]) for values in channels], dim=1)

    return 22_050, lambda windows: literal.pooled_resnet(resnet, torch.cat([image(wave) for wave in windows]))


def leaf(resnet: torch.nn.Module) -> tuple[int, Encode]:
    from featstore.backbones.leaf import Leaf, initial_parameters

    initial = Leaf(initial_parameters())
    taps = torch.from_numpy(initial.gabor_taps()), torch.from_numpy(initial.pooling_taps())

    def encode(windows: np.ndarray) -> torch.Tensor:
        return literal.pooled_resnet(resnet, literal.resized_image(literal.leaf_frames(*taps, torch.tensor(windows))))

    return 16_000, encode


def beats(resnet: torch.nn.Module) -> tuple[int, Encode]:
    from featstore.backbones.beats import filter_bank

    checkpoint = torch.load(sys.argv[4], weights_only=True)
    return 16_000, lambda windows: literal.beats_features(checkpoint, resnet, filter_bank(torch.tensor(windows)))


def main() -> None:
    kind, folder, out = sys.argv[1:4]
    resnet = timm.create_model("resnet18.tv_in1k", pretrained=True).eval()
    rate_hz, encode = {"spectral": spectral, "leaf": leaf, "beats": beats}[kind](resnet)
    features = []
    for path in sorted(path for path in Path(folder).rglob("*.*") if path.suffix in (".wav", ".mp3", ".flac")):
        wave, window = librosa.load(path, sr=rate_hz)[0], 3 * rate_hz
        windows = np.pad(wave, (0, -len(wave) % window)).reshape(-1, window)
        with torch.inference_mode():  # a long file goes in parts, or it would not fit in memory
            features += [encode(windows[first : first + 32]) for first in range(0, len(windows), 32)]
    np.save(out, torch.cat(features).numpy())


if __name__ == "__main__":
    main()
