"""Networks as scikit-learn estimators."""

from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d
from torch import Tensor
from torch.nn import functional

from taut.nn.base import Net
from taut.nn.inputs import Scaling
from taut.support.checks import finite_rows
from taut.support.types import Array
from taut.tuning.rows import Rows


def _logits(outputs: Array) -> Array:
    """A single output is the log odds of the second class."""
    return np.pad(outputs, ((0, 0), (1, 0))) if outputs.shape[1] == 1 else outputs


class NetClassifier(ClassifierMixin, Net):
    """A regularized network for classes: `"mlp"`, `"cnn"`, or your own module that returns logits."""

    _loss_name = "log loss"

    def _check_y(self, y: Any, weights: Array) -> Array:
        y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f":
            finite_rows(y, len(weights), "y")
        if len(y) == len(weights) and len(set(y[weights > 0].tolist())) < 2:
            raise ValueError("y needs at least two classes, but its rows of positive weight have one class.")
        rows = Rows.of(self, weights, y)
        assert rows.classes is not None
        self.classes_ = rows.classes
        return rows.truth

    def _targets(self, y: Array, rows: Array, weights: Array) -> tuple[Tensor, int]:
        return torch.tensor(y, dtype=torch.long), len(self.classes_)

    def _row_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        logits = functional.pad(outputs, (1, 0)) if outputs.shape[1] == 1 else outputs
        return functional.cross_entropy(logits, targets, reduction="none")

    def _response(self, outputs: Array) -> Array:
        return softmax(_logits(outputs), axis=1)

    def _logged_losses(self, outputs: Array, y: Array) -> Array:
        return -log_softmax(_logits(outputs), axis=1)[np.arange(len(y)), y]

    def predict_proba(self, X: Any) -> Array:
        return self._predict(X)

    def predict(self, X: Any) -> Array:
        most_probable = self._predict(X).argmax(axis=1)
        return self.classes_[most_probable]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return super().score(*self._scored(X, y, sample_weight))


class NetRegressor(RegressorMixin, Net):
    """A regularized network for one or several numbers. It learns `y` in standard units."""

    _loss_name = "mean squared error"

    def _check_y(self, y: Any, weights: Array) -> Array:
        y = finite_rows(y, len(weights), "y")
        if y.ndim > 2:
            raise ValueError(f"y must have one or two axes, but its shape is {y.shape}.")
        self.target_shape_ = y.shape[1:]
        return y.reshape(len(y), -1)

    def _targets(self, y: Array, rows: Array, weights: Array) -> tuple[Tensor, int]:
        self.target_scaling_ = Scaling.learn(y, rows, weights) if self.standardize else Scaling.none()
        return self.target_scaling_.batch(y, np.arange(len(y))), y.shape[1]

    def _row_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(outputs, targets, reduction="none").sum(dim=1) / 2

    def _response(self, outputs: Array) -> Array:
        return self.target_scaling_.undo(outputs).reshape(len(outputs), *self.target_shape_)

    def _logged_losses(self, outputs: Array, y: Array) -> Array:
        return np.square(self.target_scaling_.undo(outputs) - y).mean(axis=1)

    def predict(self, X: Any) -> Array:
        return self._predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared."""
        return super().score(*self._scored(X, y, sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
