import json
import logging
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from synthetic_songs import write_class_folders

import featstore
import heads
from featstore import Store, UsageError
from heads.data.loading import load_examples
from heads.data.splits import cross_validation
from heads.finetune import descent, finetune, images
from heads.finetune.division import divide
from heads.finetune.network import Encoders
from heads.finetune.schedule import Epoch, best_epoch, next_rate
from heads.prediction.sources import from_audio, from_store

TINY = "test_resnet"  # timm's smallest
HIGH, LOW = f"mel-high@{TINY}", f"mel-low@{TINY}"
CPU = torch.device("cpu")


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A folder with audio/, a seeded encoder's weights, and features.zarr with the images of two branches."""
    folder = tmp_path_factory.mktemp("tiny")
    write_class_folders(folder / "audio", recordings=6, duration_s=5.0, classes=3)
    torch.manual_seed(0)
    save_file(timm.create_model(TINY).state_dict(), folder / "tiny.safetensors")
    extract(folder, folder / "audio", folder / "features.zarr", backbones=[HIGH, LOW], images=True)
    return folder


def extract(tiny, audio, store, **options):
    weights = {TINY: tiny / "tiny.safetensors"}
    return featstore.extract(audio, store, weights=weights, precision="fp32", device="cpu", **options)


def tune(tiny, out, **options):
    defaults = {"features": LOW, "epochs": 1, "device": "cpu", "report": False}
    return finetune(tiny / "features.zarr", out=out, **defaults | options)


def write_labels(path, audio, test_take):
    rows = [f"{f},{f.parent.name},{'test' if f.stem == test_take else 'train'}" for f in sorted(audio.glob("*/*.wav"))]
    path.write_text("\n".join(["file,label,split", *rows]))
    return path


def test_each_image_is_what_its_encoder_took(tiny, tmp_path, caplog):
    kinds = ["spectral", "mel", "stft", "mfcc", "leaf", "mel-high", "mel-low", "dualstack"]
    entries, audio = [f"{kind}@{TINY}" for kind in kinds], min(tiny.glob("audio/*/*.wav"))
    with caplog.at_level(logging.INFO, "featstore"):
        extract(tiny, audio, tmp_path / "s", backbones=entries, images=True, with_default=False)
    assert "The images will take up to 0.00 GB" in caplog.text
    store = Store(tmp_path / "s")
    signatures = {entry: store.signature(entry) for entry in entries}
    cached = [store.features(entry, array="image") for entry in entries]
    assert [(image.shape, image.dtype) for image in cached] == [((2, c, 224, 224), "float16") for c in [3] + [1] * 7]
    assert store.array(f"{LOW}/image").metadata.dimension_names == ("segment", "colour", "frequency", "time")

    pooled = Encoders(featstore.pretrained_encoders(signatures, 3.0, {}, "it"), CPU).features(cached)
    for _, blocks in featstore.encode([audio], signatures, store.grid, owner="it", images=True, device="cpu"):
        (block,) = blocks
    for entry, image, features in zip(entries, cached, pooled, strict=True):
        np.testing.assert_allclose(features, store.features(entry), rtol=0.01, atol=0.002)
        np.testing.assert_array_equal(block[f"{entry}/image"], image)


def test_images_join_a_store_and_then_keep_up(tiny, tmp_path):
    first, second, *_ = sorted(tiny.glob("audio/*/*.wav"))
    path = tmp_path / "s"
    extract(tiny, first, path, backbones=LOW, maps=True)
    with pytest.raises(UsageError, match=f"--backbone {LOW} --images"):
        finetune(path, features=LOW, out=tmp_path / "head")
    assert [extract(tiny, first, path, images=True).encoded for _ in range(2)] == [1, 0]
    assert extract(tiny, second, path).encoded == 1
    expected = Store(tiny / "features.zarr").features(LOW, slice(4), array="image")
    np.testing.assert_array_equal(Store(path).features(LOW, array="image"), expected)
    assert len(Store(path).features(LOW, array="map")) == 4


def test_a_backbone_without_an_image_is_refused(tiny, tmp_path, small_beats):
    options = {"backbones": "beats", "weights": {"beats": small_beats}, "with_default": False}
    with pytest.raises(UsageError, match="beats has no spectrogram image"):
        featstore.extract(tiny / "audio", tmp_path / "s", images=True, **options)


def test_resnet18_learns(project):
    featstore.extract(backbones="denoised", images=True, device="cpu")
    training = finetune(features="denoised", epochs=4, n_per_class=8, device="cpu", report=False)
    _, first, *_, last = training.metrics["history"]
    assert last["training_loss"] < first["training_loss"] / 2
    assert training.metrics["recording"]["accuracy"] >= 5 / 6
    assert training.metrics["parameters"] == 2_782_784 + 2048 * 3 + 3  # without the last stage, which it does not use
    (untrained,) = featstore.pretrained_encoders(training.head.signatures, 3.0, {}, "it")
    change = (
        training.head.encoders["encoder.0.maps.model.conv1.weight"] - untrained.maps.model.conv1.weight.data.numpy()
    )
    assert 5e-5 < np.abs(change).max() < 5e-4  # Adam moves a weight by about the rate in each step


def test_two_branches_predict_and_evaluate_as_they_were_tested(tiny, tmp_path):
    labels = write_labels(tmp_path / "labels.csv", tiny / "audio", "take0")
    training = tune(tiny, tmp_path / "head", labels=labels, features=f"{HIGH},{LOW}", report=True)
    assert f"{training.metrics['parameters']:,} parameters" in (
        page := (tmp_path / "head/report.html").read_text("utf-8")
    )
    assert "<dt>Epochs</dt><dd>1</dd>" in page
    metrics = json.loads((tmp_path / "head/metrics.json").read_text())
    assert metrics == training.metrics and metrics["evaluation"] == "the labels' test split"
    assert metrics["ms_per_sample"] * metrics["samples_per_s"] == pytest.approx(1000)
    assert [values.shape for values in training.data.features] == [(36, 96), (36, 96)]

    head, store = heads.load_head(tmp_path / "head"), Store(tiny / "features.zarr")
    stored = np.concatenate([recording.logits for recording in from_store([head], store, "cpu")])
    np.testing.assert_allclose(stored[training.held_out.examples.row], training.held_out.logits, atol=1e-5)
    (tiny / "tiny.safetensors").rename(tiny / "away")  # the head has all the weights that it needs
    try:
        heard = np.concatenate([r.logits for r in from_audio([head], [tiny / "audio"], None, "cpu", 1, False)])
    finally:
        (tiny / "away").rename(tiny / "tiny.safetensors")
    np.testing.assert_allclose(heard, stored, atol=1e-5)
    evaluated = heads.evaluate(labels, head=tmp_path / "head", store=store.path, device="cpu")
    assert evaluated["segment"] == metrics["segment"] and evaluated["left_out"]["seen_recordings"] == 15

    extract(tiny, min(tiny.glob("audio/*/*.wav")), tmp_path / "plain", backbones=[HIGH, LOW])
    with pytest.raises(UsageError, match="--images"):
        list(heads.predict(store=tmp_path / "plain", head=head))


def test_groups_stay_apart_and_validation_counts(tiny):
    examples, _ = load_examples(Store(tiny / "features.zarr"), None, [LOW], None)
    for seed in range(3):
        train, validation, test, *_ = divide(examples, 5, seed)
        assert np.array_equal(test, next(cross_validation(examples.label, examples.group, 3, 0)).test)
        assert np.bincount(examples.label[np.r_[train, validation]]).tolist() == [5, 5, 5]
        groups = [set(examples.group[part]) for part in (train, validation, test)]
        assert all(groups) and len(set.union(*groups)) == sum(map(len, groups))


def test_the_test_audio_leaves_no_trace_in_the_head(tiny, tmp_path):
    audio = shutil.copytree(tiny / "audio", tmp_path / "audio")
    labels = write_labels(tmp_path / "labels.csv", audio, "take0")
    extract(tiny, audio, tmp_path / "features.zarr", backbones=LOW, images=True)
    first = tune(tmp_path, tmp_path / "first", labels=labels, epochs=2)
    a, b, _ = sorted(audio.glob("*/take0.wav"))
    a_bytes, b_bytes = a.read_bytes(), b.read_bytes()
    a.write_bytes(b_bytes), b.write_bytes(a_bytes)
    extract(tiny, audio, tmp_path / "features.zarr")
    second = tune(tmp_path, tmp_path / "second", labels=labels, epochs=2)
    assert not np.array_equal(first.held_out.examples.label, second.held_out.examples.label)
    assert (tmp_path / "first/head.json").read_text() == (tmp_path / "second/head.json").read_text()


def test_one_label_a_class_trains_without_validation(tiny, tmp_path, caplog):
    training = tune(tiny, tmp_path, n_per_class=1)
    assert "No group can be spared" in caplog.text
    assert len(training.trained_on) == 3 and training.head.gains == {"segment": 1.0, "recording": 1.0}


def test_an_interrupted_run_ends_as_a_whole_one(tiny, tmp_path, monkeypatch):
    whole = tune(tiny, tmp_path / "whole", epochs=3)
    started, train = [], descent.Descent._train

    def interrupted_once(self, epoch, *rest):
        loss = train(self, epoch, *rest)
        started.append(epoch)
        if started == [1, 2]:
            raise KeyboardInterrupt
        return loss

    monkeypatch.setattr(descent.Descent, "_train", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        tune(tiny, tmp_path / "cut", epochs=3)
    monkeypatch.setattr(images, "BUDGET_BYTES", 500_000)  # where an image comes from changes nothing
    resumed = tune(tiny, tmp_path / "cut", epochs=3)
    assert started == [1, 2, 2, 3] and resumed.metrics["history"] == whole.metrics["history"]
    assert len({(tmp_path / name / "weights.safetensors").read_bytes() for name in ("whole", "cut")}) == 1


def test_the_best_epoch_is_kept(tiny, tmp_path, monkeypatch):
    first = tune(tiny, tmp_path / "one")
    monkeypatch.setattr(descent, "best_epoch", lambda history: 1)
    np.testing.assert_array_equal(tune(tiny, tmp_path / "two", epochs=2).held_out.logits, first.held_out.logits)


def test_refusals(tiny, tmp_path):
    out = tmp_path / "head"
    tune(tiny, out, epochs=2)
    for options, message in [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"features": HIGH}, "features was"),
        ({"labels": write_labels(tmp_path / "labels.csv", tiny / "audio", "take1")}, "digest of the labels"),
        ({"epochs": 1}, "past --epochs 1. Give 2 or more"),
        ({"epochs": 0}, "--epochs 0 is too low"),
        ({"device": "abacus"}, "no device 'abacus'"),
        ({"weights": {TINY: out / "head.json"}}, "another recipe"),
    ]:
        with pytest.raises(UsageError, match=message):
            tune(tiny, out, **options)
    with pytest.raises(UsageError, match="holds something else"):
        tune(tiny, tmp_path)
    checkpoint = out / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(UsageError, match="checkpoint is damaged"):
        tune(tiny, out, epochs=3)


def test_the_rate_falls_tenfold_on_each_plateau():
    losses = [0.1, 3, 2, 2.5, 2, 2.1, 1, 1.5, 1.5, 1.5]
    history = [Epoch(epoch, None, 0.0, loss, None) for epoch, loss in enumerate(losses)]
    assert [next_rate(history[:n]) for n in range(1, 11)] == pytest.approx([1e-4] * 5 + [1e-5] * 4 + [1e-6])
    assert best_epoch(history) == 6


def test_images_in_memory_keep_to_the_budget(tiny, monkeypatch):
    monkeypatch.setattr(images, "BUDGET_BYTES", 1_000_000)
    store, rows = Store(tiny / "features.zarr"), np.arange(108) % 36  # 11 MB of images
    expected, reader = store.features(LOW, array="image"), images.Images(store, [LOW], rows)
    batches = np.split(np.arange(108), 9)
    tracemalloc.start()
    for indices, batch in zip(batches, reader.batches(batches), strict=True):
        assert np.array_equal(batch[0], expected[rows[indices]])
    del batch
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 900_000 < held_bytes < 2_000_000


def test_importing_loads_no_torch():
    code = "import sys, heads.finetune; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(heads.__file__).parents[1]).returncode == 0
