"""The torch engine. It runs on torch's CPU device everywhere, and on CUDA or MPS where there is one."""

import os
from contextlib import closing

import numpy as np
import pytest
import torch
from synthetic_songs import sing

from featstore.audio.cut import Grid, Span, to_samples
from featstore.audio.windows import View, windows_of
from featstore.backbones import build_backbone
from featstore.backbones.weights import WeightFiles
from featstore.runtime import batches
from featstore.runtime.accelerator import AcceleratorEngine
from featstore.runtime.cpu import CpuEngine
from featstore.runtime.device_windows import cut_on_device
from featstore.runtime.devices import find_devices
from featstore.runtime.engine import ACTIVITY, Work
from featstore.signature import cosines

DEVICES = [torch.device("cpu"), *find_devices("auto")[:1]]
pytestmark = pytest.mark.parametrize("device", DEVICES, ids=str)


def span_of(seed, duration_s=9.0, rate_hz=44_100):
    start_s = np.arange(0, duration_s, 3.0)
    samples = sing("synthetic-riser", duration_s, seed, rate_hz)
    return Span(samples, rate_hz, 0.0, start_s, np.minimum(start_s + 3, duration_s))


@pytest.fixture
def backbones(small_beats, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_S_WITHOUT_CUDA", 12.0)
    files = {"beats": small_beats}
    if "RESNET18_WEIGHTS" in os.environ:  # for a GPU machine with no network
        files["resnet18"] = os.environ["RESNET18_WEIGHTS"]
    return lambda *names: [build_backbone(name, Grid.window_s, WeightFiles(files)) for name in names]


@pytest.mark.parametrize("rate_hz", [8000, 22_050, 32_000, 44_100, 44_101, 48_000, 384_000])
def test_resampling_matches_the_cpu_resampler(device, rate_hz):
    span, views = span_of(0, 4.0, rate_hz), [View(16_000, 3.0), View(32_000, 5.0), View(44_100, 3.0)]
    expected = windows_of(span, 3.0, views).waves
    for view, wave in cut_on_device(span, 3.0, views, device).items():
        # soxr's stages drop each other's ringing from before the file began, which shows in the first few samples.
        first = to_samples((view.length_s - 3) / 2, view.rate_hz)
        start = np.zeros(wave.shape, bool)
        start[0, first : first + 64] = True
        np.testing.assert_array_less(np.abs(wave.cpu().numpy() - expected[view]), np.where(start, 1e-3, 2e-6))


def test_every_front_end_gives_the_features_of_the_cpu_graphs(device, backbones):
    chosen = backbones("denoised", "spectral", "beats", "leaf", "mel-high")
    maps = frozenset(["denoised/map", "beats/map"])
    with closing(AcceleratorEngine([device], 1)) as engine, closing(CpuEngine(2)) as cpu:
        for span in (span_of(1), span_of(2, 1.0)):
            expected = cpu.encode(Work(3.0, tuple((b, "fp32") for b in chosen), maps), span)
            for precision in ["fp32"] if device.type == "cpu" else ["fp32", "fp16"]:
                found = engine.encode(Work(3.0, tuple((b, precision) for b in chosen), maps), span)
                np.testing.assert_allclose(found.pop(ACTIVITY), expected[ACTIVITY], atol=0.01)
                assert found.keys() == expected.keys() - {ACTIVITY}
                for path, values in found.items():
                    assert values.shape == expected[path].shape
                    assert cosines(values, expected[path]).min() > (0.9999 if precision == "fp32" else 0.999), path


def test_a_segment_does_not_depend_on_its_batch(device, backbones):
    precision = "fp32" if device.type == "cpu" else "fp16"
    work = Work(3.0, tuple((backbone, precision) for backbone in backbones("denoised", "beats")))
    spans = [span_of(seed, duration_s) for seed, duration_s in enumerate([3.0, 6.0, 1.0, 15.0])]
    with closing(AcceleratorEngine([device, device], 1)) as engine:
        alone = [engine.encode(work, span) for span in spans]
        together = [future.result() for future in [engine.submit(work, span) for span in spans[::-1]]][::-1]
    for one, other in zip(alone, together, strict=True):
        for path in one.keys() - {ACTIVITY}:
            np.testing.assert_array_equal(one[path], other[path])
    assert cosines(alone[0]["denoised/features"], alone[2]["denoised/features"])[0] < 0.99


def test_running_out_of_memory_shrinks_the_batch(device, backbones, monkeypatch):
    work, span = Work(3.0, ((backbones("denoised")[0], "fp32"),)), span_of(3)
    with closing(AcceleratorEngine([device], 1)) as engine:
        expected = engine.encode(work, span)["denoised/features"]
    compute, sizes = Work.compute, []

    def with_room_for_two(self, windows, runner):
        sizes.append(len(windows))
        if len(windows) > 2:
            raise torch.OutOfMemoryError
        return compute(self, windows, runner)

    monkeypatch.setattr(Work, "compute", with_room_for_two)
    with closing(AcceleratorEngine([device], 1)) as engine:
        assert cosines(engine.encode(work, span)["denoised/features"], expected).min() > 0.9999
    assert sizes[0] > 2 >= sizes[-1]
