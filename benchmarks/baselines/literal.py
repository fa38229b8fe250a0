"""BEATs and LEAF as their specifications read, in eager float32. Baselines time these; tests compare with them."""

import math

import torch
from torch.nn import functional


def beats_tokens(checkpoint: dict, filter_bank: torch.Tensor) -> torch.Tensor:
    """(batch, frame, 128) -> (batch, token, width), from an official checkpoint's own tensors."""
    weights, settings = checkpoint["model"], checkpoint["cfg"]
    layers, heads = settings["encoder_layers"], settings["encoder_attention_heads"]

    def linear(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])

    x = functional.conv2d(filter_bank[:, None], weights["patch_embedding.weight"], stride=16).flatten(2).mT
    x = linear(norm(x, "layer_norm"), "post_extract_proj")
    gain, direction, bias = (weights[f"encoder.pos_conv.0.{name}"] for name in ("weight_g", "weight_v", "bias"))
    kernel = gain * direction / direction.norm(dim=(0, 1), keepdim=True)
    x = x + functional.gelu(functional.conv1d(x.mT, kernel, bias, padding=64, groups=16)[..., :-1]).mT
    x = norm(x, "encoder.layer_norm")

    index = torch.arange(x.shape[1], device=x.device)
    offset = index - index[:, None]
    far = 80 + (80 * (offset.abs().clamp(min=80) / 80).log() / math.log(settings["max_distance"] / 80)).long()
    bucket = torch.where(offset.abs() < 80, offset.abs(), far.clamp(max=159)) + 160 * (offset > 0)
    position = weights["encoder.layers.0.self_attn.relative_attention_bias.weight"][bucket].permute(2, 0, 1)

    alpha = (2 * layers) ** 0.25
    for layer in (f"encoder.layers.{number}" for number in range(layers)):
        q, k, v = (linear(x, f"{layer}.self_attn.{n}_proj").unflatten(2, (heads, -1)).transpose(1, 2) for n in "qkv")
        first, second = linear(q, f"{layer}.self_attn.grep_linear").unflatten(3, (2, 4)).sum(4).sigmoid().chunk(2, 3)
        gate = first * (second * weights[f"{layer}.self_attn.grep_a"] - 1) + 2
        attended = (q @ k.mT / math.sqrt(q.shape[-1]) + gate * position).softmax(dim=-1) @ v
        x = alpha * x + linear(attended.transpose(1, 2).flatten(2), f"{layer}.self_attn.out_proj")
        x = norm(x, f"{layer}.self_attn_layer_norm")
        x = alpha * x + linear(functional.gelu(linear(x, f"{layer}.fc1")), f"{layer}.fc2")
        x = norm(x, f"{layer}.final_layer_norm")
    return x


def leaf_frames(gabor_taps: torch.Tensor, pooling_taps: torch.Tensor, wave: torch.Tensor) -> torch.Tensor:
    """(batch, sample) at 16 kHz -> (batch, frame, channel), by convolution in the time domain."""
    channels, taps = gabor_taps.shape
    filters = torch.cat([gabor_taps.real, gabor_taps.imag]).float()[:, None]
    real, imaginary = functional.conv1d(wave[:, None], filters, padding=taps // 2).chunk(2, dim=1)
    padding = max((math.ceil(wave.shape[1] / 160) - 1) * 160 + taps - wave.shape[1], 0)
    power = functional.pad(real**2 + imaginary**2, (padding // 2, padding - padding // 2))
    energy = functional.conv1d(power, pooling_taps.float()[:, None], stride=160, groups=channels).clamp(min=1e-5)
    levels = [energy[..., 0]]
    for frame in range(1, energy.shape[2]):
        levels.append(0.04 * energy[..., frame] + 0.96 * levels[-1])
    return ((energy / (1e-12 + torch.stack(levels, dim=2)) ** 0.96 + 2) ** 0.5 - 2**0.5).mT


def resized_image(values: torch.Tensor) -> torch.Tensor:
    """(batch, time, frequency) -> (batch, 1, 224, 224) in [0, 1]."""
    low, high = values.amin(dim=(1, 2), keepdim=True), values.amax(dim=(1, 2), keepdim=True)
    scaled = ((values - low) / (high - low + 1e-6)).mT[:, None]
    return functional.interpolate(scaled, (224, 224), mode="bilinear", antialias=True)


def pooled_resnet(resnet: torch.nn.Module, images: torch.Tensor) -> torch.Tensor:
    mean, deviation = (images.new_tensor(resnet.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
    return resnet.forward_features((images - mean) / deviation).mean(dim=(2, 3))


def beats_features(checkpoint: dict, resnet: torch.nn.Module, filter_bank: torch.Tensor) -> torch.Tensor:
    """The `beats` entry, flattened, and then the `beats-resnet` entry."""
    tokens = beats_tokens(checkpoint, filter_bank)
    pooled = tokens.unflatten(1, (-1, 8)).mean(dim=1).mT.flatten(1)
    return torch.cat([pooled, pooled_resnet(resnet, resized_image(tokens))], dim=1)
