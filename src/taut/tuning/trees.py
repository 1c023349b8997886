"""Decision trees: every value from one grown tree."""

from functools import partial
from typing import Any

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from taut.selection import Predictions
from taut.support.types import Array
from taut.tuning.fitting import fit_on
from taut.tuning.pruning import is_nested, overgrown, stand_ins
from taut.tuning.regularizer import (
    Predict,
    Regularizer,
    Shortcut,
    count_grid,
    geometric,
    is_count,
    is_positive,
    is_strength,
    log_grid,
)
from taut.tuning.rows import Rows


def regularizers(model: Any) -> list[Regularizer]:
    return list(tree_regularizers(model, tree_path, releases_gil=True).values())


def tree_regularizers(model: Any, path: Shortcut, releases_gil: bool) -> dict[str, Regularizer]:
    """What trees and forests share. A grid is coarser where each of its values needs a fit."""

    def describe(name: str, grid: Any, larger_is_simpler: bool, **options: Any) -> Regularizer:
        shortcut = path if is_nested(model, name) else None
        sized = partial(grid, 40 if shortcut else 10)
        return Regularizer(name, sized, larger_is_simpler, shortcut, releases_gil=releases_gil, **options)

    gains: dict[str, Any] = {"extend": geometric(0.0), "accepts": is_strength}
    described = [
        describe("ccp_alpha", partial(_gains, model), True, **gains),
        describe("max_depth", _depths, False, accepts=lambda value: value is None or is_count(value)),
        describe("min_impurity_decrease", partial(_gains, model), True, **gains),
        describe("min_samples_split", partial(_sizes, 2), True, amount=_row_count, accepts=_is_split_size),
        describe("min_samples_leaf", partial(_sizes, 1), True, amount=_row_count),
        describe("max_leaf_nodes", _leaf_counts, False, accepts=lambda value: is_count(value) and value > 1),
    ]
    return {regularizer.name: regularizer for regularizer in described}


def _gains(model: Any, count: int, rows: Rows) -> list[float]:
    """From the root's impurity, which no split can gain more than, to a fraction of one row's share."""
    kind = DecisionTreeRegressor if rows.classes is None else DecisionTreeClassifier
    root = kind(criterion=model.criterion, min_samples_split=len(rows) + 1)
    impurity = fit_on(root, rows.with_X(rows.index[:, None])).tree_.impurity[0]
    impurity = impurity if impurity > 0 else 1.0
    return log_grid(impurity, impurity / (20 * len(rows)), count)


def _depths(count: int, rows: Rows) -> list[int | None]:
    return [*count_grid(1, min(len(rows), 40 if count > 10 else 20), count), None]


def _sizes(least: int, count: int, rows: Rows) -> list[int]:
    return count_grid(least, len(rows) * least / 4, count)


def _leaf_counts(count: int, rows: Rows) -> list[int]:
    return count_grid(2, len(rows), count)


def _row_count(value: Any, rows: Rows) -> Any:
    return value * len(rows) if isinstance(value, float) else value


def _is_split_size(value: Any) -> bool:
    return (is_count(value) and value > 1) or (isinstance(value, float) and is_positive(value) and value <= 1)


def node_predictions(tree: Any) -> Array:
    """(nodes, classes) or (nodes, responses)"""
    return tree.value.reshape(tree.node_count, -1)


def as_predictions(outputs: Array, fitted: Any, rows: Rows) -> Predictions:
    if rows.classes is not None:
        return Predictions(probability=rows.aligned(outputs, fitted.classes_))
    return Predictions(mean=outputs[..., 0] if outputs.shape[2] == 1 else outputs)


def tree_path(model: Any, name: str, values: list[Any], train: Rows) -> Predict:
    fitted = fit_on(model, train, **overgrown(name, values, len(train)))
    nodes = stand_ins(fitted.tree_, name, values, model.ccp_alpha, len(train))
    outputs = node_predictions(fitted.tree_)
    return lambda rows: as_predictions(outputs.take(nodes[:, fitted.apply(rows.X)], axis=0), fitted, rows)
