"""Support vector regression: every C from one kernel matrix, each starting from the last."""

from functools import partial
from typing import Any

import numpy as np

from taut.selection import Predictions
from taut.tuning.fitting import changed, fit_on, refit, stacked
from taut.tuning.regularizer import Predict, Regularizer, geometric, is_positive, is_strength, log_grid
from taut.tuning.rows import Rows
from taut.tuning.svm_dual import Machine, kernel_machines
from taut.tuning.svm_kernel import gamma_of, gammas


def regularizers(model: Any) -> list[Regularizer]:
    exact = model.kernel in ("rbf", "poly", "linear") and model.max_iter == -1
    describe = partial(Regularizer, shortcut=_path if exact else None, releases_gil=True)
    return [
        describe("C", _costs, False, extend=_more_costs, accepts=is_positive),
        describe("gamma", gammas, False, amount=gamma_of, accepts=is_positive),
        describe("epsilon", _widths, True, accepts=is_strength),
    ]


def _spread(rows: Rows) -> float:
    return float(np.std(rows.y)) or 1.0


def _costs(rows: Rows) -> list[float]:
    return log_grid(_spread(rows) / 100, _spread(rows) * 10, 7)


def _widths(rows: Rows) -> list[float]:
    return log_grid(_spread(rows), _spread(rows) / 100, 7)


def _more_costs(values: list[float]) -> list[float]:
    """The solver's time grows with C, so the search ends at a thousand times the spread of y."""
    return geometric(values[0] * 1.01e5)(values)


def _path(model: Any, name: str, values: list[float], train: Rows) -> Predict:
    """Each row has two duals: one for lying above the tube, and one for lying below it."""
    if model.tol > _spread(train) / 100:  # tol is in y's units, so where libsvm stops depends on its start
        return refit(model, name, values, train)
    if name != "C":
        paths = [_path(changed(model, {name: value}), "C", [model.C], train) for value in values]
        return lambda rows: stacked([path(rows) for path in paths])
    fit_on(model, Rows(np.eye(2), train.y[[0, -1]], None, None), C=values[0])  # checks the settings and y
    weights = train.row_weights
    live, sides = np.flatnonzero(weights), np.array([[1.0], [-1.0]])
    machine = Machine(live, (sides * weights[live]).ravel(), (train.y[live] - sides * model.epsilon).ravel())
    means = kernel_machines(model, train, [machine], values)
    return lambda rows: Predictions(mean=means(rows)[..., 0])
