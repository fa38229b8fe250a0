"""Loading an official BEATs checkpoint strictly, with the settings that it holds."""

from dataclasses import fields
from pathlib import Path

import torch
from torch import Tensor

from featstore.errors import UsageError
from featstore.networks.beats import PATCH, Beats, Config
from featstore.networks.checkpoints import check_tensors, read_checkpoint

# Setting: (the official default, the value in every released encoder). Most leave no trace in the tensors' shapes.
FIXED_SETTINGS = {
    "input_patch_size": (-1, PATCH),
    "activation_fn": ("gelu", "gelu"),
    "layer_norm_first": (False, False),
    "relative_position_embedding": (False, True),
    "gru_rel_pos": (False, True),
}
RENAMED = {
    "patches": "patch_embedding",
    "patch_norm": "layer_norm",
    "project": "post_extract_proj",
    "position.bias": "encoder.pos_conv.0.bias",
    "input_norm": "encoder.layer_norm",
    "layers": "encoder.layers",
    "gate_gain": "self_attn.grep_a",
    "attention_out": "self_attn.out_proj",
    "attention_norm": "self_attn_layer_norm",
    "expand": "fc1",
    "contract": "fc2",
    "final_norm": "final_layer_norm",
}


def load_beats(path: Path) -> Beats:
    checkpoint = read_checkpoint(path)
    settings, tensors = checkpoint.get("cfg"), checkpoint.get("model")
    if not isinstance(settings, dict) or not isinstance(tensors, dict):
        raise UsageError(f"'{path}' is not a BEATs checkpoint: it lacks 'cfg' and 'model'. Give an official .pt file.")
    for name, (default, supported) in FIXED_SETTINGS.items():
        if (value := settings.get(name, default)) != supported:
            raise UsageError(f"'{path}' has {name}={value!r}, and BEATs needs {supported!r}. Give a released encoder.")
    with torch.device("meta"):
        model = Beats(Config(**{f.name: settings[f.name] for f in fields(Config) if f.name in settings}))
    if settings.get("finetuned_model"):
        tensors = {key: tensor for key, tensor in tensors.items() if not key.startswith("predictor.")}

    sources = {key: _sources(key, tuple(tensor.shape), model.config) for key, tensor in model.state_dict().items()}
    check_tensors(tensors, {name: shape for parts in sources.values() for name, shape in parts.items()}, path, "BEATs")
    state = {key: _combine(key, [tensors[name].float() for name in parts]) for key, parts in sources.items()}
    model.load_state_dict(state, assign=True)
    return model.eval()


def _sources(key: str, shape: tuple[int, ...], config: Config) -> dict[str, tuple[int, ...]]:
    """The names and shapes of the official tensors that one of ours is made from."""
    if key == "position.weight":
        return {"encoder.pos_conv.0.weight_g": (1, 1, shape[2]), "encoder.pos_conv.0.weight_v": shape}
    if key == "position_table":
        names = (f"encoder.layers.{i}.self_attn.relative_attention_bias.weight" for i in range(config.encoder_layers))
        return dict.fromkeys(names, shape)
    name = RENAMED.get(key) or ".".join(RENAMED.get(part, part) for part in key.split("."))
    if ".query_key_value." in key:
        return {name.replace("query_key_value", f"self_attn.{x}_proj"): (shape[0] // 3, *shape[1:]) for x in "qkv"}
    if ".gate." in key:
        return {name.replace("gate", "self_attn.grep_linear"): (8, *shape[1:])}
    return {name: shape}


def _combine(key: str, parts: list[Tensor]) -> Tensor:
    if key == "position.weight":
        gain, direction = parts
        return (gain * direction.double() / direction.double().norm(dim=(0, 1), keepdim=True)).float()
    if ".query_key_value." in key:
        return torch.cat(parts)
    if ".gate." in key:  # its eight outputs are only ever summed in fours
        return parts[0].unflatten(0, (2, 4)).sum(dim=1)
    return parts[0]
