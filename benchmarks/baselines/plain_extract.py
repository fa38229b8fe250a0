"""Extraction as it is usually scripted: librosa loads each file, and its 3 s windows are one eager float32 batch.

usage: python plain_extract.py spectral|leaf|beats AUDIO_FOLDER [--hop SECONDS] [--beats FILE.pt]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import librosa
import literal
import numpy as np
import timm
import torch

Encode = Callable[[np.ndarray], torch.Tensor]


def spectral(resnet: torch.nn.Module, _given: argparse.Namespace) -> tuple[int, Encode]:
    def image(wave: np.ndarray) -> torch.Tensor:
        channels = [
            librosa.power_to_db(librosa.feature.melspectrogram(y=wave, sr=22_050)),
            librosa.amplitude_to_db(np.abs(librosa.stft(wave))),
            librosa.feature.mfcc(y=wave, sr=22_050, n_mfcc=40),
        ]
        return torch.cat([literal.resized_image(torch.from_numpy(values).T[None]) for values in channels], dim=1)

    return 22_050, lambda windows: literal.pooled_resnet(resnet, torch.cat([image(wave) for wave in windows]))


def leaf(resnet: torch.nn.Module, _given: argparse.Namespace) -> tuple[int, Encode]:
    from featstore.backbones.leaf import Leaf, initial_parameters

    initial = Leaf(initial_parameters())
    taps = torch.from_numpy(initial.gabor_taps()), torch.from_numpy(initial.pooling_taps())

    def encode(windows: np.ndarray) -> torch.Tensor:
        return literal.pooled_resnet(resnet, literal.resized_image(literal.leaf_frames(*taps, torch.tensor(windows))))

    return 16_000, encode


def beats(resnet: torch.nn.Module, given: argparse.Namespace) -> tuple[int, Encode]:
    from featstore.backbones.beats import filter_bank

    checkpoint = torch.load(given.beats, weights_only=True)
    return 16_000, lambda windows: literal.beats_features(checkpoint, resnet, filter_bank(torch.tensor(windows)))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("kind")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hop", type=float, default=3)
    parser.add_argument("--beats")
    given = parser.parse_args()
    resnet = timm.create_model("resnet18.tv_in1k", pretrained=True).eval()
    rate_hz, encode = {"spectral": spectral, "leaf": leaf, "beats": beats}[given.kind](resnet, given)
    features = []
    for path in sorted(path for path in given.folder.rglob("*.*") if path.suffix in (".wav", ".mp3", ".flac")):
        wave, window, hop = librosa.load(path, sr=rate_hz)[0], 3 * rate_hz, round(given.hop * rate_hz)
        padded = np.pad(wave, (0, max(window - len(wave), (window - len(wave)) % hop)))
        windows = librosa.util.frame(padded, frame_length=window, hop_length=hop, axis=0)
        with torch.inference_mode():  # a long file goes in parts, or it would not fit in memory
            features += [encode(windows[first : first + 32]) for first in range(0, len(windows), 32)]
    np.save("plain.npy", torch.cat(features).numpy())


if __name__ == "__main__":
    main()
