"""What --class-from means, and classes from file names."""

import re
from pathlib import PurePath

from featstore import AUDIO_SUFFIXES, UsageError
from heads.labels.cells import column_key, tidy
from heads.labels.events import Sheet

BINOMIAL = re.compile(r"(?<![^\W_])[A-Z][a-z]+[_ ][a-z]{2,}(?![^\W_])")
BEFORE_A_NUMBER = re.compile(r"(\D*?)(?:[\W_]*(?:XC|ML)?\d|$)")


def is_column(class_from: str | None) -> bool:
    return class_from is not None and not re.match(r"folder$|filename($|:)", class_from)


def check_only_column(sheet: Sheet, class_from: str | None) -> Sheet:
    """A format with no header has one column of text, which goes by the name `label`."""
    if sheet.events and is_column(class_from) and column_key(str(class_from)) != "label":
        raise UsageError(f"'{sheet.path}' has no column '{class_from}'. Give --class-from folder, filename or label.")
    return sheet


def class_from_name(file: PurePath, class_from: str) -> str:
    """For "filename", the first `Genus_species`, else the words before any number; for "filename:REGEX", the match."""
    stem = tidy(file.stem if file.suffix.lower() in AUDIO_SUFFIXES else file.name)
    if pattern := class_from.partition(":")[2]:
        try:
            found = re.search(pattern, tidy(file.name))
        except re.error as error:
            raise UsageError(f"--class-from '{class_from}' is no regular expression ({error}). Correct it.") from error
        label = tidy(found[1 if found.groups() else 0] or "") if found else ""
    else:
        found = BINOMIAL.search(stem) or BEFORE_A_NUMBER.match(stem)
        label = tidy(found[found.lastindex or 0].replace("_", " ")) if found else ""
    if not label:
        raise UsageError(
            f"--class-from '{class_from}' finds no class in '{file.name}'. "
            "Give a pattern that fits every name, such as 'filename:^([^_]+)_'."
        )
    return label
