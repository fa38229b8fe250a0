"""Tables for the terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

FIGURE_TITLES = {
    "accuracy": "accuracy",
    "macro_precision": "precision",
    "macro_recall": "recall",
    "macro_f1": "F1",
    "top3_accuracy": "top-3",
    "top5_accuracy": "top-5",
}
SEGMENT_TITLES = {"labelled_segments": "the labelled segments", "all_segments": "all segments of those recordings"}


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """The first column is set left, and the rest right."""
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(cell.rjust(widths[i]) if i else cell.ljust(widths[i]) for i, cell in enumerate(row)) for row in cells
    )


def figures_table(metrics: dict[str, Any]) -> str:
    if not metrics["evaluation"]:
        return "Not evaluated, and scores are not calibrated: no class has a second group to test on."
    rows = [
        [f"per {level}", metrics[level]["count"], *(f"{100 * metrics[level][name]:.1f}" for name in FIGURE_TITLES)]
        for level in ("segment", "recording")
    ]
    table = text_table(["", "count", *FIGURE_TITLES.values()], rows)
    title = f"In percent, from {metrics['evaluation']} (precision, recall and F1 are macro averages):"
    return "\n".join([title, table, *_score_lines(metrics["scores"])])


def _score_lines(scores: dict[str, Any]) -> Iterator[str]:
    if scores["map"] is not None:
        yield f"Per segment: mAP {100 * scores['map']:.1f}, ROC-AUC {100 * scores['roc_auc']:.1f}."
    for key, error in scores["calibration"].items():
        interval = " (95% interval {:.3f} to {:.3f})".format(*error["interval"]) if error["interval"] else ""
        yield f"Expected calibration error over {SEGMENT_TITLES[key]}: {error['ece']:.3f}{interval}."
