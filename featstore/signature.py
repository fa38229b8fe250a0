"""What identifies a set of features. Stores and heads both keep it, so that unlike features are never mixed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from featstore.errors import UsageError, name_some

LEAST_PROBE_COSINE = 0.98


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One for each row; NaN where a row is not finite."""
    a, b = (values.reshape(len(values), -1).astype(np.float64) for values in (a, b))
    with np.errstate(invalid="ignore"):
        return (a * b).sum(axis=1) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1))


def at_speed(recipe: dict[str, Any], speed: float) -> dict[str, Any]:
    """Audio played at another speed gives unlike features, and the probe cannot tell, so the recipe says it."""
    return recipe if speed == 1 else recipe | {"speed": speed}


@dataclass(frozen=True)
class Signature:
    backbone: str  # the name that `extract` takes
    recipe: dict[str, Any]
    precision: str
    weight_files: dict[str, str]  # where the user's own weights lay; the recipe has their checksums
    probe: np.ndarray  # the features of a fixed, generated signal

    def attributes(self) -> dict[str, Any]:
        """All but the probe, for JSON."""
        return {name: value for name, value in vars(self).items() if name != "probe"}

    def check_recipe(self, entry: str, recipe: dict[str, Any], owner: str) -> None:
        if (speed := self.recipe.get("speed", 1)) != recipe.get("speed", 1):
            raise UsageError(
                f"{owner} has '{entry}' features of audio at a speed of {speed:g}, not {recipe.get('speed', 1):g}. "
                f"Extract into a new store with --speed {speed:g}."
            )
        if differences := list(_differences(self.recipe, json.loads(json.dumps(recipe)))):
            raise UsageError(
                f"{owner} has '{entry}' features of another recipe: {name_some(differences, 3)}.\n"
                "Use the same --weights and version as before, or start again with a new store."
            )

    def check_probe(self, entry: str, probe: np.ndarray, owner: str) -> None:
        cosine = cosines(self.probe, probe).min()
        if not cosine >= LEAST_PROBE_COSINE:
            raise UsageError(
                f"the '{entry}' features here differ from those of {owner} on the probe signal (cosine {cosine:.3f}, "
                f"under {LEAST_PROBE_COSINE}).\nExtract into a new store with --precision fp32, and train on that."
            )


def _differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}" if name else key)
    elif old != new:
        yield f"{name} was {str(old)[:24]} and is now {str(new)[:24]}"
