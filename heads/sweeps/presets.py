"""The papers' grids and tables. Their heads are literal: no scaling, weighting or regularisation of ours."""

from dataclasses import dataclass

from heads.models.fusions import FUSIONS
from heads.sweeps.grid import Configuration
from heads.training.design import Design


@dataclass(frozen=True)
class Preset:
    tables: dict[str, list[Configuration]]  # by title
    columns: tuple[str, ...]
    n_per_class: tuple[int | None, ...]  # the tables show the last
    note: str

    @property
    def configurations(self) -> list[Configuration]:
        return [configuration for rows in self.tables.values() for configuration in rows]


def _literal(name: str, *entries: str, fusion: str = "fixed", hidden: tuple[int, ...] = (128,)) -> Configuration:
    design = Design(fusion, "mlp", hidden, literal=True)
    return Configuration(name, entries, design, imagenet_outputs=FUSIONS[fusion].mask is not None)


BRANCHES = {
    "LEAF": "leaf",
    "BEATs": "beats-resnet",
    "MEL": "mel",
    "STFT": "stft",
    "MFCC": "mfcc",
    "Spectral": "spectral",
}
PAIRS = [("LEAF", "BEATs"), ("Spectral", "LEAF"), ("Spectral", "BEATs")]

PRESETS = {
    "sslnet": Preset(
        {
            "SSL-Net: single branches": [
                _literal("ResNet50-MEL baseline", "mel@resnet50", hidden=(256, 64)),
                _literal("ResNet18-MEL baseline", "mel", hidden=(256, 64)),
                *(_literal(name, entry) for name, entry in BRANCHES.items()),
            ],
            "SSL-Net: fusions": [
                _literal(f"{a} + {b}, {fusion}", BRANCHES[a], BRANCHES[b], fusion=fusion)
                for a, b in PAIRS
                for fusion in FUSIONS
            ],
        },
        ("accuracy", "macro_precision", "macro_recall", "macro_f1", "parameters"),
        (10, 25, 50, 100, 200),
        "Spectral is MEL, STFT and MFCC together.",
    ),
    "dualstack": Preset(
        {
            "DualStack, with frozen encoders": [
                _literal("DualStack (ResNet50)", "dualstack", hidden=()),
                _literal("BiParallel (2 x ResNet18)", "mel-high", "mel-low", hidden=()),
                _literal("High resolution (ResNet50)", "mel-high@resnet50", hidden=()),
                _literal("Low resolution (ResNet50)", "mel-low@resnet50", hidden=()),
            ]
        },
        (
            *("accuracy", "macro_f1", "macro_precision", "macro_recall", "top3_accuracy", "top5_accuracy"),
            *("parameters", "ms_per_sample", "samples_per_s"),
        ),
        (None,),
        "Only the last layer is trained, and counted as parameters; times include front end and encoder. "
        "`heads finetune` trains each network whole, as the paper does, and tests it on the same split.",
    ),
}
