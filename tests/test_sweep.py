"""`heads sweep` and the papers' presets."""

import csv
import shlex
from pathlib import Path

import numpy as np
import pytest
import timm
import torch

import featstore
import heads
from heads.models.fusions import FUSIONS
from heads.models.network import Network, count_parameters
from heads.sweeps import runner
from heads.sweeps.presets import PRESETS
from heads.training import descent

GRID = {"features": ["denoised", "denoised,spectral"], "fusions": "fixed,shared", "n_per_class": [2, 5], "seeds": 2}


def results():
    with open("sweep/results.csv", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_row_for_each_run_with_what_it_really_had(project, run):
    result = run("heads sweep --fusion fixed,sampling --n-per-class 2,100,all --seeds 2")
    rows = results()
    assert {"features", "fusion", "n_per_class", "seed", "accuracy", "macro_f1"} <= rows[0].keys()
    assert [(row["fusion"], row["n_per_class"], row["seed"]) for row in rows] == [
        (fusion, n, seed) for fusion in ("fixed", "sampling") for n in ("2", "100", "all") for seed in "01"
    ]
    assert [(row["train_segments"], row["train_recordings"]) for row in rows[:6:2]] == [("6", "6"), *[("36", "12")] * 2]
    assert all(row["features"] == "denoised,spectral" for row in rows) and float(rows[-1]["accuracy"]) > 0.9
    assert "denoised + spectral (sampling, mlp)" in result.stdout
    assert "denoised + spectral (sampling, mlp)" in Path("sweep/report.html").read_text(encoding="utf-8")


def test_one_test_split_that_no_sample_touches(project, monkeypatch):
    seen, fit = [], runner.fit

    def spy(data, samples, *arguments, **options):
        seen.extend(set(data.examples.recording[sample.rows]) for sample in samples)
        return fit(data, samples, *arguments, **options)

    monkeypatch.setattr(runner, "fit", spy)
    runs = heads.sweep(**GRID, out=None).runs
    assert len(runs) == 3 * 2 * 2
    (tested,) = {frozenset(run.scored.examples.recording) for run in runs}
    assert len(tested) == 6 and set.union(*seen).isdisjoint(tested)


def test_a_stopped_sweep_fits_only_what_is_missing_and_nothing_stale(project, monkeypatch):
    whole = heads.sweep(**GRID, out=None)
    kept, keep = [], runner.Runner._keep

    def stop_at_the_sixth(self, key, *rest):
        kept.append(key)
        if len(kept) == 6:
            raise KeyboardInterrupt
        keep(self, key, *rest)

    monkeypatch.setattr(runner.Runner, "_keep", stop_at_the_sixth)
    with pytest.raises(KeyboardInterrupt):
        heads.sweep(**GRID, report=False)
    resumed = heads.sweep(**GRID, report=False)
    assert len(kept) == 13
    for one, other in zip(whole.runs, resumed.runs, strict=True):
        np.testing.assert_allclose(one.scored.logits, other.scored.logits, atol=0.05)

    Path("audio/synthetic-chipper/take0.wav").rename("audio/synthetic-triller/relabelled.wav")
    featstore.extract()
    heads.sweep(**GRID, report=False)
    assert len(kept) == 25


def test_a_split_by_segment_is_marked_as_optimistic(project, run):
    assert "optimistic" in run("heads sweep --features denoised --split segment --seeds 1 --no-report").stdout
    assert {row["split"] for row in results()} == {"segment (optimistic)"}


def test_a_preset_runs_what_it_can_and_names_the_line_for_the_rest(project, run):
    result = run("heads sweep --preset sslnet --seeds 1 --n-per-class 5 --no-report")
    assert [row["name"] for row in results()] == ["Spectral"]
    assert result.stdout.count("not run") == 16
    line = next(line for line in result.stderr.splitlines() if line.startswith("featstore extract"))
    assert shlex.split(line)[4::2] == ["mel@resnet50", "mel", "leaf", "beats-resnet", "stft", "mfcc"]
    assert "--backbone dualstack" in run("heads sweep --preset dualstack", fails=True).stderr


def test_the_dualstack_table_has_the_papers_columns(project, run):
    run("featstore extract --backbone mel-high --backbone mel-low --precision fp32 --device cpu")
    (table,) = heads.sweep(preset="dualstack", seeds=1, device="cpu", out=None).tables
    measured = dict(zip(table.header, table.rows[1], strict=True))
    assert (measured["model"], measured["parameters"]) == ("BiParallel (2 x ResNet18)", "3,075")
    assert float(measured["ms/sample"]) * float(measured["samples/s"].replace(",", "")) == pytest.approx(1000, rel=0.1)


def test_the_sslnet_preset_has_the_papers_parameter_counts():
    counts = set()
    for row in PRESETS["sslnet"].configurations:
        width = 1000 if row.imagenet_outputs else 2048 if "resnet50" in row.entries[0] else 512
        network = Network((width,) * len(row.entries), 20, row.design.fusion, row.design.hidden)
        counts.add(count_parameters(network.initial_parameters(0)))
    assert counts >= {68_500, 134_036, 2_260_964, 4_262_708, 542_292}


def test_the_imagenet_layer_is_the_resnets_own(project):
    weight, bias = featstore.imagenet_layer(featstore.Store().signature("spectral"))
    expected = timm.create_model("resnet18.tv_in1k", pretrained=True).fc(torch.eye(512)[:9]).detach()
    np.testing.assert_allclose(weight[:9] + bias, expected, atol=1e-6)


@pytest.mark.parametrize("fusion", FUSIONS)
def test_a_large_stacked_head_matches_itself_alone_and_in_float32(fusion, monkeypatch):
    """Large heads multiply in bfloat16 where the hardware has it."""
    random, network = np.random.default_rng(0), Network((256, 256), 4, fusion)
    label = np.arange(300) % 4
    inputs = (0.15 * random.normal(size=(4, 512))[label] + random.normal(size=(300, 512))).astype(np.float32)
    tasks = [descent.Task(inputs[:120], label[:120], seed) for seed in range(2)]
    other, stacked = descent.descend(network, tasks, descent.PLAIN)
    (alone,) = descent.descend(network, tasks[1:], descent.PLAIN)
    monkeypatch.setattr(descent, "LEAST_MIXED_PARAMETERS", 10**9)
    (exact,) = descent.descend(network, tasks[1:], descent.PLAIN)

    def distance(parameters):
        logits = [network.logits(values, np.split(inputs[120:], 2, axis=1)) for values in (parameters, stacked)]
        return np.abs(logits[0] - logits[1]).mean()

    assert distance(alone) < distance(other) / 10
    assert distance(exact) < distance(other) / 3
