"""Writing results: whole or not at all, and never over somebody else's files."""

from pathlib import Path

from featstore import UsageError


def check_output_folder(folder: Path, marker: str) -> None:
    """`marker` is the file by which an earlier result of the same kind is known."""
    if not folder.exists() or (folder / marker).is_file():
        return
    if not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir()):
        raise UsageError(f"'{folder}' exists and holds something else. Give --out a new or empty folder.")
