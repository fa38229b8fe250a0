"""A sweep's runs as results.csv, and as tables of means over seeds."""

import csv
from pathlib import Path

import numpy as np

from featstore import replacing
from heads.sweeps.presets import Preset
from heads.sweeps.results import Run, Table
from heads.text import FIGURE_TITLES

TITLES = FIGURE_TITLES | {
    "recording_accuracy": "per recording",
    "train_segments": "segments",
    "train_recordings": "recordings",
    "parameters": "parameters",
    "ms_per_sample": "ms/sample",
    "samples_per_s": "samples/s",
}
COUNTS = ("train_segments", "train_recordings", "parameters", "samples_per_s")
USUAL_NOTE = "Percent of test segments, as the mean ± the deviation over seeds; precision, recall and F1 are macro."


def measures(run: Run) -> dict[str, float]:
    return run.scored.figures() | {
        "recording_accuracy": run.scored.per_recording().figures()["accuracy"],
        "train_segments": run.train_segments,
        "train_recordings": run.train_recordings,
        "parameters": run.parameters,
        "ms_per_sample": run.ms_per_sample,
        "samples_per_s": 1000 / run.ms_per_sample,
    }


def write_results(path: Path, runs: list[Run], optimistic: bool) -> None:
    rows = [
        {name: getattr(run, name) for name in ("name", "features", "fusion", "classifier")}
        | {"n_per_class": run.n_per_class or "all", "seed": run.seed}
        | {name: round(value, 6) for name, value in measures(run).items()}
        | {"split": "segment (optimistic)" if optimistic else "group"}
        for run in runs
    ]
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)


def _cells(runs: list[Run], columns: tuple[str, ...]) -> list[str]:
    if not runs:
        return ["not run", *[""] * (len(columns) - 1)]
    measured, cells = [measures(run) for run in runs], []
    for column in columns:
        values = np.array([one[column] for one in measured])
        if column in COUNTS:
            cells.append(f"{values.mean():,.0f}")
        elif column == "ms_per_sample":
            cells.append(f"{values.mean():.3g}")
        else:
            spread = f" ± {100 * values.std(ddof=1):.1f}" if len(runs) > 1 and column == "accuracy" else ""
            cells.append(f"{100 * values.mean():.1f}{spread}")
    return cells


def preset_tables(preset: Preset, runs: list[Run]) -> list[Table]:
    """The papers' tables, at the largest sample size."""
    last = [run for run in runs if run.n_per_class == runs[-1].n_per_class]
    size = f"At most {last[0].n_per_class} segments a class" if last[0].n_per_class else "All training labels"
    note = f"{USUAL_NOTE} {size}: {last[0].train_segments} segments of {last[0].train_recordings} recordings."
    return [
        Table(
            title,
            ["model", *(TITLES[column] for column in preset.columns)],
            [[row.name, *_cells([run for run in last if run.name == row.name], preset.columns)] for row in rows],
            f"{note} {preset.note}",
        )
        for title, rows in preset.tables.items()
    ]


def grid_table(runs: list[Run]) -> Table:
    columns = ("train_segments", "train_recordings", "accuracy", "macro_f1", "recording_accuracy", "parameters")
    cells: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        cells.setdefault((run.name, str(run.n_per_class or "all")), []).append(run)
    rows = [[*key, *_cells(seeds, columns)] for key, seeds in cells.items()]
    return Table("All configurations", ["head", "per class", *(TITLES[name] for name in columns)], rows, USUAL_NOTE)
