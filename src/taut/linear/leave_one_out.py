"""Scoring a path by leave-one-out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from taut.families import Hinge
from taut.linear.criteria import is_saturated, require_room
from taut.linear.fitter import warn_if_missed
from taut.linear.likelihood import undercounts
from taut.linear.memory import InMemory
from taut.linear.path import Path
from taut.linear.scoring import predictions_of, score_rows
from taut.linear.validation import is_deviance
from taut.selection import Metric, Predictions, resolve_metric
from taut.solver.leave_one_out import exact_for_ridge, in_use, one_newton_step
from taut.solver.path import PathSolver
from taut.solver.problem import Fits
from taut.solver.rows import RowProblem
from taut.support.progress import task
from taut.support.threads import parallel_map
from taut.support.types import Array

_MOST_HELD, _MOST_SCORED = 1 << 23, 1 << 16  # predictions at once; the second keeps them in the cache
_MOST_LEVERAGES = 50_000_000
_MOST_REFITS = 300


def leave_one_out(path: Path, metric: Any) -> tuple[Metric, Array, Array, Array]:
    """The metric, and each alpha's held-out value, that value's standard error and its training value."""
    data, metric = _checked(path), resolve_metric("deviance" if metric is None else metric)
    solver, fits = path.fitter.solver.narrowed(path.fits)
    rows = solver.problem.rows()
    assert rows is not None
    lanes, scores = np.flatnonzero(~is_saturated(path)), np.full((2, len(path)), np.nan)
    if solver.spectrum is None and len(lanes):
        require_room(max(len(in_use(solver, fits.pick(np.array([i])))[0]) for i in lanes), "loo")
    is_loss = is_deviance(metric, path.family)
    train = 2 * path.fits.loss
    if not is_loss:
        train = score_rows(
            rows.design, data.scored_rows, path.family, fits, data.y_shift, metric, False
        ).value
    step, few = (max(most // (data.n_rows * rows.n_outputs), 1) for most in (_MOST_HELD, _MOST_SCORED))
    with task("Leaving out each row", len(lanes)) as advance:
        for some in (lanes[start : start + step] for start in range(0, len(lanes), step)):
            eta = _held_out(solver, data, rows, fits.pick(some), advance)
            for block in (slice(start, start + few) for start in range(0, len(some), few)):
                scores[:, some[block]] = _score(data, rows, eta[block], metric, is_loss)
    return metric, scores[0], scores[1], train


def _checked(path: Path) -> InMemory:
    if not isinstance(path.data, InMemory):
        reason = "the rows in memory"
    elif path.family.couples_rows or isinstance(path.family, Hinge):
        reason = f"a smooth loss that is a sum over rows, which {path.family.name} is not"
    elif undercounts(path):
        reason = (
            f"a fit that moves smoothly with each row, which the {path.penalty.name} penalty does not give"
        )
    elif path.fitter.training.problem.n_rows < 3:
        reason = "at least 3 rows"
    elif path.n_rows * path.data.rows.n_outputs**2 > _MOST_LEVERAGES:
        reason = f"rows times outputs squared to be at most {_MOST_LEVERAGES:,}"
    elif path.classes is not None and np.bincount(path.data.rows.y, path.data.rows.weights > 0).min() < 2:
        raise ValueError("loo needs two rows of every class. Merge or drop so rare a class.")
    else:
        return path.data
    raise ValueError(f"loo without refits needs {reason}. Cross-validate.")


def _held_out(
    solver: PathSolver, data: InMemory, rows: RowProblem, fits: Fits, advance: Callable[[float], None]
) -> Array:
    def approximate(lane: int) -> Array:
        advance(1)
        return one_newton_step(solver, rows, fits.pick(slice(lane, lane + 1)))

    if solver.spectrum is not None:
        eta = exact_for_ridge(solver.spectrum, rows, fits.alphas)
    else:
        eta = np.array([approximate(lane) for lane in range(len(fits.alphas))])
        rows.release()
    eta[..., rows.weights == 0] = 0.0
    is_unknown = np.isnan(eta if eta.ndim == 2 else eta[:, 0])
    if len(alone := np.flatnonzero(is_unknown.any(axis=0))) > _MOST_REFITS:
        raise ValueError(
            f"loo would have to refit for {len(alone):,} rows, which each have some column nearly to "
            f"themselves; the limit is {_MOST_REFITS}. Cross-validation is quicker there."
        )

    def refit(row: int) -> None:
        y, weights, offset, n_outputs = data.rows
        others = RowProblem(
            rows.design, rows.family, y, weights * (np.arange(len(y)) != row), offset, n_outputs
        )
        alphas, at = np.unique(-fits.alphas[is_unknown[:, row]], return_inverse=True)
        found = PathSolver(others, solver.penalty, solver.target.tol).solve(-alphas).pick(at)
        one, own = np.array([row]), data.rows.take(np.array([row]))
        single = RowProblem(
            rows.design.take_rows(one), rows.family, own.y, own.weights, own.offset, n_outputs
        )
        eta[is_unknown[:, row], ..., row] = single.predictor(found.coordinates, found.coef)[..., 0]
        certificates.append(np.array([found.alphas, found.kkt]))

    certificates = [np.empty((2, 0))]
    parallel_map(refit, alone.tolist())
    solved, kkt = np.hstack(certificates)
    warn_if_missed(solved, kkt, solver.target.tol, " with a row left out")
    return eta


def _score(
    data: InMemory, rows: RowProblem, eta: Array, metric: Metric, is_loss: bool
) -> tuple[Array, Array]:
    """As for cross-validation with a fold for each row, where the metric is a mean over rows."""
    family, weights = rows.family, rows.weights
    y, _, offset, _ = data.scored_rows
    if family.is_location and not is_loss:  # it was fitted with its offset and level taken from y
        y, eta = y + data.y_shift, eta if offset is None else eta + offset.T
    if is_loss:
        predictions = Predictions(deviance=2 * family.loss(rows.target, eta))
    else:
        predictions = predictions_of(family, eta, data.y_shift)
    if metric.of_rows is None:
        value, _, se = metric.score(y, predictions, data.rows.weights, only_fold=True)
        assert se is not None
        return value, se
    losses = metric.of_rows(y, predictions)
    mean = losses @ weights
    return mean, np.sqrt(np.square(losses - mean[:, None]) @ weights / (rows.n_rows - 1))
