"""`remove`, `compact`, `export`, and other readers of a store."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from test_extract import TAKE, by_path, write_song

import featstore
from featstore import Store, UsageError


def test_remove_and_compact_give_space_back_and_keep_the_rest(project, run):
    write_song("audio/new.wav")
    featstore.extract(backbones="denoised")  # so that one recording lacks spectral features
    before, reader = by_path(Store()), Store()
    os.unlink("audio/synthetic-triller/take1.wav")
    assert "removed 7 recordings" in run("featstore remove audio/synthetic-chipper --missing").stdout
    assert Store().info()["segments"] == Store().valid("denoised").sum() == 35
    assert featstore.compact() > 0
    store = Store()
    assert (store.segment_count, store.valid("spectral").sum(), len(store.recordings)) == (35, 33, 12)
    assert store.segments.recording.tolist() == [i // 3 for i in range(35)]
    assert store.segments.start_s[-5:].tolist() == [0, 3, 4, 0, 1]
    np.testing.assert_equal(by_path(store), {path: before[path] for path in by_path(store)})
    with pytest.raises(UsageError, match="compacted"):
        reader.features("denoised", slice(0, 3))
    assert "freed 0.0 MB" in run("featstore compact").stdout

    run("featstore remove --backbone spectral")
    assert Store().entries == ["denoised"] and not Path("features.zarr/spectral").exists()
    assert (featstore.extract().encoded, featstore.verify().damaged) == (6, [])


def test_a_compaction_killed_between_its_renames_is_undone(project):
    os.rename("features.zarr", ".features.zarr.replaced")
    os.mkdir(".features.zarr.compact")
    assert featstore.extract().unchanged == 18
    assert not Path(".features.zarr.compact").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("remove", "nothing to remove"),
        ("remove audio/nowhere", "no recording at or under"),
        ("remove --backbone beats", "Choose from denoised, spectral"),
        ("remove --backbone denoised --backbone spectral", "no features"),
        ("export --to x.csv", ".h5, .hdf5, .parquet"),
        ("export --to notes.h5", "another kind of file"),
        ("export --to x.h5 --features beats", "no 'beats' features"),
        ("verify --store audio", "not a feature store"),
        ("compact --store nowhere", "no store at"),
        ("extract --store s3://bucket/x.zarr", "only read"),
        ("extract --speed 0.1", "made at --speed 1"),
        ("extract --channel 1", "mean of all channels"),
        ("extract --store new.zarr --speed 0", "from 0.02 to 100"),
        ("extract --store new.zarr --channel 0", "from 1 to 1024"),
        ("extract --store new.zarr --workers 9999", "from 1 to 256"),
    ],
)
def test_mistakes_are_refused_with_the_cure(project, run, line, message):
    Path("notes.h5").write_text("mine")
    assert message in run(f"featstore {line}", fails=True).stderr
    assert Store().info()["segments"] == 54 and Path("notes.h5").read_text() == "mine"


def test_an_unmounted_disk_does_not_empty_the_store(project, run):
    shutil.rmtree("audio")
    assert "Mount their disk" in run("featstore remove --missing", fails=True).stderr


def test_hdf5_holds_the_valid_rows(project, run, monkeypatch):
    monkeypatch.setattr("featstore.store.read.READ_BYTES", 50_000)  # several blocks
    featstore.remove(TAKE)
    assert "51 segments" in run("featstore export --to out.h5").stdout
    with h5py.File("out.h5") as file:
        np.testing.assert_array_equal(file["denoised"], Store().features("denoised")[3:])
        assert file["file"].asstr()[0] == "audio/synthetic-chipper/take1.wav"
        assert file["end_s"][-3:].tolist() == [3, 6, 7]
        assert json.loads(file.attrs["featstore"])["entries"]["spectral"]["precision"] == "int8"


def test_parquet_holds_flat_vectors(project, run, monkeypatch):
    parquet = pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr("featstore.store.read.READ_BYTES", 50_000)
    run("featstore export --to out.parquet --features denoised")
    table = parquet.read_table("out.parquet").to_pydict()
    assert list(table) == ["file", "start_s", "end_s", "activity", "denoised"] and table["file"][0] == TAKE
    np.testing.assert_array_equal(table["denoised"], Store().features("denoised").reshape(54, -1))


def test_a_torch_loader_gives_the_valid_rows(project):
    from torch.utils.data import DataLoader

    from featstore.store.dataset import FeatureDataset

    featstore.remove(TAKE)
    dataset = FeatureDataset()
    batch = next(iter(DataLoader(dataset, batch_sampler=[[50, 0, 0]])))
    assert (len(dataset), batch["row"].tolist(), batch["start_s"].tolist()) == (51, [53, 3, 3], [4, 0, 0])
    np.testing.assert_array_equal(batch["spectral"], Store().features("spectral")[[53, 3, 3]])
    assert dataset[0]["file"] == "audio/synthetic-chipper/take1.wav"


def test_tensorstore_reads_the_numbers(project):
    tensorstore = pytest.importorskip("tensorstore")
    for path in ("denoised/features", "denoised/valid", "segments/start_s", "recordings/first_segment"):
        spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": f"{project}/features.zarr/{path}"}}
        np.testing.assert_array_equal(tensorstore.open(spec).result().read().result(), Store().read(path))


def test_a_store_on_s3_is_read_like_a_local_one(project, run, monkeypatch):
    obstore, moto = pytest.importorskip("obstore"), pytest.importorskip("moto.server")
    import requests

    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        fake = {"ACCESS_KEY_ID": "fake", "SECRET_ACCESS_KEY": "fake", "EC2_METADATA_DISABLED": "true"}
        for name, value in (fake | {"ENDPOINT": endpoint, "ALLOW_HTTP": "true", "REGION": "us-east-1"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        requests.put(f"{endpoint}/birds", timeout=30).raise_for_status()
        bucket = obstore.store.from_url("s3://birds")
        for path in filter(Path.is_file, Path("features.zarr").rglob("*")):
            bucket.put(path.as_posix(), path.read_bytes())

        remote, rows = Store(url := "s3://birds/features.zarr"), np.array([40, 2])
        assert remote.info() == Store().info() and remote.recordings == Store().recordings
        np.testing.assert_array_equal(remote.features("denoised", rows), Store().features("denoised", rows))
        assert "54 segments" in run(f"featstore export --store {url} --to out.h5").stdout
        assert "no store at" in run("featstore info --store s3://birds/other.zarr", fails=True).stderr
    finally:
        server.stop()
