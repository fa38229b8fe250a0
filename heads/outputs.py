"""Writing results: whole or not at all, and never over somebody else's files."""

import json
from pathlib import Path
from typing import Any

from featstore import UsageError, replacing


def check_output_folder(folder: Path, marker: str) -> None:
    """`marker` is the file by which an earlier result of the same kind is known."""
    if not folder.exists() or (folder / marker).is_file():
        return
    if not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir()):
        raise UsageError(f"'{folder}' exists and holds something else. Give --out a new or empty folder.")


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
