"""The report of `heads train` and `heads finetune`."""

from pathlib import Path

import numpy as np

from featstore import Store
from heads.report.assessment import assess, size_of
from heads.report.embedding import describe_embedding
from heads.report.page import write_page
from heads.report.plots import plotting
from heads.training.result import Training


def write_head_report(folder: Path, store: Store, training: Training) -> None:
    """Write `folder`/report.html, which needs no other file, and its plots as SVG and PDF in `folder`/plots."""
    head, examples, held_out = training.head, training.data.examples, training.held_out
    trained, among = examples[training.trained_on], np.arange(len(examples))
    if held_out and not np.isin(held_out.examples.group, trained.group).any():
        among = np.flatnonzero(np.isin(examples.row, held_out.examples.row))  # unseen points make the fairer map
    with plotting(folder) as plots:
        assessment = assess(plots, store, held_out, head.calibration) if held_out else None
        embedding = describe_embedding(plots, head.model, head.entries, training.data, among)
    write_page(
        folder,
        "head.html",
        store=store,
        head=head,
        metrics=training.metrics,
        trained=size_of(trained),
        assessment=assessment,
        embedding=embedding,
        points_trained_on=int(np.isin(embedding.shown, training.trained_on).sum()),
        recordings_trained_on=bool(np.isin(examples.recording[embedding.shown], trained.recording).any()),
    )
