"""LEAF against the official code's outputs."""

import literal
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from featstore import UsageError
from featstore.backbones import build_backbone
from featstore.backbones.leaf import Leaf, initial_parameters
from featstore.backbones.weights import WeightFiles

# What the official code gives for `quiet_clip`: output[[10, 62, 63, 70, 85, 99], ::7].
OFFICIAL_OUTPUT = [
    [0.20781, 0.20781, 0.20781, 0.20781, 0.20781, 0.20781],
    [0.20781, 0.20781, 0.20781, 0.20781, 0.20781, 0.42994],
    [0.20781, 0.20781, 0.22867, 0.25679, 0.20781, 0.59062],
    [0.20781, 0.20781, 0.20593, 0.20293, 0.21835, 0.24803],
    [0.20781, 0.20781, 0.20604, 0.19309, 0.47358, 0.30332],
    [0.20781, 0.20781, 0.216, 0.18262, 0.15895, 0.15996],
]
DEFAULT = Leaf(initial_parameters())


def quiet_clip():
    noise = np.random.RandomState(11).standard_normal(68_077)[-12_000:]
    return np.concatenate([np.zeros(4000), 3e-5 * noise[:6000], 2e-3 * noise[6000:]]).astype(np.float32)


def test_pinned_official_values():
    np.testing.assert_allclose(DEFAULT.parameters["mu"][[0, 20, 39]], [0.03682, 0.74858, 2.87161], atol=1e-5)
    np.testing.assert_allclose(DEFAULT.parameters["sigma"][[0, 20, 39]], [95.94399, 23.986, 8.34296], rtol=1e-5)
    output = DEFAULT(quiet_clip()[None])[0]
    np.testing.assert_allclose(output[[10, 62, 63, 70, 85, 99], ::7], OFFICIAL_OUTPUT, atol=1e-4)


@pytest.mark.parametrize("as_array", [np.asarray, torch.tensor])
@pytest.mark.parametrize("case", ["chirp", "trill", "quiet", "short", "sr32000", "sr22050", "custom"])
def test_reference_vectors(shared, case, as_array):
    reference = np.load(shared / "reference" / "leaf_reference.npz")
    leaf = {
        "sr32000": Leaf(initial_parameters(32_000, 64, 60, 15_600), 32_000),
        "sr22050": Leaf(initial_parameters(22_050, 40, 60, 10_000), 22_050),
        "custom": Leaf({name: reference[f"custom_{name}"] for name in DEFAULT.parameters}),
    }.get(case, DEFAULT)
    wave = reference.get(f"{case}_wave", reference["chirp_wave"][: 100 if case == "short" else None])
    np.testing.assert_allclose(leaf.pooled(as_array(wave[None]))[0], reference[f"{case}_pooled"], rtol=5e-4)
    np.testing.assert_allclose(leaf(as_array(wave[None]))[0], reference[f"{case}_output"], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("length", [1, 159, 160, 161, 1279, 1280, 1281, 1600, 4001])
def test_block_transforms_equal_convolution_in_time(length):
    wave = np.random.default_rng(length).normal(0, 0.1, (2, length)).astype(np.float32)
    taps = torch.tensor(DEFAULT.gabor_taps()), torch.tensor(DEFAULT.pooling_taps())
    np.testing.assert_allclose(DEFAULT(wave), literal.leaf_frames(*taps, torch.tensor(wave)), atol=1e-4)


def test_own_weights_change_the_recipe_and_are_checked(tmp_path):
    def recipe(parameters):
        save_file(parameters, tmp_path / "leaf.safetensors")
        return build_backbone("leaf", 3.0, WeightFiles({"leaf": tmp_path / "leaf.safetensors"})).recipes

    assert recipe(initial_parameters()) != recipe(initial_parameters(low_hz=500))
    with pytest.raises(UsageError, match="pool_width"):
        recipe({"mu": np.zeros(40)})
