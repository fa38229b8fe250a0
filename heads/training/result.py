"""What `train` and `finetune` both give, record and write."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from featstore import Store, name_some, write_json
from heads.data.dataset import Dataset
from heads.data.examples import Examples
from heads.head import Head
from heads.metrics import Scored, all_figures
from heads.report.files import remove_report
from heads.score_metrics import Calibrations, score_figures

log = logging.getLogger("heads")


@dataclass(frozen=True)
class Training:
    head: Head
    metrics: dict[str, Any]  # as in metrics.json
    data: Dataset
    trained_on: np.ndarray  # the indices into `data` that the saved head was fitted to
    held_out: Scored | None  # None if no class has two groups

    def save(self, folder: Path, store: Store, *, report: bool) -> None:
        remove_report(folder)
        self.head.save(folder)
        write_json(folder / "metrics.json", self.metrics)
        if report:
            from heads.report.head_report import write_head_report  # matplotlib is slow to import

            write_head_report(folder, store, self)


def seen(store: Store, examples: Examples) -> dict[str, list[str]]:
    """What `evaluate` has to leave out."""
    parts = [examples, examples.absent] if examples.absent else [examples]
    return {
        "recordings": sorted({store.recordings[i].content_hash for part in parts for i in np.unique(part.recording)}),
        "groups": sorted({name for part in parts for i in np.unique(part.group) for name in part.group_names[i]}),
    }


def held_out_metrics(
    classes: list[str], method: str, held_out: Scored | None, whole: Scored | None, calibrations: Calibrations
) -> dict[str, Any]:
    metrics: dict[str, Any] = {"evaluation": method if held_out else None}
    if held_out:
        metrics |= all_figures(held_out) | {"scores": score_figures(held_out, whole, calibrations)}
    if untested := [name for name in classes if name not in metrics.get("segment", {}).get("classes", {})]:
        log.warning("Trained but not evaluated, with no group to test on: %s.", name_some(untested, 20))
    return metrics | {"not_evaluated": untested}
