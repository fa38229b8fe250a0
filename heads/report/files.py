"""The files that make up a report."""

from pathlib import Path

REPORT_FILE, PLOTS_FOLDER = "report.html", "plots"
PLOT_NAMES = ("confusion", "confusion-closest", "tsne", "learning-curves", "ranking")
FORMATS = ("svg", "pdf")


def remove_report(folder: Path) -> None:
    """An earlier report must not stand beside new results."""
    (folder / REPORT_FILE).unlink(missing_ok=True)
    for name in PLOT_NAMES:
        for suffix in FORMATS:
            (folder / PLOTS_FOLDER / f"{name}.{suffix}").unlink(missing_ok=True)
