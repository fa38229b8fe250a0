"""Labelled examples with their features in memory, and choosing which features those are."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from featstore import Store, UsageError
from heads.data.examples import Examples
from heads.models.maps import MapShape

# Second entries that often beat their main one. Inner validation gives them their weight, which may be none.
ALSO_BY_DEFAULT = ("birdnet-species",)


@dataclass(frozen=True)
class Dataset:
    examples: Examples
    features: list[np.ndarray]  # for each branch, (example, width) float16
    maps: tuple[MapShape, ...] = ()  # if the features are condensed maps, flattened
    absent: "Dataset | None" = None  # of `examples.absent`; indexing drops it, so that no fit gets it unasked

    def __getitem__(self, which: np.ndarray) -> "Dataset":
        return Dataset(self.examples[which], [values[which] for values in self.features], self.maps)

    def __len__(self) -> int:
        return len(self.examples)


def read_features(store: Store, entry: str, rows: np.ndarray) -> np.ndarray:
    return store.features(entry, rows).reshape(len(rows), -1)


def load_dataset(store: Store, entries: list[str], examples: Examples) -> Dataset:
    absent = load_dataset(store, entries, examples.absent) if examples.absent else None
    return Dataset(examples, [read_features(store, entry, examples.row) for entry in entries], absent=absent)


def listed(values: str | Iterable[str]) -> list[str]:
    """ "a,b" and ["a", "b"] are the same list."""
    texts = [values] if isinstance(values, str) else values
    return list(dict.fromkeys(item.strip().lower() for text in texts for item in text.split(",") if item.strip()))


def choose_entries(store: Store, features: str | Iterable[str], fusion: str | None) -> list[str]:
    """The named entries, or by default the main entry of each of the store's backbones."""
    named = listed(features)
    entries = [*named] or store.backbones
    if not (named or fusion):
        entries += [entry for entry in ALSO_BY_DEFAULT if entry in store.entries]
    for entry in entries:
        store.signature(entry)
    if fusion and len(entries) < 2:
        others = [entry for entry in store.entries if entry not in entries]
        partner = "spectral" if entries != ["spectral"] else "denoised"
        cure = (
            f"Give --features {entries[0]},{others[0]}" if others else f"Run `featstore extract --backbone {partner}`"
        )
        raise UsageError(f"{fusion} fusion joins two branches, and there is only '{entries[0]}'. {cure}.")
    if fusion and not named and len(entries) > 2:
        raise UsageError(
            f"'{store.name}' has more than two backbones. Choose what to fuse with --features A,B from "
            f"{', '.join(store.entries)}."
        )
    return entries
