"""Reading weight files without running any code in them."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load

from featstore.errors import UsageError, name_some


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A safetensors file, or a `torch.save` file that holds only tensors and plain values."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        content = load(path.read_bytes()) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a file of any other kind fails in ways that torch does not document
        raise UsageError(
            f"'{path}' is not a checkpoint of plain tensors ({type(error).__name__}), and code in a file is never run. "
            "Download it again."
        ) from error
    if not isinstance(content, dict):
        raise UsageError(f"'{path}' holds no named tensors. Give a state dict.")
    return content


def check_tensors(found: dict[str, Any], shapes: dict[str, tuple[int, ...]], path: Path, model: str) -> None:
    """Refuse weights unless every name and shape is as expected: a half-loaded network still gives vectors."""
    faults = {
        "missing": [key for key in shapes if key not in found],
        "unexpected": [key for key in found if key not in shapes],
        "wrong shape": [key for key in shapes if key in found and getattr(found[key], "shape", None) != shapes[key]],
    }
    if any(faults.values()):
        listed = "; ".join(f"{fault}: {name_some(keys, 2)}" for fault, keys in faults.items() if keys)
        raise UsageError(f"'{path}' does not hold {model} weights ({listed}). Give the right file.")
