"""Tables for the terminal."""

from collections.abc import Sequence
from typing import Any

FIGURE_TITLES = {
    "accuracy": "accuracy",
    "macro_precision": "precision",
    "macro_recall": "recall",
    "macro_f1": "F1",
    "top3_accuracy": "top-3",
    "top5_accuracy": "top-5",
}


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]], *, text_columns: int = 1) -> str:
    """The first `text_columns` are set left, and the rest right."""
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(widths[i]) if i < text_columns else cell.rjust(widths[i]) for i, cell in enumerate(row))
        for row in cells
    )


def figures_table(metrics: dict[str, Any]) -> str:
    if not metrics["evaluation"]:
        return "Not evaluated, and scores are not calibrated: no class has a second group to test on."
    rows = [
        [f"per {level}", metrics[level]["count"], *(f"{100 * metrics[level][name]:.1f}" for name in FIGURE_TITLES)]
        for level in ("segment", "recording")
    ]
    table = text_table(["", "count", *FIGURE_TITLES.values()], rows)
    return f"In percent, from {metrics['evaluation']} (precision, recall and F1 are macro averages):\n{table}"
