"""The BEATs transformer (Chen et al., 2022), for inference on windows of equal length."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH = 16


@dataclass(frozen=True)
class Config:
    """The checkpoint's settings that change the computation, under their official names and with their defaults."""

    embed_dim: int = 512
    conv_bias: bool = False
    encoder_layers: int = 12
    encoder_embed_dim: int = 768
    encoder_ffn_embed_dim: int = 3072
    encoder_attention_heads: int = 12
    deep_norm: bool = False
    conv_pos: int = 128
    conv_pos_groups: int = 16
    num_buckets: int = 320
    max_distance: int = 1280


def position_buckets(offsets: np.ndarray, config: Config) -> np.ndarray:
    """The row of the position table for each key-minus-query offset: exact when near, logarithmic when far."""
    half, distance = config.num_buckets // 2, np.abs(offsets)
    exact = half // 2
    far = exact + (half - exact) * np.log(np.maximum(distance, exact) / exact) / math.log(config.max_distance / exact)
    return np.where(distance < exact, distance, np.minimum(far.astype(np.int64), half - 1)) + half * (offsets > 0)


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, self.heads = config.encoder_embed_dim, config.encoder_attention_heads
        self.residual_gain = (2 * config.encoder_layers) ** 0.25 if config.deep_norm else 1.0
        self.query_key_value = nn.Linear(width, 3 * width)
        self.gate = nn.Linear(width // self.heads, 2)
        self.gate_gain = nn.Parameter(torch.empty(1, self.heads, 1, 1))
        self.attention_out = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, config.encoder_ffn_embed_dim)
        self.contract = nn.Linear(config.encoder_ffn_embed_dim, width)
        self.final_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, position_bias: Tensor) -> Tensor:
        query, key, value = self.query_key_value(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        first, second = self.gate(query).sigmoid().chunk(2, dim=-1)
        bias = (first * (second * self.gate_gain - 1) + 2) * position_bias
        if torch.compiler.is_exporting():  # the fused call exports with a guard for masked rows, which costs a pass
            attended = (query @ key.mT / math.sqrt(query.shape[-1]) + bias).softmax(dim=-1) @ value
        else:
            attended = functional.scaled_dot_product_attention(query, key, value, bias)
        x = self.attention_norm(
            self.attention_out(attended.transpose(1, 2).flatten(2)).add(x, alpha=self.residual_gain)
        )
        return self.final_norm(self.contract(functional.gelu(self.expand(x))).add(x, alpha=self.residual_gain))


class Beats(nn.Module):
    """Filter bank (batch, frame, 128) -> tokens (batch, 8 * (frame // 16), width), frequency varying fastest."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        width = config.encoder_embed_dim
        self.patches = nn.Conv2d(1, config.embed_dim, PATCH, stride=PATCH, bias=config.conv_bias)
        self.patch_norm = nn.LayerNorm(config.embed_dim)
        self.project = nn.Linear(config.embed_dim, width) if config.embed_dim != width else nn.Identity()
        self.position = nn.Conv1d(
            width, width, config.conv_pos, padding=config.conv_pos // 2, groups=config.conv_pos_groups
        )
        self.input_norm = nn.LayerNorm(width)
        self.position_table = nn.Parameter(torch.empty(config.num_buckets, config.encoder_attention_heads))
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.encoder_layers))
        self._position_bias: Tensor | None = None

    def position_bias(self, tokens: int) -> Tensor:
        """(head, query, key), kept between calls: it depends on the length alone."""
        if self._position_bias is None or self._position_bias.shape[-1] != tokens:
            index = np.arange(tokens)
            buckets = torch.from_numpy(position_buckets(index - index[:, None], self.config))
            self._position_bias = self.position_table.detach().T[:, buckets.to(self.position_table.device)].contiguous()
        return self._position_bias

    def forward(self, filter_bank: Tensor) -> Tensor:
        x = self.project(self.patch_norm(self.patches(filter_bank[:, None]).flatten(2).mT))
        tokens = x.shape[1]
        x = self.input_norm(x + functional.gelu(self.position(x.mT)[..., :tokens]).mT)
        bias = self.position_bias(tokens)
        for layer in self.layers:
            x = layer(x, bias)
        return x
