"""Files of every format version still open, whole. An archive in formats/ is never changed: a new version adds one.

Each holds a store of nine synthetic songs, two heads with what they predicted, and a review's answers.
"""

import csv
import io
import zipfile
from pathlib import Path

import pytest

import featstore
import heads
from featstore.store.format import FORMAT_VERSION as STORE_VERSION
from heads.head import FORMAT_VERSION as HEAD_VERSION

ARCHIVES = sorted(Path(__file__).with_name("formats").glob("*.zip"))


def test_the_current_versions_have_an_archive():
    assert max(STORE_VERSION, HEAD_VERSION) in [int(path.stem) for path in ARCHIVES]


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_an_archived_project_gives_the_answers_that_it_gave(archive, tmp_path, monkeypatch, run):
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    found = featstore.verify()
    assert found.shards and not (found.damaged or found.restored)
    assert featstore.Store().info()["segments"] == 18

    for head in ("ridge", "auto"):
        texts = run(f"heads predict --head {head}").stdout, Path(f"{head}.csv").read_text()
        now, then = (list(csv.DictReader(io.StringIO(text))) for text in texts)
        assert [float(row.pop("score")) for row in now] == pytest.approx(
            [float(row.pop("score")) for row in then], abs=2e-4
        )
        assert now == then

    answers = heads.read_labels("review.csv")
    assert (len(answers.events), len(answers.absent)) == (3, 6)
