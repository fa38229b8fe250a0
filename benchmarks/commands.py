"""The commands that work on a store, on the audio's own and on synthetic ones of other sizes."""

import argparse
import csv
import math
import os
import shutil
from pathlib import Path

import limits
import numpy as np
from cases import Case, compare, header
from synthetic import labelled_store
from timing import timed, write_songs

import featstore
from featstore import Store
from heads.models.recordings import most_active

FITS = 5  # in rows: five folds of four fifths, and the whole
SWEEP_SIZES, SWEEP_SEEDS, EPOCHS, HIDDEN = (5, 10, 20, 50), 5, 30, 128


def removing(*paths: Path):
    return lambda: [shutil.rmtree(path, ignore_errors=True) for path in paths]


def head_cases(work: Path, entry: str, labelled: int, classes: int) -> dict[str, Case]:
    """`labelled` is the number of segments that labels.csv gives, and that new.csv does."""
    store = Store(work / "features.zarr")
    width, features = math.prod(store.array(f"{entry}/features").shape[1:]), work / "features.zarr" / entry
    fitting = FITS * labelled * width * min(labelled, width) + 2 * labelled * width * classes
    swept = SWEEP_SEEDS * sum(min(size * classes, labelled * 2 / 3) for size in SWEEP_SIZES)
    grid = f"--features {entry} --labels labels.csv"

    def scoring(rows: int) -> limits.Limit:
        share = rows / store.segment_count
        return {"disk": share * limits.read_s(features), "matrix": limits.matrix_s(2 * rows * width * classes)}

    cases = [
        Case(
            "`heads labels`",
            "heads labels labels.csv",
            "heads.read_labels('labels.csv')",
            "plain_labels.py",
        ),
        Case(
            "`heads train`",
            f"heads train {grid}",
            f"heads.train(labels='labels.csv', features={entry!r})",
            f"plain_heads.py train {entry}",
            lambda: {"matrix": limits.matrix_s(fitting)},
        ),
        Case(
            "`heads train --no-report`",
            f"heads train {grid} --no-report",
            f"heads.train(labels='labels.csv', features={entry!r}, report=False)",
            f"plain_heads.py train {entry}",
            lambda: {"matrix": limits.matrix_s(fitting)},
        ),
        Case(
            "`heads sweep --classifier mlp`",
            f"heads sweep {grid} --classifier mlp --device cpu",
            f"heads.sweep(labels='labels.csv', features={entry!r}, classifiers='mlp', device='cpu')",
            f"plain_heads.py sweep {entry}",
            lambda: {"matrix": limits.matrix_s(4 * EPOCHS * swept * HIDDEN * (min(width, 384) + classes))},
            removing(work / "sweep"),
        ),
        Case(
            "`heads evaluate`",
            "heads evaluate --labels new.csv",
            "heads.evaluate('new.csv')",
            f"plain_heads.py evaluate {entry} new.csv",
            lambda: scoring(labelled),
        ),
        Case(
            "`heads predict --store`",
            "heads predict --store features.zarr --out out.csv",
            "heads.write_predictions(heads.predict(store='features.zarr'), 'out.csv')",
            f"plain_heads.py predict {entry}",
            lambda: scoring(store.segment_count),
        ),
        Case(
            "`heads export`",
            "heads export --to head.onnx",
            "heads.export_head(to='head.onnx')",
            f"plain_heads.py export {entry}",
        ),
    ]
    return {case.title.strip("`").removeprefix("heads "): case for case in cases}


def store_cases(work: Path, entry: str) -> list[Case]:
    folder, kept = work / "features.zarr", work / "kept.zarr"
    shutil.copytree(folder, kept, copy_function=os.link)  # links do, as a store's files are only ever replaced

    def restore() -> None:
        shutil.rmtree(folder)
        shutil.copytree(kept, folder, copy_function=os.link)

    def copying() -> limits.Limit:
        return {"disk": limits.copy_s(folder)}

    return [
        Case("`featstore info`", "featstore info", "featstore.Store().info()", f"plain_store.py info {entry}"),
        Case(
            "`featstore verify`",
            "featstore verify",
            "featstore.verify()",
            f"plain_store.py verify {entry}",
            lambda: {"disk": limits.read_s(folder)},
        ),
        Case(
            "`featstore export`",
            "featstore export --to out.h5",
            "featstore.export('out.h5')",
            f"plain_store.py export {entry}",
            copying,
        ),
        Case("`featstore remove`", "featstore remove 0.wav", "featstore.remove('0.wav')", None, reset=restore),
        Case(
            "`featstore compact`",
            "featstore compact",
            "featstore.compact()",
            f"plain_store.py compact {entry}",
            copying,
            lambda: (restore(), featstore.remove(work / "0.wav", folder)),
        ),
    ]


def write_labels(path: Path, labels: dict[str, str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("file", "label"), *labels.items()])


def commands(work: Path, _arguments: argparse.Namespace) -> None:
    """On the audio's own store, labelled by its class folders."""
    shutil.rmtree(work / "features.zarr", ignore_errors=True)
    timed("featstore extract audio --backbone denoised,mel --images --device cpu", work)
    store = Store(work / "features.zarr")
    write_labels(work / "labels.csv", labels := {r.path: Path(r.path).parent.name for r in store.recordings})
    write_songs(work / "clip", 1, 5)
    labelled = sum(len(most_active(store.segments.activity[recording.rows])) for recording in store.recordings)
    cases = head_cases(work, "denoised", labelled, len(set(labels.values())))
    fusing = "heads.train(fusion='sampling', n_per_class=50)"
    tuning = "heads.finetune.finetune(features='mel', epochs=2, out='tuned', device='cpu', report=False)"
    passes = labelled * (2 * (3 * 8 / 15 + 2 / 15) + 1)  # forwards only, where a training step costs three
    header(f"{len(labels)} recordings")
    for case in [
        Case("`featstore --help`", "featstore --help", None, None),
        Case("`featstore extract`, nothing new", "featstore extract", "featstore.extract()", None),
        Case(
            "`heads train --fusion sampling --n-per-class 50`",
            "heads train --fusion sampling --n-per-class 50",
            fusing,
            None,
        ),
        *(cases[name] for name in ("train", "train --no-report", "sweep --classifier mlp", "predict --store")),
        Case(
            "`heads predict`, one 5 s clip",
            "heads predict clip --device cpu",
            "list(heads.predict('clip', device='cpu'))",
            "plain_extract.py spectral clip",
        ),
        Case(
            "`heads finetune --features mel --epochs 2`",
            "heads finetune --features mel --epochs 2 --out tuned --device cpu --no-report",
            f"import heads.finetune; {tuning}",
            "plain_heads.py finetune mel",
            lambda: {"matrix": limits.matrix_s(passes * limits.network_operations(store, "mel"))},
            removing(work / "tuned"),
        ),
    ]:
        compare(case, work)


def sizes(work: Path, _arguments: argparse.Namespace) -> None:
    """On synthetic stores of 1,024 features. As many recordings as are trained on are labelled for `evaluate`."""
    few = ["labels", "train", "evaluate", "predict --store", "export"]
    stores = {  # recordings, their segments, classes, labelled recordings; the heads' commands; whether upkeep too
        "2 classes, 200 segments": ((40, 5, 2, 20), [*few, "sweep --classifier mlp"], True),
        "1,000 classes, 100,000 segments": ((20_000, 5, 1000, 10_000), few, False),
        "20 classes, 1,000,000 segments": ((5000, 200, 20, 100), ["train", "predict --store"], True),
    }
    for index, (title, ((recordings, segments, classes, labelled), names, upkeep)) in enumerate(stores.items()):
        (folder := work / f"size{index}").mkdir()
        labelled_store(folder, recordings, segments, 1024, classes, labelled)
        write_labels(folder / "new.csv", {f"{i}.wav": f"class{i % classes}" for i in range(labelled, 2 * labelled)})
        cases = head_cases(folder, "synthetic", labelled * len(most_active(np.zeros(segments))), classes)
        header(title)
        for case in [*map(cases.get, names), *(store_cases(folder, "synthetic") if upkeep else [])]:
            compare(case, folder)
        shutil.rmtree(folder)
