"""The report of `heads sweep`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from featstore import Store
from heads.models.scores import fit_gain
from heads.report.assessment import assess, size_of
from heads.report.curves import MOST_CURVES, arrange, describe_step, draw_curves
from heads.report.embedding import describe_embedding
from heads.report.page import write_page
from heads.report.plots import plotting
from heads.report.ranking import MOST_PLOTTED, draw_ranking, rank
from heads.sweeps.results import Run, Sweep

OPTIMISTIC_MARK = "Optimistic: segments of one recording are in both training and test"


def write_sweep_report(folder: Path, store: Store, sweep: Sweep) -> None:
    """Write `folder`/report.html, which needs no other file, and its plots as SVG and PDF in `folder`/plots."""
    runs, best = sweep.runs, sweep.showcases[0].run
    if sweep.optimistic:
        runs, best = [_by_recording(run) for run in runs], _by_recording(best)
    grid, scored = arrange(runs), best.scored
    steps = [describe_step(configurations) for configurations in grid.values()]
    gain = fit_gain(scored.logits, scored.examples.label, size_of(scored.examples).groups)[0]
    inside = sweep.showcases[-1]  # a fusion, if the sweep has one
    with plotting(folder, OPTIMISTIC_MARK if sweep.optimistic else "") as plots:
        rankings = [rank(list(configurations.values())) for configurations in grid.values()]
        names = list(dict.fromkeys(place.runs[0].name for places in reversed(rankings) for place in places))
        ranking_plot = plots.save("ranking", draw_ranking(rankings[-1])) if len(rankings[-1]) > 1 else None
        curves = plots.save("learning-curves", draw_curves(steps, names[:MOST_CURVES])) if len(steps) > 1 else None
        assessment = assess(plots, store, scored, gain)
        entries, everything = inside.run.features.split(","), np.arange(len(inside.test))
        embedding = describe_embedding(plots, inside.model, entries, inside.test, everything)
    write_page(
        folder,
        "sweep.html",
        store=store,
        sweep=sweep,
        names=names,
        steps=steps,
        rankings=rankings,
        ranking_plot=ranking_plot,
        curves=curves,
        most_curves=MOST_CURVES,
        most_ranked=MOST_PLOTTED,
        best=best,
        assessment=assessment,
        inside=inside.run,
        embedding=embedding,
    )


def _by_recording(run: Run) -> Run:
    """A split by segment makes each segment a group; resampling those would make the intervals too narrow as well."""
    examples = replace(run.scored.examples, group=run.scored.examples.recording)
    return replace(run, scored=replace(run.scored, examples=examples))
