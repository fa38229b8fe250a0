"""Turning `extract`'s options, and what a store remembers, into sources, a grid and backbones."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from featstore.audio.cut import Grid
from featstore.audio.find import absolute
from featstore.backbones import DEFAULT, WANT_A_PARTNER, backbone_name, build_backbone
from featstore.backbones.base import Backbone
from featstore.backbones.weights import WeightFiles
from featstore.errors import UsageError, name_some
from featstore.files import StrPath
from featstore.signature import Signature, at_speed
from featstore.store.read import Store

log = logging.getLogger("featstore")


def choose_sources(audio: Sequence[StrPath], store: Store | None) -> list[Path]:
    if audio or store is None or not store.attributes["sources"]:
        return [absolute(source) for source in audio or ["."]]
    remembered = [store.base / source for source in store.attributes["sources"]]
    gone = [str(source) for source in remembered if not source.exists()]
    if len(gone) == len(remembered):
        raise UsageError(f"the audio of '{store.name}' is no longer at {name_some(gone)}. Give its new folder.")
    if gone:
        log.warning("Not found, so left as they are in the store: %s", name_some(gone))
    return [source for source in remembered if source.exists()]


def choose_grid(
    window_s: float | None, hop_s: float | None, speed: float | None, channel: int | None, store: Store | None
) -> Grid:
    if store is None:
        window_s = Grid.window_s if window_s is None else window_s
        return Grid(window_s, window_s if hop_s is None else hop_s, 1.0 if speed is None else speed, channel)
    for option, asked, stored in (("window", window_s, store.grid.window_s), ("hop", hop_s, store.grid.hop_s)):
        if asked not in (None, stored):
            raise UsageError(
                f"'{store.name}' has a {option} of {stored:g} s, but this run asks for {asked:g} s.\n"
                f"Keep --{option} {stored:g} to add to it, or extract into a new store."
            )
    for option, asked, kept in (("speed", speed, store.grid.speed), ("channel", channel, store.grid.channel)):
        if asked is not None and asked != kept:
            made = f"at --{option} {kept:g}" if kept else "from the mean of all channels"
            raise UsageError(
                f"'{store.name}' was made {made}, but this run asks for --{option} {asked:g}.\n"
                f"Leave --{option} out to add to it, or extract into a new store."
            )
    return store.grid


def choose_names(backbones: Iterable[str], with_default: bool, store: Store | None) -> list[str]:
    names = [backbone_name(name) for listed in backbones for name in listed.split(",")]
    if not names:
        return (store and store.backbones) or [DEFAULT]
    if with_default and any(name.partition("@")[0] in WANT_A_PARTNER for name in names):
        names.insert(0, DEFAULT)
    return list(dict.fromkeys(names))


def build_backbones(
    names: Iterable[str], window_s: float, weights: Mapping[str, StrPath], stored: Mapping[str, Signature], owner: str
) -> dict[Backbone, dict[str, str]]:
    """Each backbone with the weight files that it uses. What `stored` holds must come out with the same recipe."""
    built = {}
    for name in names:
        remembered = {key: path for s in stored.values() if s.backbone == name for key, path in s.weight_files.items()}
        files = WeightFiles(remembered | {key.lower(): path for key, path in weights.items()})
        backbone = build_backbone(name, window_s, files)
        for entry in backbone.recipes.keys() & stored.keys():
            speed = stored[entry].recipe.get("speed", 1)  # the grid's concern: a backbone only hears the result
            stored[entry].check_recipe(entry, at_speed(backbone.recipes[entry], speed), owner)
        built[backbone] = files.used
    for key in weights:
        if not any(key.lower() in used for used in built.values()):
            raise UsageError(
                f"no chosen backbone has a network called '{key}'. "
                "Give --weights the name of one that is used, such as beats, leaf or resnet18."
            )
    return built


def context_s(backbones: Iterable[Backbone], window_s: float) -> float:
    """The audio needed beyond each end of a segment, by backbones with a longer, fixed input."""
    return max([0.0, *((view.length_s - window_s) / 2 for backbone in backbones for view in backbone.views)])
