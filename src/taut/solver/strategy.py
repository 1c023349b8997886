"""The cost model that chooses how to solve on a working set."""

from typing import NamedTuple

from taut.penalties.scaled import ScaledPenalty
from taut.solver.problem import LARGEST_GRAM, Problem
from taut.solver.rows import RowProblem
from taut.support.types import Array

_LARGEST_FACTORS = 2600  # twice the rows, plus the groups: the multipliers' cost grows as the cube of that
_CALL_COST = 300_000  # Python's share of a pass, in the units of `Costs`


class Strategy(NamedTuple):
    matrix_free: bool = False  # conjugate gradients, with no Gram matrix
    gram_in_passes: float = 0.0  # the price of a new Hessian
    rebuilds: bool = False  # a new Hessian costs little more than new columns for the old one
    shares_ridge: bool = False  # exact solves for each lane's ridge would cost more than the passes saved
    by_multipliers: bool = False  # bring a block near its solutions that way first, if it is matrix-free
    trial_passes: float = 0.0  # that one alpha may spend on conjugate gradients before it builds a Hessian


def choose_strategy(problem: Problem, coordinates: Array, penalty: ScaledPenalty) -> Strategy:
    size = len(coordinates)
    if size > LARGEST_GRAM:
        return Strategy(matrix_free=True, by_multipliers=_multipliers_are_cheaper(problem, penalty))
    if size <= 250 and problem.family.is_quadratic:
        return Strategy()
    costs = problem.costs(coordinates)
    pass_cost = costs.evaluation + _CALL_COST + 2 * size**2  # the last term solves each lane
    gram_in_passes = (costs.gram + size**3 / 200) / pass_cost
    return Strategy(
        _products_are_cheaper(problem, penalty, size, size**2 / costs.evaluation),
        gram_in_passes,
        rebuilds=gram_in_passes < 3 and pass_cost > 4 * _CALL_COST,
        shares_ridge=penalty.shape.l2 > 0 and 100 * size**2 > pass_cost,
        by_multipliers=_multipliers_are_cheaper(problem, penalty),
        trial_passes=8 * gram_in_passes * (gram_in_passes > 10 and not penalty.gives_zeros),
    )


def _products_are_cheaper(
    problem: Problem, penalty: ScaledPenalty, size: int, solve_in_passes: float
) -> bool:
    """Whether conjugate gradients beat solves on a Gram matrix, each of which costs that many passes."""
    equations = problem.n_rows * problem.n_outputs
    if penalty.group is not None:  # coordinate descent would need many sweeps
        return size > 250 and solve_in_passes > 0.4
    if not penalty.gives_zeros and size > 400 and (size > 2 * equations or solve_in_passes > 1):
        return True
    if size < 900:
        return False
    # They converge quickly while the coefficients are far fewer than the equations.
    passes = 0.3 if 5 * size < equations else 4.0
    return solve_in_passes > passes * (4 if problem.family.is_quadratic else 1)


def _multipliers_are_cheaper(problem: Problem, penalty: ScaledPenalty) -> bool:
    """With far fewer columns than rows, conjugate gradients need few products anyway."""
    if penalty.group is None or not (isinstance(problem, RowProblem) and problem.family.is_quadratic):
        return False
    n, outputs = problem.design.n_rows, problem.n_outputs
    is_plain = (
        penalty.shape.l1 == 0 and not penalty.has_bounds and (outputs == 1 or problem.family.groups_outputs)
    )
    is_small = 2 * n + int(penalty.group.max()) <= _LARGEST_FACTORS
    return is_plain and is_small and n < 3 * len(penalty.factor) / outputs
