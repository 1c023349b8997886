"""What the solver needs of a loss."""

from typing import Any, ClassVar, Self

import numpy as np

from taut.support.checks import finite_rows
from taut.support.types import Array


class Hessian:
    """The second derivative of the weighted loss in the predictor, for each model of a block."""

    def __init__(self, diagonal: Array) -> None:
        self.diagonal = diagonal

    def times(self, direction: Array, rows: slice) -> Array:
        """The product with a change of the predictor on `rows`."""
        return self.diagonal[..., rows] * direction

    def between(self, output: int, other: int) -> tuple[float, Array] | None:
        """The sign and the row weights that couple two outputs of the first model; `None` if nothing does."""
        if output != other:
            return None
        return 1.0, self.diagonal[0] if self.diagonal.ndim == 2 else self.diagonal[0, output]


class Family:
    """A smooth convex loss. A new one defines `loss`, `gradient` and `curvature`, row by row.

    `eta`, the linear predictor, is (models, rows), and `y` is (rows,). A loss with several outputs has
    `eta` of (models, outputs, rows) and `y` of (outputs, rows). No method may change its arguments.
    """

    name: ClassVar[str] = "custom"
    has_classes: ClassVar[bool] = False
    is_quadratic: ClassVar[bool] = False  # the curvature is 1 everywhere
    is_location: ClassVar[bool] = False  # the loss depends only on y - eta
    couples_rows: ClassVar[bool] = False  # the loss is not a sum over rows
    is_likelihood: ClassVar[bool] = False  # the loss is a negative log-likelihood, with no unknown scale
    has_intercept: ClassVar[bool] = True
    may_diverge: ClassVar[bool] = False  # without a penalty, the minimum can lie at infinity

    def loss(self, y: Array, eta: Array) -> Array:
        """Each row's loss, less its least possible value: half the deviance."""
        raise NotImplementedError

    def gradient(self, y: Array, eta: Array) -> Array:
        """The derivative of `loss` in `eta`, as a new array."""
        raise NotImplementedError

    def curvature(self, y: Array, eta: Array) -> Array:
        """The second derivative of `loss` in `eta`."""
        raise NotImplementedError

    def mean(self, eta: Array) -> Array:
        """The prediction in the units of y: the inverse link."""
        return eta

    def link(self, mean: Array) -> Array:
        """The inverse of `mean`. It only gives the solver its first intercept."""
        return np.zeros_like(mean)

    def first_intercept(self, y: Array, weights: Array, offset: Array | None) -> Array:
        """A guess at the null model, for weights that add up to 1. The solver refines it if need be."""
        link = self.link(np.atleast_1d(y @ weights))
        return link if offset is None else link - offset @ weights

    def check(self, y: Array) -> None:
        """Raise a `ValueError` if `y` is outside the loss's domain."""

    def encode(self, y: Any, n_rows: int) -> tuple[Array, Array | None]:
        """The user's `y` as checked numbers, with rows first, and the classes that they stand for."""
        values = finite_rows(y, n_rows, "y")
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise ValueError(
                f"y must be one column for the {self.name} family, but its shape is {values.shape}."
            )
        self.check(values)
        return values, None

    def count_outputs(self, y: Array, classes: Array | None) -> int:
        """How many linear predictors each row has."""
        return 1

    def learn(self, y: Array, weights: Array) -> Self:
        """This family, with any option that depends on the training rows filled in."""
        return self

    def target(self, y: Array, weights: Array, n_classes: int) -> Any:
        """Encoded `y` as the other methods take it."""
        return np.ascontiguousarray(y.T, np.float64)

    @property
    def groups_outputs(self) -> bool:
        """Whether a column's coefficients for all outputs are penalized as one group."""
        return False

    def total_loss(self, y: Any, eta: Array, weights: Array) -> Array:
        return self.loss(y, eta) @ weights

    def total_gradient(self, y: Any, eta: Array, weights: Array) -> Array:
        gradient = self.gradient(y, eta)
        gradient *= weights
        return gradient

    def hessian(self, y: Any, eta: Array, weights: Array) -> Hessian:
        return Hessian(np.broadcast_to(self.curvature(y, eta), eta.shape) * weights)
