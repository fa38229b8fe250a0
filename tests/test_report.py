"""The reports as a reader gets them."""

import base64
import io
import os
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import soundfile

from featstore import Store, read_clip
from heads import train
from heads.data.splits import cross_validation, draw
from heads.metrics import Scored
from heads.report.assessment import assess
from heads.report.head_report import write_head_report
from heads.report.plots import plotting
from heads.report.sweep_report import OPTIMISTIC_MARK, write_sweep_report
from heads.sweeps.results import Run, Showcase, Sweep, Table
from heads.training.design import Design
from heads.training.fit import Sample, fit

OUT = Path("out")


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.rows, self.text, self._in_cell = [], [], "", False
        self.feed((OUT / "report.html").read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        if tag == "td":
            self._in_cell = True
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def values(self, tag, attribute):
        return [attributes.get(attribute) for name, attributes in self.tags if name == tag]


def plot_texts(name):
    tree = ElementTree.parse(OUT / "plots" / f"{name}.svg")
    return [element.text for element in tree.iter("{http://www.w3.org/2000/svg}text")]


def plot_files():
    return sorted(path.name for path in (OUT / "plots").iterdir())


def with_errors(training, wrong):
    """Right everywhere but at `wrong`, where the first is the surest."""
    examples = training.held_out.examples
    logits = np.eye(3)[examples.label]
    logits[wrong, (examples.label[wrong] + 1) % 3] = 9 - np.arange(len(wrong))
    return replace(training, held_out=Scored(examples, logits))


def report(training, store=None):
    write_head_report(OUT, store or Store(), training)
    return Page()


def test_head_report_holds_the_figures_the_plots_and_the_sound(project):
    training = with_errors(train(out=None), [4, 30])
    (OUT / "plots").mkdir(parents=True)
    for name in ("learning-curves.pdf", "mine.pdf"):
        (OUT / "plots" / name).touch()
    with matplotlib.rc_context({"text.usetex": True}):  # as a user's matplotlibrc may say
        page = report(training)

    assert "Accuracy per segment 96.3 %" in page.text  # 52 of 54
    assert "Of 54 test segments, 2 went to a wrong class" in page.text
    assert "trained on all of these points" in page.text
    for name in training.head.classes:
        assert [name, "6", "18", "6", "6", "18"] in [row[1:7] for row in page.rows]
    assert plot_files() == ["confusion.pdf", "confusion.svg", "mine.pdf", "tsne.pdf", "tsne.svg"]
    assert {"Before fusion: denoised", "Before fusion: spectral", "After fixed fusion"} <= set(plot_texts("tsne"))
    assert b"/Type3" not in (OUT / "plots/tsne.pdf").read_bytes()
    assert all(attributes["src"].startswith("data:") for _, attributes in page.tags if "src" in attributes)
    assert all((OUT / link).is_file() for link in page.values("a", "href"))
    assert not re.search(r"https?:|url\(|@import", (OUT / "report.html").read_text(encoding="utf-8"))

    store, worst = Store(), training.held_out.examples[np.array([4])]
    path, row = store.audio_path(store.recordings[worst.recording[0]]), worst.row[0]
    original, _ = read_clip(path, store.segments.start_s[row], store.segments.end_s[row])
    first, _second = (base64.b64decode(uri.split(",")[1]) for uri in page.values("audio", "src"))
    assert len(first) < 40_000
    assert np.corrcoef(soundfile.read(io.BytesIO(first))[0][: len(original)], original)[0, 1] > 0.9


def test_audio_that_is_gone_changed_or_damaged_is_noted_and_not_played(project):
    training, store = with_errors(train(features="denoised", out=None), [0, 3, 6, 9]), Store()
    gone, changed, damaged = (store.audio_path(store.recordings[i]) for i in training.held_out.examples.recording[:9:3])
    gone.unlink()
    changed.write_bytes(changed.read_bytes()[:-2])
    stat = damaged.stat()
    damaged.write_bytes(bytes(stat.st_size))
    os.utime(damaged, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # a failing disk leaves the time as it was
    page = report(training, store)  # a new Store would find the audio that this project was copied from
    for reason in ("the file is gone", "the file has changed", "it is not audio"):
        assert f"No audio: {reason}" in page.text
    assert len(page.values("audio", "src")) == 1


@pytest.mark.filterwarnings("error")
def test_labels_stay_text(project):
    names = ['<script src="x">&amp;</script>', r"_$\frac{a$ {{ 7 }}", "ウグイス\x07" + "long" * 100]
    training = train(features="denoised", out=None)
    examples = replace(training.data.examples, classes=names)
    training = replace(
        training,
        head=replace(training.head, classes=names),
        data=replace(training.data, examples=examples),
        held_out=replace(training.held_out, examples=examples),
        metrics=training.metrics | {"trained_on": examples.counts(), "labels": "<b>\udcff.csv"},
    )
    page = report(with_errors(training, [0, 20, 40]))
    assert page.values("script", "src") == [None]
    assert {names[0], names[1], names[2].replace("\x07", "\ufffd")} <= {row[1] for row in page.rows if row}
    assert "<b>\ufffd.csv" in page.text
    for plot in ("confusion", "tsne"):
        assert {names[0], names[1], "ウグイス\ufffdlon…onglong"} <= set(plot_texts(plot))


def test_a_head_that_could_not_be_evaluated_has_no_figures(project):
    page = report(train(features="denoised", group_by="folder", out=None))
    assert "Not evaluated." in page.text and "Accuracy" not in page.text
    assert plot_files() == ["tsne.pdf", "tsne.svg"]


def test_the_map_shows_the_test_split_where_the_labels_have_one(project):
    files = sorted(Path("audio").glob("*/*.wav"))[:12]
    lines = [f"{path},{path.parent.name},{'test' if path.stem == 'take0' else 'train'}" for path in files]
    Path("labels.csv").write_text("\n".join(["file,label,split", *lines]))
    page = report(train(labels="labels.csv", features="denoised", out=None))
    assert "t-SNE of 6 segments" in page.text and "not trained on these points, nor on their recordings" in page.text
    assert "Only 2 groups tested" in page.text and "top-3" not in page.text


def test_many_classes_get_an_overview_and_a_close_up(project):
    examples = train(features="denoised", out=None).data.examples[np.arange(1000) % 54]
    examples = replace(examples, classes=[f"bird {i}" for i in range(200)], label=np.arange(1000) // 5)
    predicted = np.where(examples.label == 150, 7, examples.label)
    with plotting(OUT) as plots:
        confusion = assess(plots, Store(), Scored(examples, np.eye(200)[predicted]), 1.0).confusion
    assert [(pair.true, pair.predicted, pair.segments, pair.share) for pair in confusion.pairs] == [
        ("bird 150", "bird 7", 5, 1.0)
    ]
    assert {text for text in plot_texts("confusion-closest") if "bird" in text} == {"bird 150", "bird 7"}
    assert not any("bird" in text for text in plot_texts("confusion"))


def test_the_head_report_imports_nothing_slow(project):
    code = (
        "import sys, pathlib, featstore, heads, heads.report.head_report as r;"
        "r.write_head_report(pathlib.Path('out'), featstore.Store(), heads.train(out=None));"
        "print(sorted({'torch', 'librosa', 'sklearn', 'matplotlib.pyplot'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def make_sweep(sizes, seeds, optimistic):
    data = train(out=None).data
    split = next(cross_validation(data.examples.label, data.examples.group, 2, seed=0))
    test, runs = data[split.test], []
    examples = replace(test.examples, group=np.arange(len(test))) if optimistic else test.examples
    for n, seed in [(n, seed) for n in sizes for seed in range(seeds)]:
        rows = draw(data.examples, split.train, n, seed)
        (model,) = next(fit(data, [Sample(rows, seed)], [Design()]))
        had = len(rows), len(set(data.examples.recording[rows]))
        for name, logits in {"_<i>$wrong$": -np.eye(3)[examples.label], "fused": model.logits(test.features)}.items():
            scored = Scored(examples, logits)
            runs.append(Run(name, "denoised,spectral", "fixed", "ridge", n, seed, *had, 7683, 0.1, scored))
    table = Table("A <paper>", ["model", "accuracy"], [["<b>LEAF", "not run"]], "Its note.")
    return Sweep(
        "the folders", "half the groups", optimistic, runs, [table], [Showcase(runs[-1], model, test)], ["owl"]
    )


def test_sweep_report_ranks_and_draws_curves_with_the_real_counts(project):
    sweep = make_sweep([2, 50], seeds=2, optimistic=False)
    write_sweep_report(OUT, Store(), sweep)
    page, accuracy = Page(), np.mean([run.scored.figures()["accuracy"] for run in sweep.runs[5::2]])
    assert f"fused comes first, at {100 * accuracy:.1f}%, and leads every other by more than noise" in page.text
    assert "at most 50 segments a class (27 segments of 9 recordings)" in page.text
    assert [(row[1], row[5]) for row in page.rows[1:3]] == [("fused", "best"), ("_<i>$wrong$", "behind")]
    assert ["<b>LEAF", "not run"] in page.rows and "A <paper>" in page.text
    assert "1 class trained but not evaluated, with no group to test on: owl" in page.text
    assert "not trained on these points, nor on their recordings" in page.text
    assert "50 27 9" in " ".join(plot_texts("learning-curves")) and "_<i>$wrong$" in plot_texts("learning-curves")
    assert "badge optimistic" not in page.values("span", "class")


def test_an_optimistic_sweep_is_marked_on_the_page_and_on_every_plot(project):
    write_sweep_report(OUT, Store(), make_sweep([None], seeds=1, optimistic=True))
    page = Page()
    assert "Every figure here is optimistic" in page.text and "other segments of their recordings" in page.text
    assert "Only 9 groups tested" in page.text  # recordings are resampled, not the 27 segments
    assert plot_files()[1::2] == ["confusion.svg", "ranking.svg", "tsne.svg"]
    assert all(OPTIMISTIC_MARK in plot_texts(name) for name in ("confusion", "ranking", "tsne"))
