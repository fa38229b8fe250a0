"""The state of a run after an epoch: one safetensors file with JSON in its header, so that it changes all at once."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from featstore import UsageError, name_some, replacing

if TYPE_CHECKING:
    from torch import Tensor

CHECKPOINT_FILE = "checkpoint.safetensors"
Tensors = dict[str, "Tensor"]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    settings: dict[str, Any]  # all that decides the course of a run, but for its length

    def save(self, parts: dict[str, Tensors], state: dict[str, Any]) -> None:
        from safetensors.torch import save_file

        tensors = {f"{part}/{name}": t.contiguous() for part, named in parts.items() for name, t in named.items()}
        with replacing(self.path) as scratch:
            save_file(tensors, scratch, {"settings": json.dumps(self.settings), "state": json.dumps(state)})

    def load(self) -> tuple[dict[str, Tensors], dict[str, Any]]:
        """What `save` was given, if the settings were the same."""
        cure = f"To start again, delete '{self.path}' or give another --out."
        parts: dict[str, Tensors] = {}
        try:
            with safe_open(self.path, "pt") as file:
                settings, state = (json.loads((file.metadata() or {})[key]) for key in ("settings", "state"))
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    part, name = key.split("/", 1)
                    parts.setdefault(part, {})[name] = file.get_tensor(key).clone()  # lets go of the file
        except (SafetensorError, KeyError, ValueError) as error:
            raise UsageError(f"the checkpoint is damaged ({error}). {cure}") from error
        if differences := [
            f"{name} was {settings.get(name)} and is now {value}"
            for name, value in self.settings.items()
            if settings.get(name) != value
        ]:
            raise UsageError(f"the checkpoint was made with other settings: {name_some(differences, 3)}.\n{cure}")
        return parts, state
