"""Training and scoring on a store's features as they would be scripted with zarr, scikit-learn and torch.

usage: python plain_heads.py train|sweep|evaluate|predict|export|finetune ENTRY [LABELS.csv]

`evaluate`, `predict` and `export` use the weights that `train` leaves in plain.npz.
"""

import csv
import sys

import numpy as np
import zarr

job, entry, labels_path = [*sys.argv[1:], "labels.csv"][:3]
store = zarr.open_group("features.zarr", mode="r")


def labelled(array: str = "features") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, labels and recordings: a file's most active quarter, from 5 to 50 segments, as the toolkit takes."""
    with open(labels_path, encoding="utf-8") as file:
        label_of = {row["file"]: row["label"] for row in csv.DictReader(file)}
    paths, first, count = (
        store[f"recordings/{name}"][:].tolist() for name in ("path", "first_segment", "segment_count")
    )
    activity, recording = store["segments/activity"][:], store["segments/recording"][:]
    spans = [(a, n) for path, a, n in zip(paths, first, count, strict=True) if path in label_of]
    rows = np.concatenate([a + np.argsort(-activity[a : a + n])[: np.clip(n // 4, 5, 50)] for a, n in spans])
    x = store[f"{entry}/{array}"].oindex[rows].astype(np.float32)
    y = np.array([label_of[paths[index]] for index in recording[rows]])
    return x.reshape(len(x), -1) if array == "features" else x, y, recording[rows]


def train() -> None:
    """Ridge with its strength chosen by validation, five folds over recordings, and a last fit. No report."""
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.metrics import classification_report
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x, y, recording = labelled()
    model = make_pipeline(StandardScaler(), RidgeClassifierCV((100, 1000, 10_000)))
    print(classification_report(y, cross_val_predict(model, x, y, groups=recording, cv=GroupKFold(5))))
    scaler, ridge = model.fit(x, y)
    weights, bias = np.atleast_2d(ridge.coef_), np.atleast_1d(ridge.intercept_)
    if len(ridge.classes_) == 2:
        weights, bias = np.r_[-weights, weights], np.r_[-bias, bias]
    weights = (weights / scaler.scale_).T
    np.savez(
        "plain.npz", weights=weights.astype(np.float32), bias=bias - scaler.mean_ @ weights, classes=ridge.classes_
    )


def sweep() -> None:
    """An MLP for each of four sizes and five seeds, for 30 epochs at batch 32. No report."""
    from sklearn.neural_network import MLPClassifier
    from sklearn.preprocessing import StandardScaler

    x, y, recording = labelled()
    test = np.random.default_rng(0).random(recording.max() + 1)[recording] < 1 / 3
    for size in (5, 10, 20, 50):
        for seed in range(5):
            order = np.random.default_rng(seed).permutation(np.flatnonzero(~test))
            rows = np.concatenate([order[y[order] == name][:size] for name in np.unique(y)])
            scaler = StandardScaler().fit(x[rows])
            model = MLPClassifier((128,), batch_size=32, max_iter=30, n_iter_no_change=30, random_state=seed)
            print(model.fit(scaler.transform(x[rows]), y[rows]).score(scaler.transform(x[test]), y[test]))


def evaluate() -> None:
    from sklearn.metrics import classification_report

    (x, y, _), head = labelled(), np.load("plain.npz")
    print(classification_report(y, head["classes"][(x @ head["weights"] + head["bias"]).argmax(axis=1)]))


def predict() -> None:
    head, features = dict(np.load("plain.npz")), store[f"{entry}/features"]
    files = store["recordings/path"][:][store["segments/recording"][:]]
    start_s, end_s = store["segments/start_s"][:], store["segments/end_s"][:]
    with open("plain.csv", "w", encoding="utf-8", newline="") as file:
        for first in range(0, len(files), 8192):
            x = features[rows := slice(first, first + 8192)].astype(np.float32)
            odds = np.exp(x.reshape(len(x), -1) @ head["weights"] + head["bias"])
            label, score = head["classes"][odds.argmax(axis=1)], (odds.max(axis=1) / odds.sum(axis=1)).round(4)
            columns = (column.tolist() for column in (files[rows], start_s[rows], end_s[rows], label, score))
            csv.writer(file).writerows(zip(*columns, strict=True))


def export() -> None:
    import torch

    width, classes = np.load("plain.npz")["weights"].shape
    model = torch.nn.Sequential(torch.nn.Linear(width, classes), torch.nn.Softmax(1)).eval()
    torch.onnx.export(model, (torch.zeros(2, width),), "plain.onnx", dynamic_shapes=({0: "segment"},))


def finetune() -> None:
    """Two epochs of ResNet18 on half of the cached images, each with a validation, and then every image scored."""
    import timm
    import torch

    images, names, _ = labelled("image")
    x, y = torch.tensor(images).expand(-1, 3, -1, -1), torch.tensor(np.unique(names, return_inverse=True)[1])
    model = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=int(y.max()) + 1)
    optimiser, order = torch.optim.Adam(model.parameters(), 1e-4, weight_decay=1e-4), torch.randperm(len(y))
    trained, validated = order[: len(y) * 8 // 15], order[len(y) * 8 // 15 : len(y) * 2 // 3]

    def accuracy(rows: torch.Tensor) -> float:
        with torch.no_grad():
            return (torch.cat([model.eval()(x[part]) for part in rows.split(32)]).argmax(1) == y[rows]).float().mean()

    for _ in range(2):
        for rows in trained.split(32):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model.train()(x[rows]), y[rows]).backward()
            optimiser.step()
        print(accuracy(validated))
    print(accuracy(order))


{each.__name__: each for each in (train, sweep, evaluate, predict, export, finetune)}[job]()
