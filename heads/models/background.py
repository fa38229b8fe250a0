"""Which class names mean that no animal is heard."""

import re

import numpy as np

BACKGROUND = "background"  # the class of empty tables, and of the time outside complete ones
NO_CLASS = -1  # the answer "none of these"
_WORDS = "background|bg|noise|noisy|ambient|ambience|silence|silent|quiet|wind|rain|hum|negative|neg|none|nothing|empty"
_NAME = re.compile(rf"(?:(?:{_WORDS}|other|absent|no ?(?:bird|call|song|event)|no[nt] ?(?:bird|target))s? ?)+\d*")


def is_background(name: str) -> bool:
    """The whole name must be of such words: a Rain Quail and a Noisy Miner are birds."""
    return bool(_NAME.fullmatch(" ".join(re.findall(r"[^\W_]+", name.casefold()))))


def species_mask(classes: list[str]) -> np.ndarray:
    """(class,) false for background. Where there is nothing else, those classes are what is to be told apart."""
    species = np.array([not is_background(name) for name in classes])
    return species if species.any() else ~species
