"""When "not this species" is taken to mean background. Training and a review's figures share the rule."""

from collections.abc import Collection, Iterable

from heads.labels import class_key
from heads.models.background import BACKGROUND, is_background


def sought(classes: Collection[str]) -> list[str]:
    """The species; or if there are none, sounds such as rain, which a review may then be about."""
    species = [name for name in classes if not is_background(name)]
    return species or [name for name in classes if class_key(name) != BACKGROUND]


def background_class(classes: Collection[str]) -> str:
    return min(set(classes).difference(sought(classes)), default=BACKGROUND)


def are_background(denied_segments: int, segments_by_species: Iterable[int]) -> bool:
    """Whether the segments that have only a no outnumber those of all species but the commonest.

    They may hold another of the species. But where they are most of what the labels say of other sounds, a head that
    lacks them names every bird as one of its own.
    """
    return denied_segments > sum(sorted(segments_by_species)[:-1])
