"""Fusions, classifiers and their fitting, against the papers' counts and slow, obvious versions."""

import dataclasses

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import precision_recall_fscore_support, top_k_accuracy_score
from torch import nn

from heads.data.dataset import Dataset
from heads.data.examples import Examples
from heads.data.splits import cross_validation, draw
from heads.metrics import Scored
from heads.models.fusions import FUSIONS, sampling_mask
from heads.models.network import Network, count_parameters
from heads.models.scores import fit_gain
from heads.training import descent
from heads.training.design import Design
from heads.training.fit import Sample, fit
from heads.training.ridge import fit_ridge, tune
from heads.training.scaling import fit_scaling


def examples(label, recording, group):
    count = len(label)
    return Examples(
        [f"class{index}" for index in range(max(label) + 1)],
        [set() for _ in range(max(group) + 1)],
        row=np.arange(count),
        label=np.array(label),
        recording=np.array(recording),
        group=np.array(group),
        activity=np.zeros(count),
        whole_file=np.ones(count, bool),
        split=np.full(count, ""),
    )


def blobs(rows=240, signal=(0.5, 0.0), width=40):
    """Four classes; each branch is noise around class means that lie `signal` apart."""
    random, recording = np.random.default_rng(0), np.arange(rows) // 3
    label = recording % 4
    features = [
        strength * random.normal(size=(4, width))[label] + random.normal(size=(rows, width)) for strength in signal
    ]
    return Dataset(examples(label, recording, recording), [values.astype(np.float16) for values in features])


@pytest.mark.parametrize(
    ("network", "count"),
    [
        (Network((512,), 20), 68_500),
        (Network((512, 512), 20, "fixed"), 134_036),
        (Network((1000, 1000), 20, "shared"), 2_260_964),
        (Network((1000, 1000), 20, "sampling"), 4_262_708),
        (Network((2048,), 20, hidden=(256, 64)), 542_292),
    ],
)
def test_the_papers_parameter_counts(network, count):
    parameters = network.initial_parameters(0)
    assert count_parameters(parameters) == count
    assert network.logits(parameters, [np.ones((3, width), np.float32) for width in network.widths]).shape == (3, 20)


def test_shared_fusion_is_the_papers_formula():
    network, (spe, sem) = Network((5, 7), 2, "shared"), (torch.rand(3, width) for width in (5, 7))
    p = {name: torch.tensor(values) for name, values in network.initial_parameters(0).items()}
    gated_spe = spe * torch.sigmoid(sem @ p["gate0.weight"] + p["gate0.bias"])
    gated_sem = sem * torch.sigmoid(spe @ p["gate1.weight"] + p["gate1.bias"])
    found = network.fuse(network.initial_parameters(0), [spe.numpy(), sem.numpy()])
    np.testing.assert_allclose(found, torch.cat([gated_spe, gated_sem], dim=1), atol=1e-6)


def test_the_sampling_mask_is_a_gumbel_softmax_and_predicts_with_its_mean():
    torch.manual_seed(0)
    gate = torch.tensor([2.0, -1.0, 0.3, 0.5, 3.0, 0.3]).expand(200_000, 6)
    official = nn.functional.gumbel_softmax(gate.relu().unflatten(1, (2, 3)), dim=1)[:, 0]
    sampled = sampling_mask(gate, lambda like: torch.rand_like(like))
    np.testing.assert_allclose(sampled.std(dim=0), official.std(dim=0), atol=0.005)
    np.testing.assert_allclose(sampling_mask(gate[0].numpy(), None), official.mean(dim=0), atol=0.01)


def test_descent_is_plain_torch_training():
    data, network = blobs(rows=64, signal=(0.5,)), Network((40,), 4)
    task, schedule = descent.Task(data.features[0].astype(np.float32), data.examples.label, 0), descent.PLAIN
    (trained,) = descent.descend(network, [task], schedule)

    model = nn.Sequential(nn.Linear(40, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 4))
    for index, name in ((0, "layer0"), (3, "layer1")):
        weight, bias = (torch.tensor(network.initial_parameters(0)[f"{name}.{kind}"]) for kind in ("weight", "bias"))
        model[index].load_state_dict({"weight": weight.T, "bias": bias[0]})
    optimiser, (_, steps) = torch.optim.Adam(model.parameters()), schedule.batch_and_steps(64)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = schedule.rate(step, steps)
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(torch.tensor(task.inputs)), torch.tensor(task.label)).backward()
        optimiser.step()
    expected = model.eval()(torch.tensor(task.inputs)).detach()
    np.testing.assert_allclose(network.logits(trained, [task.inputs]), expected, atol=0.03)


@pytest.mark.parametrize("fusion", FUSIONS)
def test_a_stacked_head_matches_the_same_head_trained_alone(fusion):
    data, network = blobs(signal=(0.5, 0.3, 0.1)), Network((40, 40, 40), 4, fusion)
    inputs = np.concatenate(data.features, axis=1).astype(np.float32)
    tasks = [descent.Task(inputs[:rows], data.examples.label[:rows], seed) for seed, rows in enumerate([100, 120, 90])]
    stacked = descent.descend(network, tasks, descent.REGULARISED)
    (alone,) = descent.descend(network, tasks[1:2], descent.REGULARISED)
    logits = [network.logits(parameters, np.split(inputs, 3, axis=1)) for parameters in (alone, *stacked[1:])]
    np.testing.assert_allclose(logits[1], logits[0], atol=0.02)
    assert np.abs(logits[2] - logits[0]).max() > 0.3


@pytest.mark.parametrize("rows", [50, 200], ids=["over rows", "over features"])
def test_ridge_is_scikit_learns(rows):
    data = blobs()[np.arange(rows)]
    label = data.examples.label
    model = fit_ridge(data, fit_scaling(data.features, label, np.array([0.8, 0.6])), 0.5)
    x, weights = model.fused(data.features), rows / 4 / np.bincount(label)[label]
    np.testing.assert_allclose(np.linalg.norm(x[:, :40], axis=1), 0.8, rtol=1e-5)
    expected = Ridge(0.5, fit_intercept=False).fit(x, np.eye(4)[label] - 0.25, weights).predict(x)
    np.testing.assert_allclose(model.logits(data.features), expected, atol=1e-4)


def test_branch_weights_follow_their_worth():
    assert tune(blobs(signal=(0.0, 0.35)), 0).shares[0] <= 0.1
    assert min(tune(blobs(signal=(0.3, 0.3)), 0).shares) >= 0.25


@pytest.mark.parametrize("design", [Design(), *(Design(fusion, "mlp") for fusion in FUSIONS)], ids=str)
def test_heads_learn_and_nothing_outside_the_sample_reaches_them(design):
    data, sample = blobs(), Sample(np.arange(150), 0)
    spoiled = Dataset(
        dataclasses.replace(data.examples, label=np.r_[data.examples.label[:150], np.zeros(90, int)]),
        [np.r_[values[:150], np.full_like(values[150:], np.nan)] for values in data.features],
    )
    logits = [next(fit(source, [sample], [design]))[0].logits(data.features) for source in (data, spoiled)]
    np.testing.assert_array_equal(*logits)
    assert (logits[0].argmax(axis=1) == data.examples.label)[150:].mean() > 0.75


@pytest.mark.parametrize("branches", [2, 5])
def test_wide_branches_keep_a_head_under_five_million_parameters(branches, monkeypatch):
    monkeypatch.setattr(descent, "REGULARISED", dataclasses.replace(descent.REGULARISED, epochs=0, fewest_steps=1))
    data = blobs(rows=24, signal=(1,) * branches, width=6144)
    (model,) = next(fit(data, [Sample(np.arange(24), 0)], [Design("sampling", "mlp")]))
    assert count_parameters(model.parameters) < 5_000_000


@pytest.mark.parametrize("seed", range(8))
def test_folds_keep_groups_whole_and_test_every_class_with_two(seed):
    random = np.random.default_rng(seed)
    group = random.integers(0, 25, 120)
    label = np.r_[np.where(random.random(120) < 0.9, group % 6, random.integers(0, 6, 120)), 6, 6]
    group = np.r_[group, 99, 99]
    splits = list(cross_validation(label, group, 5, seed))
    for train, test in splits:
        assert not set(group[train]) & set(group[test])
        assert set(label[test]) <= set(label[train])
        assert 6 in label[train]
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(120))


def test_samples_are_nested_and_spread_over_recordings_and_groups():
    recording = np.repeat(np.arange(10), 5)
    pool = examples((recording >= 8).astype(int), recording, np.maximum(recording, 5))
    drawn = {n: draw(pool, np.arange(50), n, seed=3) for n in (3, 8, 16, 100)}
    assert set(drawn[3]) < set(drawn[8]) < set(drawn[16]) < set(drawn[100]) == set(range(50))
    assert pool.group[drawn[3]][:3].tolist() == [5, 6, 7]
    assert drawn[8][:8].tolist() == list(range(0, 40, 5))  # the most active of every recording
    assert np.bincount(pool.label[drawn[16]]).tolist() == [16, 10]
    assert len({tuple(draw(pool, np.arange(50), 3, seed)) for seed in range(6)}) > 1


def test_figures_are_scikit_learns():
    random = np.random.default_rng(0)
    label = random.integers(0, 7, 300)
    logits = random.normal(size=(300, 7)) + np.eye(7)[label]
    macro = precision_recall_fscore_support(label, logits.argmax(axis=1), average="macro")[:3]
    top1, top3, top5 = (top_k_accuracy_score(label, logits, k=k) for k in (1, 3, 5))
    figures = Scored(examples(label, np.arange(300), np.arange(300)), logits).figures()
    assert list(figures.values()) == pytest.approx([top1, *macro, top3, top5])


def test_calibration_finds_the_true_gain_and_doubts_a_few_perfect_groups():
    random = np.random.default_rng(0)
    logits = random.normal(size=(5000, 4))
    label = (3 * logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_gain(logits, label, 5000)[0] == pytest.approx(3, rel=0.12)
    assert fit_gain(np.eye(2), np.arange(2), 4)[0] == pytest.approx(np.log(11), rel=0.12)
