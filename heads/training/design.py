"""Which kind of head to fit."""

from dataclasses import dataclass

from featstore import UsageError
from heads.models.fusions import FUSIONS

CLASSIFIERS = ("auto", "mlp", "ridge")
MAP_CLASSIFIERS = ("prototype", "attentive")


@dataclass(frozen=True)
class Design:
    fusion: str = "fixed"
    classifier: str = "ridge"  # "auto" is ridge, linear or with a kernel, as inner validation prefers
    hidden: tuple[int, ...] = (128,)
    literal: bool = False  # as in the papers: features as they are, with no scaling, weighting or regularisation


def choose_design(fusion: str | None, classifier: str) -> Design:
    """An explicit fusion means that fusion with the MLP; otherwise "auto" is ridge on the weighted branches."""
    if fusion is not None and fusion not in FUSIONS:
        raise UsageError(f"there is no fusion '{fusion}'. Choose from {', '.join(FUSIONS)}.")
    if classifier in MAP_CLASSIFIERS:
        raise UsageError(
            f"the {classifier} classifier reads maps, and runs neither in a sweep nor with --fusion. "
            f"Use `heads train --classifier {classifier}`."
        )
    if classifier not in CLASSIFIERS:
        raise UsageError(f"there is no classifier '{classifier}'. Choose from {', '.join(CLASSIFIERS)}.")
    if classifier == "auto":
        classifier = "mlp" if fusion else "ridge"
    if classifier == "ridge" and fusion and FUSIONS[fusion].mask:
        raise UsageError(
            f"{fusion} fusion has gates to learn, which ridge cannot. Use --classifier mlp or --fusion fixed."
        )
    return Design(fusion or "fixed", classifier)


def choose_head_design(fusion: str | None, classifier: str) -> Design:
    """As `choose_design`, with the kinds of head that only `train` fits."""
    if fusion is None and classifier in ("auto", *MAP_CLASSIFIERS):
        return Design(classifier=classifier)
    return choose_design(fusion, classifier)
