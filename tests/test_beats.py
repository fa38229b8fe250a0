"""BEATs against the official code's outputs, and its checkpoints."""

import os

import literal
import numpy as np
import pytest
import seeded_beats
import torch

from featstore import UsageError
from featstore.backbones.beats import filter_bank
from featstore.networks.beats import Config, position_buckets
from featstore.networks.beats_checkpoint import load_beats

# What the official code gives for `quiet_clip` with the seeded weights: fbank[20::25, 5::40] and tokens[3::9, ::130].
OFFICIAL_FILTER_BANK = [
    [-2.39169, -2.39169, -2.39169, -2.39169],
    [-2.39169, -2.36552, -2.22056, -2.00073],
    [-1.56355, -0.98165, -0.65788, -0.58371],
    [-1.4932, -0.94622, -0.69806, -0.5847],
]
OFFICIAL_TOKENS = [
    [-0.99941, 1.52531, -1.08083, 0.1309, -0.0782, -0.40331],
    [-0.94565, 1.53215, -1.04517, 0.08645, -0.05765, -0.38014],
    [-0.86619, 1.52405, -1.0819, 0.09648, -0.08985, -0.39847],
    [-0.94459, 1.50144, -1.12308, 0.11845, -0.08277, -0.36834],
    [-0.96456, 1.47874, -1.14345, 0.10633, -0.09044, -0.32246],
]


def quiet_clip():
    """Silence, noise at the logarithm's floor, then noise of one 16-bit step."""
    noise = np.random.RandomState(7).standard_normal(76_077)[-12_000:]
    return np.concatenate([np.zeros(4000), 2e-9 * noise[:4000], 3e-5 * noise[4000:]]).astype(np.float32)


@pytest.fixture(scope="module")
def full_size(tmp_path_factory):
    path = tmp_path_factory.mktemp("beats") / "seeded.pt"
    torch.save(seeded_beats.checkpoint(), path)
    model = load_beats(path).requires_grad_(False)
    path.unlink()
    return lambda bank: model(torch.tensor(bank)[None])[0].numpy()


def test_pinned_official_values(full_size):
    bank = filter_bank(quiet_clip()[None])[0]
    np.testing.assert_allclose(bank[20::25, 5::40], OFFICIAL_FILTER_BANK, atol=1e-4)
    np.testing.assert_allclose(full_size(bank)[3::9, ::130], OFFICIAL_TOKENS, atol=1e-4)


def test_pinned_position_buckets():
    official = {-1000: 159, -500: 143, -150: 101, -80: 80, -79: 79, -1: 1, 0: 0, 1: 161, 80: 240, 200: 271, 799: 319}
    assert position_buckets(np.array(list(official)), Config(max_distance=800)).tolist() == list(official.values())


@pytest.mark.parametrize("clip", ["chirp1s", "chirp3s", "quiet1s"])
def test_reference_vectors(shared, full_size, clip):
    reference = np.load(shared / "reference" / "beats_reference.npz")
    bank = filter_bank(reference[f"{clip}_wave"][None])[0]
    np.testing.assert_allclose(bank, reference[f"{clip}_fbank"], atol=1e-3)
    np.testing.assert_allclose(full_size(reference[f"{clip}_fbank"]), reference[f"{clip}_tokens"], atol=1e-4)
    np.testing.assert_allclose(full_size(bank), reference[f"{clip}_tokens"], atol=1e-3)


def test_reference_clip_longer_than_the_position_table(shared, full_size):
    reference = np.load(shared / "reference" / "beats_reference.npz")
    buckets = position_buckets(np.arange(-1000, 1001), Config(max_distance=800))
    np.testing.assert_array_equal(buckets, reference["bucket_of_offset"])
    tokens = full_size(filter_bank(np.tile(reference["chirp3s_wave"], 6)[None])[0])
    np.testing.assert_allclose(tokens[::29], reference["long_tokens_every29"], atol=1e-3)


def saved(folder, checkpoint):
    torch.save(checkpoint, folder / "beats.pt")
    return folder / "beats.pt"


@pytest.mark.parametrize("max_distance", [800, 1280])
def test_settings_come_from_a_fine_tuned_checkpoint_too(tmp_path, max_distance):
    checkpoint = seeded_beats.checkpoint(**seeded_beats.SMALL, max_distance=max_distance, finetuned_model=True)
    checkpoint["model"] |= {"predictor.weight": torch.zeros(527, 192), "predictor.bias": torch.zeros(527)}
    bank = torch.randn(2, 498, 128, generator=torch.Generator().manual_seed(0))
    found = load_beats(saved(tmp_path, checkpoint))(bank)
    torch.testing.assert_close(found, literal.beats_tokens(checkpoint, bank), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda c: c["model"].pop("encoder.layers.0.fc1.bias"), "missing: encoder.layers.0.fc1.bias"),
        (lambda c: c["model"].update(extra=torch.zeros(1)), "unexpected: extra"),
        (lambda c: c["model"].update({"layer_norm.bias": torch.zeros(3)}), "wrong shape: layer_norm.bias"),
        (lambda c: c["cfg"].update(layer_norm_first=True), "layer_norm_first=True"),
        (lambda c: c.pop("cfg"), "lacks 'cfg'"),
    ],
)
def test_loading_is_strict(tmp_path, spoil, named):
    spoil(checkpoint := seeded_beats.checkpoint(**seeded_beats.SMALL))
    with pytest.raises(UsageError, match=named):
        load_beats(saved(tmp_path, checkpoint))


def test_pickled_code_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UsageError, match="plain tensors"):
        load_beats(saved(tmp_path, {"cfg": MakesAFolder(), "model": {}}))
    assert not (tmp_path / "made").exists()
