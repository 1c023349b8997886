"""Smooth losses for classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from taut.families.exponential import exp, log1p_exp
from taut.families.family import Family, Hessian
from taut.support.checks import require, require_length
from taut.support.types import Array

MOST_CLASSES = 1000


class ClassFamily(Family):
    """A loss whose target is a class, coded 0, 1, ... in sorted order."""

    has_classes = True
    is_binary: ClassVar[bool] = True
    has_probabilities: ClassVar[bool] = True

    def encode(self, y: Any, n_rows: int) -> tuple[Array, Array]:
        labels = np.asarray(y)
        require_length(labels, n_rows, "y")
        labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
        if labels.ndim != 1:
            raise ValueError(f"y must be one column of classes, but its shape is {labels.shape}.")
        if labels.dtype.kind == "f":
            require(np.isfinite(labels), labels, "y", "finite")
        try:
            classes = np.unique(labels)
        except TypeError:
            kinds = np.array([type(label) is type(labels[0]) and label is not None for label in labels])
            require(kinds, labels, "y", "classes of one type, with none missing")
            raise
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}: at least two are needed.")
        if len(classes) > 2 and self.is_binary:
            raise ValueError(
                f"y has {len(classes)} classes, but {self.name} takes two. "
                "Use the multinomial family, or scikit-learn's OneVsRestClassifier."
            )
        if len(classes) > MOST_CLASSES:
            raise ValueError(f"y has {len(classes)} classes; the limit is {MOST_CLASSES}. Is it a quantity?")
        return np.searchsorted(classes, labels), classes

    def count_outputs(self, y: Array, classes: Array | None) -> int:
        return 1 if self.is_binary or classes is None else len(classes)

    def target(self, y: Array, weights: Array, n_classes: int) -> Array:
        """The sign of each row's class."""
        return 2.0 * y - 1.0


@dataclass(frozen=True)
class Binomial(ClassFamily):
    """Logistic regression. The predictor is the log odds of the second class."""

    name = "binomial"
    is_likelihood = True
    may_diverge = True

    def loss(self, y: Array, eta: Array) -> Array:
        margin = y * eta
        return log1p_exp(-np.abs(margin)) - np.minimum(margin, 0.0)

    def gradient(self, y: Array, eta: Array) -> Array:
        return self.total_gradient(y, eta, np.ones(1))

    def total_gradient(self, y: Array, eta: Array, weights: Array) -> Array:
        odds = exp(y * eta)  # of the true class; in place from here, since this is the solver's hottest line
        odds += 1.0
        return np.divide(-y * weights, odds, out=odds)

    def curvature(self, y: Array, eta: Array) -> Array:
        odds = exp(-np.abs(eta))
        return odds / np.square(1 + odds)

    def mean(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):  # infinite odds against give exactly 0
            return 1 / (np.exp(-eta) + 1)

    def link(self, mean: Array) -> Array:
        return 2 * np.arctanh(mean)  # `mean` is of the signs


@dataclass(frozen=True)
class SquaredHinge(ClassFamily):
    """max(0, 1 - margin)**2, the smooth support vector machine."""

    name = "squared_hinge"
    has_probabilities = False

    def loss(self, y: Array, eta: Array) -> Array:
        return np.square(np.maximum(1 - y * eta, 0.0))

    def gradient(self, y: Array, eta: Array) -> Array:
        return -2 * y * np.maximum(1 - y * eta, 0.0)

    def curvature(self, y: Array, eta: Array) -> Array:
        return 2.0 * (y * eta < 1)

    def link(self, mean: Array) -> Array:
        return mean


def _softmax(eta: Array, exponential: Callable[[Array], Array]) -> Array:
    odds = exponential(eta - eta.max(axis=1, keepdims=True))
    odds *= 1 / odds.sum(axis=1, keepdims=True)
    return odds


class _SoftmaxHessian(Hessian):
    """diag(p) - p p' in each row."""

    def __init__(self, probability: Array, weights: Array) -> None:
        self.probability, self.weighted = probability, probability * weights
        super().__init__(self.weighted * (1 - probability))

    def times(self, direction: Array, rows: slice) -> Array:
        mean = (self.probability[..., rows] * direction).sum(axis=1, keepdims=True)
        return self.weighted[..., rows] * (direction - mean)

    def between(self, output: int, other: int) -> tuple[float, Array] | None:
        if output == other:
            return super().between(output, other)
        return -1.0, self.weighted[0, output] * self.probability[0, other]


@dataclass(frozen=True)
class Multinomial(ClassFamily):
    """Softmax regression, with coefficients for every class. A `grouped` column enters for all or none."""

    grouped: bool = False

    name = "multinomial"
    is_likelihood = True
    is_binary = False
    may_diverge = True

    @property
    def groups_outputs(self) -> bool:
        return self.grouped

    def target(self, y: Array, weights: Array, n_classes: int) -> Array:
        return (y == np.arange(n_classes)[:, None]).astype(float)

    def loss(self, y: Array, eta: Array) -> Array:
        shifted = eta - eta.max(axis=1, keepdims=True)
        return np.log(exp(shifted).sum(axis=1)) - np.einsum("mkn,kn->mn", shifted, y)

    def gradient(self, y: Array, eta: Array) -> Array:
        probability = _softmax(eta, exp)
        probability -= y
        return probability

    def hessian(self, y: Array, eta: Array, weights: Array) -> Hessian:
        return _SoftmaxHessian(_softmax(eta, exp), weights)

    def mean(self, eta: Array) -> Array:
        return _softmax(eta, np.exp)

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log(mean).mean()
