"""The errors that a user can cause and cure."""

from pathlib import Path


class UsageError(Exception):
    """A wrong input or option. The message names the value and the cure."""


class AudioError(UsageError):
    """One file cannot be used. The message is the reason."""


def name_some(names: list[str], most: int = 5) -> str:
    """List the first few names for a message, and count the rest."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def nothing_readable(reasons: dict[Path, str]) -> UsageError:
    listed = name_some([f"{path.name} ({reason})" for path, reason in reasons.items()], 3)
    return UsageError(f"no audio file could be read: {listed}.")
