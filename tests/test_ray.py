"""`featstore extract --ray`, on a cluster of this machine alone."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_extract import by_path

import featstore
from featstore import Store
from featstore.extraction import cluster

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on 127.0.0.1
    "RAY_AUTH_MODE": "disabled",
    "PYTHONPATH": str(Path(__file__).resolve().parents[1]),
}


@pytest.fixture(scope="module")
def address():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        ray = pytest.importorskip("ray")
        assert ray.util.get_node_ip_address() == "127.0.0.1"
        # Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata addresses
        # where it is running. Tasks need neither it nor the autoscaler.
        for process in ("start_api_server", "start_monitor"):
            patch.setattr(ray._private.node.Node, process, lambda *_, **__: None)
        context = ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=100 << 20)
        try:
            yield context.address_info["gcs_address"]
        finally:
            ray.shutdown()


def test_a_cluster_that_loses_a_worker_gives_the_local_features(project, address, monkeypatch):
    marker = project / "killed"

    def dies_once(setup, files):
        from featstore.extraction.cluster import encode_task

        returned = encode_task(setup, files)
        if any(path.match("*-chipper/take4.wav") for path, _, _ in files) and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return returned

    monkeypatch.setattr(cluster, "encode_task", dies_once)
    Path("audio/empty.wav").touch()
    done = featstore.extract("audio", "ray.zarr", ray=address, precision="int8", device="cpu")
    assert marker.exists()
    assert (done.encoded, list(done.skipped.values())) == (18, ["the file is empty"])
    assert Store("ray.zarr").recordings[0].content_hash == Store().recordings[0].content_hash
    np.testing.assert_equal(by_path(Store("ray.zarr")), by_path(Store()))
    np.testing.assert_equal(vars(Store("ray.zarr").segments), vars(Store().segments))


def test_the_command_joins_a_cluster_by_its_address_to_repair_a_store(project, address):
    before = by_path(Store(), "spectral")
    os.unlink("features.zarr/spectral/features/c/0/0")
    featstore.verify()
    command = [sys.executable, "-c", "import cli; cli.featstore()", "extract", "--ray", address, "--device", "cpu"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "18 files encoded" in result.stdout, result.stderr
    np.testing.assert_equal(by_path(Store(), "spectral"), before)


def test_without_ray_the_extra_is_named(project, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "featstore-heads[ray]" in run("featstore extract audio --store s.zarr --ray auto", fails=True).stderr
