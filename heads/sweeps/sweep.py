"""`sweep`: features x fusion x samples per class x seeds, on one test split."""

import logging
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from featstore import DEFAULT_STORE, Store, StrPath, UsageError, encoding_ms, name_some, write_json
from heads.data.dataset import listed
from heads.data.examples import Examples
from heads.data.loading import load_examples, warn_of_unused_absent
from heads.data.splits import Split, draw, draw_absent, fixed_split
from heads.metrics import Scored
from heads.outputs import check_output_folder
from heads.report.files import remove_report
from heads.sweeps.grid import Configuration, cross
from heads.sweeps.presets import PRESETS, Preset
from heads.sweeps.results import Run, Showcase, Sweep
from heads.sweeps.runner import Runner
from heads.sweeps.tables import grid_table, preset_tables, write_results
from heads.training.fit import Sample

log = logging.getLogger("heads")
SETTINGS_FILE = "sweep.json"
USUAL_SIZES = (5, 10, 20, 50)
MOST_RUNS = 20_000


def sweep(
    store: StrPath = DEFAULT_STORE,
    labels: StrPath | None = None,
    *,
    preset: str | None = None,
    features: str | Iterable[str] = (),
    fusions: str | Iterable[str] = (),
    classifiers: str | Iterable[str] = (),
    n_per_class: Iterable[int | None] = (),
    seeds: int = 5,
    split: str = "group",
    class_from: str | None = None,
    group_by: str | None = None,
    complete: bool = False,
    device: str = "auto",
    out: StrPath | None = "sweep",
    report: bool = True,
    progress: bool = False,
) -> Sweep:
    """Fit and test many heads. Run again with the same `out`, it fits only those that are missing.

    Args:
        preset: "sslnet" or "dualstack", in place of `features`, `fusions` and `classifiers`.
        features: Sets of entries, such as ["denoised", "denoised,spectral"].
        n_per_class: Sample sizes, each nested in the next; None is every label. Validation uses no further labels.
        split: "group", or "segment", which puts segments of one recording on both sides and flatters every head.

    >>> sweep(features=["denoised,spectral"], fusions="fixed,shared", n_per_class=[5, 50]).runs[0].scored.figures()
    {'accuracy': 0.43, ...}
    """
    opened, folder = Store(store), None if out is None else Path(out)
    features = [features] if isinstance(features, str) else list(features)
    if preset is None:
        paper, configurations = None, cross(opened, features, listed(fusions), listed(classifiers))
    elif preset not in PRESETS or features or fusions or classifiers:
        raise UsageError(
            f"--preset '{preset}' cannot be run. Choose {' or '.join(PRESETS)}, "
            "with no --features, --fusion or --classifier."
        )
    else:
        paper, configurations = PRESETS[preset], _available(PRESETS[preset], opened)
    sizes = sorted(set(n_per_class) or (paper.n_per_class if paper else USUAL_SIZES), key=lambda n: (n is None, n))
    if min(seeds, *(n for n in sizes if n is not None), 1) < 1 or len(configurations) * len(sizes) * seeds > MOST_RUNS:
        raise UsageError(f"--seeds and --n-per-class start at 1, and a sweep has at most {MOST_RUNS:,} runs.")
    if folder:
        check_output_folder(folder, SETTINGS_FILE)

    entries = list(dict.fromkeys(entry for configuration in configurations for entry in configuration.entries))
    examples, source = load_examples(opened, labels, entries, group_by, class_from=class_from, complete=complete)
    if any(configuration.design.classifier != "ridge" for configuration in configurations):
        warn_of_unused_absent(examples, "the MLPs")
    if split == "segment":  # inner validation must then split by segment too
        examples = _grouped_by_segment(examples)
    chosen, description = _test_split(examples, split)
    log.info("Testing on %s.", description)
    samples = {
        (n, s): Sample(draw(examples, chosen.train, n, s), s, draw_absent(examples, chosen, n, s))
        for n in sizes
        for s in range(seeds)
    }
    if folder:
        write_json(folder / SETTINGS_FILE, {"labels": source, "split": description})

    runner = Runner(opened, examples, chosen, folder and folder / "runs", device)
    fitted = runner.fit_missing(configurations, list(samples.values()))
    for _ in tqdm(fitted, "Fitting", len(configurations), unit="configuration", disable=not progress):
        pass
    runs = []
    for configuration in configurations:
        signatures = {entry: opened.signature(entry) for entry in configuration.entries}
        timed = paper and "ms_per_sample" in paper.columns
        encoder_ms = encoding_ms(signatures, opened.grid.window_s, device) if timed else 0.0
        runs += [_run(runner, configuration, n, sample, encoder_ms) for (n, _), sample in samples.items()]

    tested = set(examples.label[chosen.test])
    result = Sweep(
        source,
        description,
        split == "segment",
        runs,
        preset_tables(paper, runs) if paper else [grid_table(runs)],
        _showcases(runner, configurations, runs, samples[sizes[-1], 0]),
        [name for index, name in enumerate(examples.classes) if index not in tested],
    )
    if folder:
        remove_report(folder)
        write_results(folder / "results.csv", runs, result.optimistic)
        if report:
            from heads.report.sweep_report import write_sweep_report  # matplotlib is slow to import

            write_sweep_report(folder, opened, result)
    return result


def _grouped_by_segment(examples: Examples) -> Examples:
    """A segment with several species is several examples, which must not be parted."""
    absent = examples.absent
    rows = np.r_[examples.row, absent.row] if absent else examples.row
    _, first, segment = np.unique(rows, return_index=True, return_inverse=True)
    group, split, count = first[segment], np.full(len(rows), ""), len(examples)
    absent = absent and replace(absent, group=group[count:], split=split[count:])
    return replace(examples, group=group[:count], split=split[:count], absent=absent)


def _available(preset: Preset, store: Store) -> list[Configuration]:
    needed = dict.fromkeys(entry for configuration in preset.configurations for entry in configuration.entries)
    ready = [c for c in preset.configurations if set(c.entries) <= set(store.entries)]
    if missing := [entry for entry in needed if entry not in store.entries]:
        where = "" if store.name == DEFAULT_STORE else f" --store {shlex.quote(store.name)}"
        line = f"featstore extract{where} --no-denoised {' '.join(f'--backbone {entry}' for entry in missing)}"
        if not ready:
            raise UsageError(f"'{store.name}' lacks the features of this preset. Run:\n{line}")
        log.warning("Rows that need %s are not run. To add them:\n%s", name_some(missing, 8), line)
    return ready


def _test_split(examples: Examples, split: str) -> tuple[Split, str]:
    if split not in ("group", "segment"):
        raise UsageError(f"there is no split by '{split}'. Choose from group, segment.")
    chosen, given = fixed_split(examples), (examples.split == "test").any()
    if chosen is None or not len(chosen.test):
        raise UsageError("no class has a second group or recording to test on. Label more recordings.")
    size = f"{len(chosen.test)} segments of {len(np.unique(examples.recording[chosen.test]))} recordings"
    if split == "segment":
        return chosen, f"{size}, split by segment: training hears the same recordings, so the figures are optimistic"
    return chosen, f"{size}, " + ("the labels' test split" if given else "in groups that training never sees")


def _run(runner: Runner, configuration: Configuration, n: int | None, sample: Sample, encoder_ms: float) -> Run:
    outcome = runner.outcome(configuration, sample)
    assert outcome is not None
    return Run(
        name=configuration.name,
        features=",".join(configuration.entries),
        fusion=configuration.fusion,
        classifier=configuration.design.classifier,
        n_per_class=n,
        seed=sample.seed,
        train_segments=len(sample.rows),
        train_recordings=len(np.unique(runner.examples.recording[sample.rows])),
        parameters=int(outcome["parameters"]),
        ms_per_sample=encoder_ms + float(outcome["ms_per_sample"]),
        scored=Scored(runner.examples[runner.split.test], outcome["logits"]),
    )


def _showcases(runner: Runner, configurations: list[Configuration], runs: list[Run], sample: Sample) -> list[Showcase]:
    """Models are not kept, so the one or two to look inside are fitted again, at the largest size."""
    largest = {
        c: [r for r in runs if (r.name, r.n_per_class) == (c.name, runs[-1].n_per_class)] for c in configurations
    }
    ranked = sorted(configurations, key=lambda c: -np.mean([run.scored.rank == 0 for run in largest[c]]))
    shown = dict.fromkeys([ranked[0], *[c for c in ranked if len(c.entries) > 1][:1]])
    return [
        Showcase(largest[c][0], next(runner.fit([c], [sample]))[0], runner.data(c.entries)[runner.split.test])
        for c in shown
    ]
