"""The figures in docs/neural-nets.md: python -m benchmarks.nets PART --data DIR"""

import argparse
import json
import math
import resource
import subprocess
import sys
import warnings
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, Dataset

from benchmarks.timing import burst, print_table, race, stopwatch
from taut.nn import Augment, NetClassifier, ablate, read_images
from taut.nn.modules import build
from taut.selection import HoldOut, make_folds

ANY_WAY_UP = Augment(rotate=180, flip="both")


def malaria(options: argparse.Namespace) -> None:
    def rows():
        for seed in options.seeds:
            command = [Path(sys.executable).with_name("taut"), "fit", options.data / "malaria.zip", "--json"]
            command += ["--rotate", "180", "--flip", "both", "--seed", str(seed)]
            seconds, printed = stopwatch(partial(subprocess.check_output, command))
            record = json.loads(printed)
            sick, peak = record["classes"]["Parasitized"], resource.getrusage(resource.RUSAGE_CHILDREN)
            shares = (
                record["accuracy"],
                sick["sensitivity"],
                sick["specificity"],
                *record["accuracy_interval"],
            )
            kept = f"{record['best_epoch']} of {record['epochs']}"
            yield seed, *(f"{share:.2%}" for share in shares), kept, seconds, peak.ru_maxrss * 1024 / 1e9

    header = "seed", "accuracy", "sensitivity", "specificity", "95% from", "to", "epoch", "seconds", "peak GB"
    print_table(header, rows())


def _cells(data: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    images = read_images(data / "malaria.zip")
    index = pl.read_csv(zipfile.ZipFile(data / "malaria.zip").read("index.csv"))
    patients = dict(index.select("path", "patient").iter_rows())
    return images.X, images.y, np.array([patients[path] for path in images.paths])


def ablation(options: argparse.Namespace) -> None:
    X, y, patients = _cells(options.data)
    rng, (train, test) = np.random.default_rng(0), make_folds(HoldOut(0.5), len(y), groups=patients)[0]
    split = rng.choice(train, 1000, replace=False), rng.choice(test, 4000, replace=False)
    strengths = {"l1": 3e-4, "l2": 3e-3, "weight_decay": 1.0, "dropout": 0.3, "augment": ANY_WAY_UP}
    result = ablate(NetClassifier("cnn", **strengths), X, y, cv=[split], groups=patients)
    figure = Figure(figsize=(8.4, 3.6), layout="constrained")
    for ax, metric in zip(figure.subplots(1, 2, sharey=True), ("error", "deviance"), strict=True):
        print(result.scored_by(metric))
        result.scored_by(metric).plot(ax)
    figure.savefig(options.figure, dpi=130)


class _Transformed(Dataset):
    """The usual way, one image at a time: the Pillow calls behind torchvision's transforms."""

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        self.X, self.y = X, y

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        image, (turn, zoom, right, down, *coins) = (
            Image.fromarray(self.X[row]),
            (torch.rand(6) * 2 - 1).tolist(),
        )
        for coin, flip in zip(coins, (ImageOps.mirror, ImageOps.flip), strict=True):
            image = flip(image) if coin > 0 else image
        a, b = (f(turn * math.pi) / (1 + zoom / 10) for f in (math.cos, math.sin))
        affine = a, -b, 32 * (1 - a + b + right / 10), b, a, 32 * (1 - a - b + down / 10)
        image = image.transform(image.size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float().div(255)
        return pixels.sub(0.45).div(0.3), self.y[row]


def _loader_epoch(dataset: Dataset, workers: int, tuned: bool) -> None:
    layout = torch.channels_last if tuned else torch.contiguous_format
    module = build("cnn", (3, 64, 64), 2, None, "auto").to(memory_format=layout)
    optimizer = torch.optim.Adam(module.parameters(), fused=tuned)
    for images, labels in DataLoader(dataset, batch_size=64, shuffle=True, num_workers=workers):
        with torch.autocast("cpu", enabled=tuned):
            loss = torch.nn.functional.cross_entropy(module(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def epoch(options: argparse.Namespace) -> None:
    X, y, _ = _cells(options.data)
    X, y = X[::5], np.unique(y, return_inverse=True)[1][::5]
    net = NetClassifier("cnn", augment=ANY_WAY_UP, epochs=1, patience=None)
    net.fit(X[::4], y[::4])  # imports
    calls = {"taut, a whole `fit`": partial(net.fit, X, y)}
    for workers, tuned in (0, False), (2, False), (0, True):
        name = f"DataLoader, {workers} workers" + ", bfloat16 and channels last" * tuned
        calls[name] = partial(_loader_epoch, _Transformed(X, y), workers, tuned)
    times = race(calls, budget=4.0)
    ours = next(iter(times.values())).seconds
    rows = ((name, timing.seconds, timing.seconds / ours) for name, timing in times.items())
    print_table((f"one epoch of {len(y):,} images", "seconds", "against taut"), rows)


def tables(options: argparse.Namespace) -> None:
    spam, cover = (
        pl.read_csv(options.data / "small/spambase.csv"),
        np.load(options.data / "tall/covtype_15k.npz"),
    )
    sets = {
        "digits": load_digits(return_X_y=True),
        "spambase": (spam.drop("spam").to_numpy(), spam["spam"].to_numpy()),
        "covtype": (cover["X"], cover["y"]),
    }
    models = {
        "NetClassifier()": NetClassifier(),
        "NetClassifier(patience=None)": NetClassifier(patience=None),
        "MLPClassifier()": make_pipeline(StandardScaler(), MLPClassifier(random_state=0)),
    }
    warnings.simplefilter("ignore")  # MLPClassifier reaches its limit of epochs
    NetClassifier(epochs=1).fit(*sets["digits"])  # imports
    folds = StratifiedKFold(3, shuffle=True, random_state=0)

    def rows():
        for name, (X, y) in sets.items():
            times = race(
                {key: partial(cross_val_score, m, X, y, cv=folds) for key, m in models.items()}, budget=3.0
            )
            yield name, *(f"{scores.mean():.2%}, {seconds / 3:.2f} s" for seconds, scores in times.values())

    with threadpool_limits(1, "blas"):  # NumPy's BLAS: MLPClassifier's products are too small for two threads
        print_table(("table", *models), rows())


def predict(options: argparse.Namespace) -> None:
    X = np.random.default_rng(options.seeds[0]).normal(size=(200_000, 50))
    warnings.simplefilter("ignore")
    threadpool_limits(1, "blas")  # its idle threads would spin on the core that PyTorch needs
    models = NetClassifier(epochs=1), MLPClassifier(256, max_iter=1)
    calls = [model.fit(X[:2000], X[:2000, 0] > 0).predict_proba for model in models]

    def rows():
        for n in 100, 20_000, 200_000:
            ours, theirs = (burst(partial(call, X[:n])).seconds * 1e3 for call in calls)
            yield f"{n:,}", ours, theirs, theirs / ours

    print_table(("rows", "NetClassifier, ms", "MLPClassifier, ms", "ratio"), rows())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (malaria, ablation, epoch, tables, predict)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="malaria's splits")
    parser.add_argument("--figure", default="ablation.png", help="where the ablation is drawn")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
