"""BEATs checkpoints in the official format with seeded weights. They test arithmetic and speed, never accuracy."""

import math

import numpy as np
import torch

RELEASED_SETTINGS = {
    "input_patch_size": 16,
    "embed_dim": 512,
    "encoder_layers": 12,
    "encoder_embed_dim": 768,
    "encoder_ffn_embed_dim": 3072,
    "encoder_attention_heads": 12,
    "deep_norm": True,
    "relative_position_embedding": True,
    "max_distance": 800,
    "gru_rel_pos": True,
}
SMALL = {"embed_dim": 64, "encoder_layers": 1, "encoder_embed_dim": 192, "encoder_ffn_embed_dim": 256}
POSITION_TABLE = "self_attn.relative_attention_bias.weight"


def official_shapes(settings):
    patch, width, inner = (settings[name] for name in ("embed_dim", "encoder_embed_dim", "encoder_ffn_embed_dim"))
    heads = settings["encoder_attention_heads"]
    shapes = {
        "patch_embedding.weight": (patch, 1, 16, 16),
        "encoder.pos_conv.0.weight_g": (1, 1, 128),
        "encoder.pos_conv.0.weight_v": (width, width // 16, 128),
        "encoder.pos_conv.0.bias": (width,),
    }
    with_bias = {"layer_norm": (patch,), "post_extract_proj": (width, patch), "encoder.layer_norm": (width,)}
    for index in range(settings["encoder_layers"]):
        layer = f"encoder.layers.{index}."
        shapes |= {layer + POSITION_TABLE: (320, heads), layer + "self_attn.grep_a": (1, heads, 1, 1)}
        with_bias |= {f"{layer}self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
        with_bias |= {f"{layer}{name}_layer_norm": (width,) for name in ("self_attn", "final")}
        with_bias |= {layer + "fc1": (inner, width), layer + "fc2": (width, inner)}
        with_bias[layer + "self_attn.grep_linear"] = (8, width // heads)
    for name, shape in with_bias.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def seeded_tensor(key, shape):
    """Uniform values from a stream that is seeded by the key; the reference vectors were made with these."""
    stream = f"encoder.layers.0.{POSITION_TABLE}" if key.endswith(POSITION_TABLE) else key
    uniform = np.random.RandomState([2212, *stream.encode()]).random_sample(shape) * 2 - 1
    fan_in_root = math.sqrt(math.prod(shape[1:]))
    centre_and_reach = {
        POSITION_TABLE: (0, 3),
        "grep_a": (1, 1),
        "weight_g": (2, 1),
        "layer_norm.weight": (1, 1 / 4),
        "bias": (0, 1 / 8),
        "patch_embedding.weight": (0, 1 / 64),
        "grep_linear.weight": (0, 1 / fan_in_root),
        "q_proj.weight": (0, 3 / fan_in_root),
        "k_proj.weight": (0, 3 / fan_in_root),
        "": (0, 2 / fan_in_root),
    }
    centre, reach = next(value for ending, value in centre_and_reach.items() if key.endswith(ending))
    return torch.from_numpy((centre + uniform * reach).astype(np.float32))


def checkpoint(**changed_settings):
    settings = RELEASED_SETTINGS | changed_settings
    return {"cfg": settings, "model": {key: seeded_tensor(key, s) for key, s in official_shapes(settings).items()}}
