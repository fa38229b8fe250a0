"""When "not this species" is taken to mean background. Training and a review's figures share the rule."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from featstore import Store
from heads.data.claims import Claims, reached_by_others
from heads.labels import Event, class_key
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


def settle_denials(
    store: Store,
    by_recording: dict[int, list[Event]],
    claims: dict[int, Claims],
    denials: dict[int, Claims],
    head_classes: list[str] | None,
) -> list[str]:
    """Move the denials that count as background into the claims. Gives notes for the user."""
    species = sought(head_classes or {label for claimed in claims.values() for label in claimed})
    if len(species) == 1:
        _deny_only_species(claims, denials, species[0])
    elif not head_classes and (moved := _deny_several_species(store, by_recording, claims, denials, species)):
        return [
            f"The {moved} segments that have only a no count as background, as the rarer species have fewer. "
            "If some hold one of your species, label them so."
        ]
    return []


def _deny_only_species(claims: dict[int, Claims], denials: dict[int, Claims], species: str) -> None:
    """With one species, all that is not it is background: move its denials to the claims."""
    background = background_class({species, *(label for claimed in claims.values() for label in claimed)})
    for index, denied in denials.items():
        for label in [label for label in denied if class_key(label) == class_key(species)]:
            if new := denied.pop(label).difference(*claims[index].values()):
                claims[index][background] = claims[index].get(background, set()) | new


def _deny_several_species(
    store: Store,
    by_recording: dict[int, list[Event]],
    claims: dict[int, Claims],
    denials: dict[int, Claims],
    species: list[str],
) -> int:
    """Move the denials that no yes reaches to the claims, if they are background. Gives how many segments moved."""
    bare: dict[int, set[int]] = defaultdict(set)
    for index, denied in denials.items():
        rows = store.recordings[index].rows
        times_s = store.segments.start_s[rows], store.segments.end_s[rows]
        for label in denied.keys() & species:
            reached = reached_by_others(by_recording[index], label, *times_s)
            bare[index] |= denied[label].difference(reached, *claims[index].values())
    sizes: Counter[str] = Counter()
    for claimed in claims.values():
        sizes.update({label: len(held) for label, held in claimed.items()})
    if not are_background(moved := sum(map(len, bare.values())), (sizes[name] for name in species)):
        return 0
    background = background_class(sizes)
    for index, new in bare.items():
        if new:
            claims[index][background] = claims[index].get(background, set()) | new
            denials[index] = {label: left for label, held in denials[index].items() if (left := held - new)}
    return moved
