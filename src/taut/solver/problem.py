"""The seam between the solver and the data.

A problem's coordinates are the coefficients of standardized columns, with the intercept as a last column.
With K outputs, coordinate `j * K + k` belongs to column j and output k. The solver works on several
coefficient vectors at once, called lanes: `coef` has a row for each, and a column for each of
`coordinates`, an ascending list outside which all are zero.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from taut.families import Family
from taut.kernels.dense import scattered
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.solver.rows import RowProblem

LARGEST_GRAM = 4500  # coordinates; past this the solver uses only products with the Hessian


class Evaluation(NamedTuple):
    gradient: Array
    loss: Array | None


class Target(NamedTuple):
    """When to stop: a certificate of `tol`, with `floor` as its least divisor."""

    tol: float
    floor: float
    curvature: float  # the loss's, along a standardized column at the null model

    @property
    def goal(self) -> float:
        """Where iterating stops: far enough inside `tol` that a check with other rounding agrees."""
        return 0.7 * self.tol


class Solved(NamedTuple):
    """The first lanes of a block, and their last evaluation if there was one."""

    coef: Array
    evaluation: Evaluation | None  # on the working set, or everywhere


class Costs(NamedTuple):
    """Rough times on a working set, in multiplications by a lane vector."""

    evaluation: float
    gram: float


class Curvature(ABC):
    """The Hessian of the loss at each of some lanes."""

    @abstractmethod
    def gram(self, coordinates: Array, some: Array | None = None, rough: bool = False) -> Array:
        """The first lane's Hessian on `coordinates`, or its rows at the positions `some`. Not to be changed.

        A `rough` one only needs to be close enough for Newton's method to converge.
        """

    @abstractmethod
    def times(self, coordinates: Array, directions: Array) -> Array:
        """Each lane's Hessian times its direction. A single lane serves for all directions."""

    @abstractmethod
    def diagonal(self, coordinates: Array) -> Array:
        """The first lane's diagonal, or a little more."""


class Problem(ABC):
    """A weighted mean loss, as a function of standardized coefficients."""

    family: Family
    n_rows: int  # of positive weight
    n_columns: int
    n_outputs: int
    lanes = 8  # how many alphas to solve together
    whole_up_to = 100  # with no more coordinates than this, a working set saves nothing

    @property
    def n_coordinates(self) -> int:
        return (self.n_columns + 1) * self.n_outputs

    @property
    def intercepts(self) -> Array:
        return np.arange(self.n_coordinates - self.n_outputs, self.n_coordinates)

    @abstractmethod
    def first_intercept(self) -> Array:
        """A guess at the null model's intercept for each output."""

    @abstractmethod
    def evaluate(
        self, coordinates: Array, coef: Array, *, everywhere: bool = False, loss: bool = False
    ) -> Evaluation:
        """Each lane's gradient, on `coordinates` or `everywhere`, and if asked its loss."""

    @abstractmethod
    def curvature(self, coordinates: Array, coef: Array) -> Curvature: ...

    @abstractmethod
    def costs(self, coordinates: Array) -> Costs: ...

    def loss(self, coordinates: Array, coef: Array) -> Array:
        loss = self.evaluate(coordinates, coef, loss=True).loss
        assert loss is not None
        return loss

    def sees_all_columns(self, coordinates: Array) -> bool:
        """Whether a gradient everywhere costs about the same as one on `coordinates`."""
        return False

    def rows(self) -> "RowProblem | None":
        """The same problem with its rows at hand, if they are in memory."""
        return None

    def release(self) -> None:  # noqa: B027
        """Free what was cached for the last working set."""


class Fits(NamedTuple):
    """Solutions on standardized coordinates, one row for each alpha."""

    alphas: Array
    coordinates: Array
    coef: Array
    kkt: Array
    loss: Array

    def pick(self, lanes: slice | Array) -> "Fits":
        return Fits(self.alphas[lanes], self.coordinates, self.coef[lanes], self.kkt[lanes], self.loss[lanes])

    def everywhere(self, problem: Problem) -> Array:
        """`coef` on all of the problem's coordinates."""
        return scattered(self.coef, self.coordinates, problem.n_coordinates)

    @classmethod
    def join(cls, parts: "list[Fits]") -> "Fits":
        if len(parts) == 1:
            return parts[0]
        coordinates = parts[-1].coordinates
        if not all(
            part.coordinates is coordinates or locate(part.coordinates, coordinates)[0].all()
            for part in parts
        ):
            coordinates = np.unique(
                np.concatenate([part.coordinates[part.coef.any(axis=0)] for part in parts])
            )
        return cls(
            np.concatenate([part.alphas for part in parts]),
            coordinates,
            np.concatenate([embed(part.coef, part.coordinates, coordinates) for part in parts]),
            np.concatenate([part.kkt for part in parts]),
            np.concatenate([part.loss for part in parts]),
        )


def locate(wanted: Array, among: Array) -> tuple[Array, Array]:
    """Which of `wanted` are `among` an ascending list, and the positions there of those that are."""
    if not len(among):
        return np.zeros(len(wanted), bool), among
    at = among[:-1].searchsorted(wanted)
    found = among[at] == wanted
    return found, at[found]


def embed(coef: Array, coordinates: Array, into: Array) -> Array:
    """A copy of lanes of `coef` on other coordinates."""
    if coordinates is into:
        return coef.copy()
    found, at = locate(coordinates, into)
    return scattered(coef if len(at) == len(found) else coef.compress(found, axis=1), at, len(into))


def by_output(coef: Array, n_outputs: int) -> Array:
    """Lanes on whole columns, as a vector over those columns for each lane and output."""
    if n_outputs == 1:
        return coef
    turned = coef.reshape(len(coef), -1, n_outputs).swapaxes(1, 2)
    return np.ascontiguousarray(turned).reshape(len(coef) * n_outputs, -1)


def by_column(vectors: Array, n_outputs: int) -> Array:
    """The inverse of `by_output`."""
    if n_outputs == 1:
        return vectors
    turned = vectors.reshape(len(vectors) // n_outputs, n_outputs, -1).swapaxes(1, 2)
    return np.ascontiguousarray(turned).reshape(len(turned), -1)
