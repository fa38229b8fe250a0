"""Every command and its Python call on the CPU, each beside a plain script and the machine's limit, as Markdown.

usage: python benchmarks/run.py [PART...] [--audio CLASS_FOLDERS] [--birdnet FILE.tflite]

Without --audio, an hour of synthetic songs is used.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import commands
import extraction
import limits
from timing import seeded_beats_file, write_songs

from featstore.audio.find import find_audio


def search(_work: Path, arguments: argparse.Namespace) -> None:
    _run_script("search.py", *(["--audio", arguments.audio] if arguments.audio else []))


def review(_work: Path, _arguments: argparse.Namespace) -> None:
    _run_script("review.py")


def _run_script(name: str, *options: str) -> None:
    """In a process of its own, as it reports memory: a child's peak is never under that of its parent."""
    subprocess.run([sys.executable, Path(__file__).with_name(name), *options], check=True)


PARTS = {
    part.__name__: part
    for part in (
        *(extraction.backbones, extraction.inputs, extraction.together, extraction.fidelity),
        *(commands.commands, commands.sizes, search, review),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--audio", type=os.path.abspath)
    parser.add_argument("--birdnet", type=os.path.abspath)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in PARTS]:
        parser.error(f"there is no part '{unknown[0]}'. Choose from {', '.join(PARTS)}.")
    peaks = ", ".join(f"{limits.peak_per_s(precision) / 1e9:,.0f} in {precision}" for precision in ("fp32", "int8"))
    print(f"Matrix peak, billions of operations a second: {peaks}. Start-up: {limits.start_s():.2f} s.")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if arguments.audio:
            (work / "audio").symlink_to(arguments.audio)
        else:
            write_songs(work / "audio", 120, 30, 44_100, "mp3")
        (work / "one").mkdir()
        shutil.copy(find_audio([work / "audio"])[0], work / "one")
        seeded_beats_file(work)
        for name in arguments.parts or PARTS:
            PARTS[name](work, arguments)


if __name__ == "__main__":
    main()
