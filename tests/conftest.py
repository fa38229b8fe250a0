import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from synthetic_songs import write_class_folders

import cli
import featstore

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Real recordings and reference vectors, which lie beside some checkouts."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def _project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write_class_folders(folder / "audio", recordings=6, duration_s=7.0, classes=3)
    featstore.extract(folder / "audio", folder / "features.zarr", backbones=["denoised", "spectral"], device="cpu")
    return folder.rename(folder.with_name("project-moved"))  # copies must not find their way back to it


@pytest.fixture
def project(_project, tmp_path, monkeypatch):
    """The current folder: audio/<3 classes>/take0..5.wav, of 3 segments each, and features.zarr with two backbones."""
    folder = shutil.copytree(_project, tmp_path / "project")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(scope="session")
def run():
    """Run a command line as a user would type it. A traceback fails the test, and so does the wrong exit status."""

    def invoke(line, *, fails=False):
        program, *arguments = shlex.split(line)
        result = CliRunner().invoke(getattr(cli, program), arguments, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def small_beats(tmp_path_factory):
    """A one-layer BEATs checkpoint with seeded weights."""
    import seeded_beats
    import torch

    path = tmp_path_factory.mktemp("weights") / "small_beats.pt"
    torch.save(seeded_beats.checkpoint(**seeded_beats.SMALL), path)
    return path
