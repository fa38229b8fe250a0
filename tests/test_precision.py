"""Reduced precision, against float32."""

import dataclasses
from contextlib import closing

import numpy as np
import pytest
import timm
import torch

import featstore
from featstore import Store, UsageError
from featstore.audio import signals
from featstore.audio.windows import windows_of
from featstore.backbones import build_backbone, denoised, weights
from featstore.backbones.weights import WeightFiles
from featstore.runtime import precision
from featstore.runtime.cpu import CpuEngine
from featstore.signature import cosines


def test_the_float32_graph_is_timms_resnet():
    backbone = build_backbone("denoised", 3.0, WeightFiles({}))
    with closing(CpuEngine(1)) as engine:
        found = precision.encode_probe(engine, backbone, "fp32", 3.0)["denoised/features"]
    image = torch.tensor(denoised.draw(windows_of(signals.probe(3.0), 3.0, backbone.views)))
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    resnet = timm.create_model("resnet18.tv_in1k", pretrained=True, features_only=True, out_indices=(2, 3)).eval()
    layer2, layer3 = (stage.amax(dim=3).detach().numpy() for stage in resnet((image - mean) / deviation))
    np.testing.assert_allclose(found[:, 256:], layer3, atol=5e-3)
    np.testing.assert_allclose(found[:, 0:256:2], layer2[..., 0::2], atol=5e-3)
    np.testing.assert_allclose(found[:, 1:256:2], layer2[..., 1::2], atol=5e-3)


def test_int8_stays_close_on_real_recordings(shared, tmp_path):
    files = sorted((shared / "data" / "puerto-rico" / "audio").rglob("*.mp3"))[::19]
    for name in ("fp32", "int8"):
        featstore.extract(files, tmp_path / name, backbones="denoised,spectral", precision=name, device="cpu")
    for entry in ("denoised", "spectral"):
        agreement = cosines(*(Store(tmp_path / name).features(entry) for name in ("fp32", "int8")))
        assert 0.995 <= agreement.mean() < 0.99999
        assert agreement.min() >= 0.97


def test_auto_takes_float32_if_the_fast_path_strays_on_real_audio_alone():
    """The stray backbone is right on the probe's whole segments, and wrong in int8 on a short clip."""
    sound = build_backbone("denoised", 3.0, WeightFiles({}))

    def stray(windows, run):
        outputs = sound.encode(windows, run)
        if run.precision == "int8" and windows.real_s[0] < 3:
            outputs["denoised"]["features"] = outputs["denoised"]["features"][:, ::-1]
        return outputs

    clip = dataclasses.replace(signals.probe(3.0), start_s=np.zeros(1), end_s=np.ones(1))
    with closing(CpuEngine(2)) as engine:
        assert precision.choose(engine, sound, 3.0, [clip]) == "int8"
        assert precision.choose(engine, dataclasses.replace(sound, encode=stray), 3.0, [clip]) == "fp32"


def test_a_head_takes_another_precision_only_if_the_probe_agrees(project, run):
    run("heads train --features denoised")
    run("featstore extract audio --store exact.zarr --precision fp32 --device cpu")
    labels = [
        [row.split(",")[3] for row in run(f"heads predict --store {s}.zarr").stdout.split()]
        for s in ("exact", "features")
    ]
    assert labels[0] == labels[1]
    signature = Store().signature("denoised")
    with pytest.raises(UsageError, match="probe signal"):
        signature.check_probe("denoised", signature.probe[::-1], "the head")


def test_the_probe_signal_never_changes():
    """Stores and heads that are already written keep its features."""
    np.testing.assert_allclose(
        signals.probe(3.0).samples[::50_000],
        [0.0007398, 0.0416852, 0.0267768, -0.041824, -0.0079085, -0.0325427],
        atol=1e-6,
    )


def test_a_download_with_the_wrong_checksum_is_refused():
    with pytest.raises(UsageError, match="does not have the SHA-256"):
        weights.from_hub("resnet18", "timm/resnet18.tv_in1k", "model.safetensors", "0" * 64).fetch()


def test_without_its_weights_beats_stops_and_says_where_they_are(project, run, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("featstore.backbones.beats.SHA256", "0" * 64)  # so that no cached graph stands in
    monkeypatch.setattr("featstore.backbones.beats.FILENAME", "not_cached.pt")
    message = run("featstore extract --backbone beats", fails=True).stderr
    assert "huggingface.co/lpepino/beats_ckpts" in message and "--weights beats=FILE" in message
    assert Store().entries == ["denoised", "spectral"]
