"""How a network did on the images kept from it: as text, as JSON and as a page."""

import base64
import io
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from scipy import stats

from taut.report import Result
from taut.support.summary import Summary
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.nn import ImageSet, NetClassifier

_HEADER = "class", "test images", "sensitivity", "specificity"
_MISTAKES_SHOWN = 12


def accuracy_interval(right: Array, groups: Array) -> tuple[float, float]:
    """A 95% Clopper-Pearson interval, on the effective number of rows (Korn and Graubard).

    Errors cluster in groups, so many images of a few patients say less than as many separate ones.
    """
    codes, accuracy, n = np.unique(groups, return_inverse=True)[1], right.mean(), len(right)
    if not (freedom := codes.max()):
        return 0.0, 1.0
    variance = np.square(np.bincount(codes, right - accuracy) / n).sum() * (freedom + 1) / freedom
    effective = min(accuracy * (1 - accuracy) / variance, n) if variance else freedom + 1
    effective *= (stats.t.ppf(0.975, n - 1) / stats.t.ppf(0.975, freedom)) ** 2
    hits, misses = effective * accuracy, effective * (1 - accuracy)
    low = stats.beta.ppf(0.025, hits, misses + 1) if hits else 0.0
    return float(low), float(stats.beta.ppf(0.975, hits + 1, misses) if misses else 1.0)


def _share(hits: Array) -> float:
    return float(hits.mean()) if len(hits) else np.nan


def _percent(share: float) -> str:
    return "none tested" if np.isnan(share) else f"{share:.1%}"


def _png(pixels: Array) -> str:
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(png := io.BytesIO(), "PNG")
    return base64.b64encode(png.getvalue()).decode()


@dataclass(eq=False, repr=False)
class ImageResult(Result):
    net: "NetClassifier"
    images: "ImageSet"
    y: Array
    groups: Array | None
    group_name: str | None
    test: Array

    @cached_property
    def _probability(self) -> Array:
        return self.net.predict_proba(self.images.X[self.test]) if len(self.test) else np.empty((0, 1))

    @cached_property
    def _predicted(self) -> Array:
        return self.net.classes_[self._probability.argmax(axis=1)]

    def record(self) -> dict[str, Any]:
        truth, stopping = self.y[self.test], self.net.validation_rows_
        right = self._predicted == truth
        units = np.arange(len(self.y)) if self.groups is None else self.groups
        train = np.setdiff1d(np.arange(len(self.y)), np.r_[self.test, stopping])
        parts = {"train": train, "stopping": stopping, "test": self.test}
        return {
            "model": "cnn",
            "n_rows": len(self.y),
            "image_size": self.images.X.shape[1:3],
            "group": self.group_name,
            "n_images": {name: len(rows) for name, rows in parts.items()},
            "groups": self.group_name and {name: np.unique(units[rows]) for name, rows in parts.items()},
            "epochs": len(self.net.history_["train"]),
            "best_epoch": self.net.best_epoch_,
            "accuracy": _share(right),
            "accuracy_interval": accuracy_interval(right, units[self.test]) if len(right) else None,
            "majority_accuracy": max(_share(truth == name) for name in self.net.classes_),
            "classes": {
                name: {
                    "n_test": int((truth == name).sum()),
                    "sensitivity": _share(right[truth == name]),
                    "specificity": _share(self._predicted[truth != name] != name),
                }
                for name in self.net.classes_.tolist()
            },
        }

    def summary(self) -> Summary:
        record = self.record()
        sizes, (height, width) = record["n_images"], record["image_size"]
        split = "image" if self.group_name is None else repr(self.group_name)
        lines = [
            f"A convolutional network on {len(self.y):,} images of {width} x {height} pixels, "
            f"split by {split}: "
            f"{sizes['train']:,} to train, {sizes['stopping']:,} to stop and {sizes['test']:,} to test.",
            f"Kept epoch {record['best_epoch']} of {record['epochs']}.",
        ]
        if not len(self.test):
            return Summary([*lines, "No image was held out, so the accuracy is not known."])
        (low, high), majority = record["accuracy_interval"], record["majority_accuracy"]
        unseen = "images" if self.group_name is None else f"the {len(record['groups']['test'])} groups"
        lines.append(
            f"Accuracy on {unseen} that neither training nor stopping saw: {record['accuracy']:.1%} "
            f"(95% interval {low:.1%} to {high:.1%})."
        )
        if low <= majority:
            lines.append(
                f"That is not clearly better than always naming the commonest class ({majority:.1%})."
            )
        rows = [
            (name, f"{one['n_test']:,}", _percent(one["sensitivity"]), _percent(one["specificity"]))
            for name, one in record["classes"].items()
        ]
        return Summary(lines, _HEADER, rows)

    def _mistakes(self) -> list[dict[str, str]]:
        wrong = np.flatnonzero(self._predicted != self.y[self.test])
        confidence = self._probability.max(axis=1)
        return [
            {
                "png": _png(self.images.X[self.test[i]]),
                "path": self.images.paths[self.test[i]],
                "truth": str(self.y[self.test[i]]),
                "predicted": str(self._predicted[i]),
            }
            for i in wrong[np.argsort(-confidence[wrong])][:_MISTAKES_SHOWN]
        ]

    def page(self, file: str, command: str) -> str:
        from taut.report.page import figure, render

        net, augment = self.net, self.net.augment
        regularizers = [
            ("L1", f"{net.l1:g}; {net.sparsity_:.0%} of weights are zero"),
            ("L2", f"{net.l2:g}"),
            ("Weight decay", f"{net.weight_decay:g}"),
            ("Dropout", f"{net.dropout:g}"),
            ("Rotation", f"up to {augment.rotate:g}°"),
            ("Flips", augment.flip),
            ("Zoom and shift", f"up to {augment.scale:.0%} and {augment.shift:.0%}"),
            ("Early stopping", f"patience {net.patience}" if net.patience else "off"),
        ]
        return render(
            "images.html",
            title=f"Classifying the images in {file}",
            command=command,
            summary=self.summary(),
            history=figure(net.plot, "Training and validation loss in each epoch"),
            regularizers=regularizers,
            mistakes=self._mistakes(),
        )
