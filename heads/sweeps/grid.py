"""The configurations of a sweep."""

from collections.abc import Iterable
from dataclasses import dataclass

from featstore import Store
from heads.data.dataset import choose_entries
from heads.models.fusions import FUSIONS
from heads.training.design import Design, choose_design


@dataclass(frozen=True)
class Configuration:
    name: str
    entries: tuple[str, ...]
    design: Design
    imagenet_outputs: bool = False  # take each ResNet's 1000 outputs, and not its 512 features

    @property
    def fusion(self) -> str:
        return self.design.fusion if len(self.entries) > 1 else "none"


def cross(store: Store, features: Iterable[str], fusions: list[str], classifiers: list[str]) -> list[Configuration]:
    """Each set of features with each fusion and classifier that suits it.

    With no features named, the sets are all the store's backbones together and, unless a fusion is named, each alone.
    """
    named_fusion = fusions[0] if fusions else None
    feature_sets = [tuple(choose_entries(store, names, None)) for names in features]
    if not feature_sets:
        together = tuple(choose_entries(store, (), named_fusion))
        feature_sets = [together] if fusions else [*((entry,) for entry in together), together]
    choose_entries(store, max(feature_sets, key=len), named_fusion)  # a fusion needs some set with two branches

    configurations = []
    for entries in feature_sets:
        for fusion in fusions or [None]:  # type: ignore[list-item]
            for classifier in classifiers or ["auto"]:
                gated = fusion in FUSIONS and FUSIONS[fusion].mask
                if classifier == "ridge" and gated and len(classifiers) > 1:
                    continue
                design = choose_design(fusion, classifier)
                if len(entries) == 1:
                    design = Design(classifier=design.classifier)
                kind = design.classifier if len(entries) == 1 else f"{design.fusion}, {design.classifier}"
                configurations.append(Configuration(f"{' + '.join(entries)} ({kind})", entries, design))
    return list(dict.fromkeys(configurations))
