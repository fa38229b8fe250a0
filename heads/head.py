"""A trained head, and its folder: plain JSON and safetensors, enough to predict with."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from featstore import Grid, Signature, Store, StrPath, UsageError, replacing, write_json
from heads.data.maps import check_maps
from heads.models.calibration import Answers, Calibration
from heads.models.maps import MapShape
from heads.models.model import NETWORKS, Model
from heads.models.network import Network, Parameters

FORMAT, FORMAT_VERSION = "featstore-head", 1
DEFAULT_HEAD = "head"
SETTINGS_FILE, WEIGHTS_FILE = "head.json", "weights.safetensors"


@dataclass(frozen=True)
class Head:
    classes: list[str]
    grid: Grid
    signatures: dict[str, Signature]  # by entry, in the order of the branches
    model: Model
    calibration: Calibration
    training: dict[str, Any]  # the options, and the content hashes and groups of what was trained on
    encoders: Parameters = field(default_factory=dict)  # of `finetune`; such a head reads images, not features

    @property
    def entries(self) -> list[str]:
        return list(self.signatures)

    @property
    def array(self) -> str:
        """Which of each entry's arrays the head reads: "features", "map" or "image"."""
        return "image" if self.encoders else "map" if self.model.maps else "features"

    @property
    def multi_label(self) -> bool:
        return self.calibration.multi_label

    @property
    def gains(self) -> dict[str, float]:
        return self.calibration.gains

    def scores(self, logits: np.ndarray, per: str = "segment") -> np.ndarray:
        """`model.logits`, of segments or pooled over recordings -> (row, class), calibrated."""
        return self.calibration.scores(logits, per)

    def answers(
        self,
        logits: np.ndarray,
        per: str = "segment",
        *,
        min_score: float | None = None,
        precision: float | None = None,
    ) -> Answers:
        """The species of each row, or -1 for "none of these". A background class is never named.

        A single-label head gives one answer a row, and a multi-label head every species that scores 0.5 or more.
        Per recording, the answer is the best species, unless it is under `min_score`.

        Args:
            min_score: Name a species if, and only if, it reaches this score.
            precision: The same, with each class's threshold for this precision on held-out segments.
        """
        return self.calibration.answers(logits, per, min_score=min_score, precision=precision)

    def check_store(self, store: Store) -> None:
        """Refuse a store whose features are not those that the head was trained on."""
        if store.grid.window_s != self.grid.window_s:
            raise UsageError(
                f"'{store.name}' has {store.grid.window_s:g} s windows, and the head was trained on "
                f"{self.grid.window_s:g} s. Extract into a new store with --window {self.grid.window_s:g}."
            )
        for entry, signature in self.signatures.items():
            stored = store.signature(entry)
            if self.encoders:  # the store's own encoder plays no part
                signature.check_recipe(entry, stored.recipe | {"encoder": signature.recipe["encoder"]}, "the head")
                check_images(store, [entry])
                continue
            signature.check_recipe(entry, stored.recipe, "the head")
            signature.check_probe(entry, stored.probe, "the head")
        if self.model.maps:
            check_maps(store, self.entries)

    def save(self, folder: Path) -> None:
        arrays = self.model.preparation | self.model.parameters | self.encoders
        arrays |= {f"probe{index}": signature.probe for index, signature in enumerate(self.signatures.values())}
        arrays |= {f"offsets.{per}": values for per, values in self.calibration.offsets.items()}
        if self.calibration.thresholds is not None:
            arrays["thresholds"] = self.calibration.thresholds
        weights = safetensors.numpy.save({name: np.asarray(values, order="C") for name, values in arrays.items()})
        settings = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "grid": asdict(self.grid),
            "features": {entry: signature.attributes() for entry, signature in self.signatures.items()},
            "network": {"kind": self.model.network.kind, **asdict(self.model.network)},
            "ridge_strength": self.model.ridge_strength,
            "multi_label": self.multi_label,
            "background": [name for name, bird in zip(self.classes, self.calibration.species, strict=True) if not bird],
            "gains": self.gains,
            "doubts": self.calibration.doubts,
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
            "training": self.training,
        }
        with replacing(folder / WEIGHTS_FILE) as scratch:
            scratch.write_bytes(weights)
            write_json(folder / SETTINGS_FILE, settings)


def check_images(store: Store, entries: list[str]) -> None:
    for entry in entries:
        if not store.has_array(f"{entry}/image"):
            raise UsageError(
                f"'{store.name}' has no '{entry}' images. If that is a spectrogram backbone, add them with "
                f"`featstore extract --backbone {entry} --images`."
            )


def load_head(folder: StrPath = DEFAULT_HEAD) -> Head:
    try:
        settings = json.loads(Path(folder, SETTINGS_FILE).read_text(encoding="utf-8"))
        weights = Path(folder, WEIGHTS_FILE).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"there is no head in '{folder}'. Make one with `heads train`, or give --head.") from None
    except ValueError as error:
        raise UsageError(f"the head in '{folder}' is damaged ({error}). Train it again.") from error
    if not isinstance(settings, dict) or settings.get("format") != FORMAT:
        raise UsageError(f"'{folder}' holds another program's {SETTINGS_FILE}. Give --head a folder of `heads train`.")
    if settings["format_version"] > FORMAT_VERSION:
        raise UsageError(
            f"the head in '{folder}' has format version {settings['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade featstore-heads."
        )
    if hashlib.sha256(weights).hexdigest() != settings["weights_sha256"]:
        raise UsageError(f"the weights in '{folder}' are damaged, or belong to another head. Train it again.")

    arrays = safetensors.numpy.load(weights)
    signatures = {
        entry: Signature(**attributes, probe=arrays.pop(f"probe{index}"))
        for index, (entry, attributes) in enumerate(settings["features"].items())
    }
    preparation = {name: arrays.pop(name) for name in list(arrays) if name.startswith("branch")}
    encoders = {name: arrays.pop(name) for name in list(arrays) if name.startswith("encoder.")}
    offsets = {name.removeprefix("offsets."): arrays.pop(name) for name in list(arrays) if name.startswith("offsets.")}
    classes, thresholds = settings["classes"], arrays.pop("thresholds", None)
    species = ~np.isin(classes, settings["background"])
    multi_label, doubts = settings["multi_label"], settings["doubts"]
    calibration = Calibration(species, settings["gains"], offsets, thresholds, multi_label, doubts)
    model = Model(preparation, _network(settings["network"]), arrays, settings["ridge_strength"])
    return Head(classes, Grid(**settings["grid"]), signatures, model, calibration, settings["training"], encoders)


def _network(settings: dict[str, Any]) -> Network:
    shape = {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}
    if "maps" in shape:
        shape["maps"] = tuple(MapShape(*values) for values in settings["maps"])
    return NETWORKS[str(shape.pop("kind"))](**shape)
