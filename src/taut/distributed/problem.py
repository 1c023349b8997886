"""The solver's problem as a sum over partitions, each of which is a problem in memory."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.distributed.blocks import Block, Subset, as_fitted
from taut.distributed.passes import Passes, Request
from taut.distributed.survey import Tally
from taut.families import Family
from taut.solver.problem import LARGEST_GRAM, Costs, Curvature, Evaluation, Problem
from taut.solver.rows import RowProblem
from taut.solver.training import Scaling
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.tables import Schema

_PASS_COST = 1e9  # of reading and scheduling, in the units of `Costs`


class View(NamedTuple):
    """How one set of training rows sees a block."""

    rows: Subset
    family: Family
    scaling: Scaling
    y_shift: Any
    schema: "Schema | None"  # where it fills gaps its own way


def require_room(size: int) -> None:
    if size > LARGEST_GRAM:
        raise ValueError(
            f"The fit needs {size:,} coefficients at once, but on Dask their Hessian must fit on the driver, "
            f"which allows {LARGEST_GRAM:,}. Use fewer columns, or the lasso with larger alphas."
        )


def _weighted(view: View, function: Callable[[RowProblem], Array], block: Block) -> Array | None:
    y, weights, offset, n_outputs = as_fitted(block.rows, view.family.is_location)
    weights = weights * block.within(view.rows)
    if not weights.any():
        return None
    design = block.near_zero(view.schema).standardized(view.scaling)
    y = y - view.y_shift if view.family.is_location else y
    return function(RowProblem(design, view.family, y, weights, offset, n_outputs)) * weights.sum()


def _evaluate(coordinates: Array, coef: Array, everywhere: bool, loss: bool, problem: RowProblem) -> Array:
    gradient, value = problem.evaluate(coordinates, coef, everywhere=everywhere, loss=loss)
    return gradient if value is None else np.column_stack([gradient, value])


def _curve(at: tuple[Array, Array], method: str, arguments: tuple[Any, ...], problem: RowProblem) -> Array:
    return getattr(problem.curvature(*at), method)(*arguments)


class PartitionedProblem(Problem):
    # A pass costs far more than its arithmetic, so it carries many alphas, and every column if that is cheap.
    lanes = 50
    whole_up_to = 500

    def __init__(self, passes: Passes, view: View, tally: Tally) -> None:
        self.passes, self.view, self.tally, self.family = passes, view, tally, view.family
        self.n_rows, self.n_columns, self.n_outputs = tally.n_rows, len(tally.mean), len(tally.target)

    def mean(self, function: Callable[[RowProblem], Array], size: int) -> Array:
        """The weighted mean over partitions of a `function` that returns `size` numbers."""
        total = self.passes.ask(Request(partial(_weighted, self.view, function), 8 * size))
        return total / self.tally.weight

    def first_intercept(self) -> Array:
        return self.family.link(self.tally.target - self.view.y_shift) - self.tally.offset

    def evaluate(
        self, coordinates: Array, coef: Array, *, everywhere: bool = False, loss: bool = False
    ) -> Evaluation:
        require_room(len(coordinates))
        size = len(coef) * (self.n_coordinates if everywhere else len(coordinates))
        values = self.mean(partial(_evaluate, coordinates, coef, everywhere, loss), size)
        return Evaluation(values[:, :-1].copy(), values[:, -1].copy()) if loss else Evaluation(values, None)

    def curvature(self, coordinates: Array, coef: Array) -> Curvature:
        require_room(len(coordinates))
        return _Curvature(self, (coordinates, coef.copy()))

    def sees_all_columns(self, coordinates: Array) -> bool:
        return self.n_coordinates <= max(4 * len(coordinates), self.whole_up_to)

    def costs(self, coordinates: Array) -> Costs:
        size = len(coordinates)
        evaluation = _PASS_COST + self.n_rows * size * self.lanes / 4
        return Costs(evaluation, _PASS_COST + self.n_rows * size**2 / 32)


class _Curvature(Curvature):
    """No worker keeps a Hessian's row weights between passes, so losing one loses nothing."""

    def __init__(self, problem: PartitionedProblem, at: tuple[Array, Array]) -> None:
        self.problem, self.at = problem, at

    def _ask(self, size: int, method: str, *arguments: Any) -> Array:
        return self.problem.mean(partial(_curve, self.at, method, arguments), size)

    def gram(self, coordinates: Array, some: Array | None = None, rough: bool = False) -> Array:
        require_room(len(coordinates))
        size = len(coordinates) * len(coordinates if some is None else some)
        return self._ask(size, "gram", coordinates, some, rough)

    def times(self, coordinates: Array, directions: Array) -> Array:
        return self._ask(directions.size, "times", coordinates, directions)

    def diagonal(self, coordinates: Array) -> Array:
        return self._ask(len(coordinates), "diagonal", coordinates)
