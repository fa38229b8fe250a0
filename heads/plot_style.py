"""The look of all plots."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.font_manager import fontManager

from featstore import one_blas_thread

INK, GREY, RULE, ACCENT, AMBER = "#1c2a2e", "#5d6d72", "#dde4e3", "#0b6e69", "#9a5b00"
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#d1402f", "#8458b3", "#56b4e9"),
    *("#e377c2", "#7a4a2b", "#9bb52a", "#222222", "#8d9a9e"),
)
MARKERS = ("o", "^", "s")
LATIN_FONTS = ("Arial", "Liberation Sans", "DejaVu Sans")
OTHER_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Hiragino Sans", "Microsoft YaHei", "Malgun Gothic")
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label may hold dollar signs
    "svg.fonttype": "none",  # text stays text, so the viewer finds a font for any script
    "svg.hashsalt": "heads",  # the same plot gives the same bytes
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "text.hinting": "no_hinting",  # or text is measured narrower than the files draw it, and is cut off
    "savefig.dpi": 200,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
}


@contextmanager
def our_style() -> Iterator[None]:
    """Whatever the user's matplotlibrc says."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = [name for name in (*LATIN_FONTS, *OTHER_FONTS) if name in installed]
    style = STYLE | {"font.family": [*fonts, "sans-serif"]}
    with matplotlib.style.context(style, after_reset=True), one_blas_thread():
        yield
