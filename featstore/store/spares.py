"""Second copies of what cannot be encoded again from a few files: the tables and the root's metadata."""

import shutil
from pathlib import Path

from featstore.files import replacing
from featstore.store.format import AXES

SPARE = "spare"
# Inside an array's folder, where no Zarr reader looks.
SPARE_ROOT = Path("recordings", "path", SPARE, "root.json")


def has_spare(array: str) -> bool:
    return array.rpartition("/")[2] not in AXES


def mirror(source: Path, target: Path) -> None:
    """Make `target` like `source`, also if that is absent."""
    if source.exists():
        with replacing(target) as scratch:
            shutil.copyfile(source, scratch)
    else:
        target.unlink(missing_ok=True)
