"""Random forests and extra trees: any number of trees from one forest, and out-of-bag predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from taut.selection import Predictions
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array
from taut.tuning.fitting import fit_on
from taut.tuning.pruning import is_nested, overgrown, stand_ins
from taut.tuning.regularizer import Regularizer, count_grid, is_count
from taut.tuning.rows import Rows
from taut.tuning.trees import as_predictions, node_predictions, tree_regularizers


def regularizers(model: Any) -> list[Regularizer]:
    shared = tree_regularizers(model, forest_path, releases_gil=False)
    sizes = count_grid(5, max(model.n_estimators, 300), 25) if is_count(model.n_estimators) else ()
    return [
        shared.pop("min_samples_leaf"),
        *shared.values(),
        Regularizer(
            "max_features", lambda rows: count_grid(1, rows.X.shape[1], 8), False, amount=_column_count
        ),
        Regularizer("n_estimators", sizes, False, forest_path, accepts=is_count, fit_ahead=True),
    ]


def _column_count(value: Any, rows: Rows) -> Any:
    width = rows.X.shape[1]
    named = {"sqrt": np.sqrt(width), "log2": np.log2(width), None: width}
    return value * width if isinstance(value, float) else named.get(value, value)


@dataclass
class _Forest:
    """The forests for `values` that lie within the `fitted` one."""

    fitted: Any
    name: str
    values: list[Any]
    ccp_alpha: float | None  # None if the trees are to be left as they are
    n_rows: int

    @cached_property
    def in_bag(self) -> Array:
        if not self.fitted.bootstrap:
            raise ValueError("cv='oob' needs bootstrap=True: without it every tree has seen every row.")
        drawn = np.zeros((len(self.fitted.estimators_), self.n_rows), bool)
        for seen, sample in zip(drawn, self.fitted.estimators_samples_, strict=True):
            seen[sample] = True
        return drawn

    def out_of_bag(self, rows: Rows) -> Predictions:
        """Predict training rows, each by the trees that did not see it."""
        return self(rows, ~self.in_bag[:, rows.index])

    def __call__(self, rows: Rows, votes: Array | None = None) -> Predictions:
        trees, leaves = [one.tree_ for one in self.fitted.estimators_], self.fitted.apply(rows.X).T
        votes = np.ones(leaves.shape, bool) if votes is None else votes
        sizes = self.values if self.name == "n_estimators" else [len(trees)]
        total, means = np.zeros(1), {}
        for size, tree in enumerate(trees, 1):
            stop_if_cancelled()
            nodes = leaves[size - 1][None]
            if self.ccp_alpha is not None:
                nodes = stand_ins(tree, self.name, self.values, self.ccp_alpha, self.n_rows)[:, nodes[0]]
            total = total + node_predictions(tree).take(nodes, axis=0) * votes[size - 1, :, None]
            if size in sizes:
                count = votes[:size].sum(axis=0)[:, None]
                means[size] = np.where(count > 0, total / np.maximum(count, 1), node_predictions(trees[0])[0])
        return as_predictions(np.concatenate([means[size] for size in sizes]), self.fitted, rows)


def forest_path(model: Any, name: str, values: list[Any], train: Rows) -> _Forest:
    """Takes several values of the number of trees or of a nested limit, and one value of anything else."""
    if len(values) > 1 and is_nested(model, name):
        fitted = fit_on(model, train, **overgrown(name, values, len(train)))
        return _Forest(fitted, name, values, model.ccp_alpha, len(train))
    return _Forest(fit_on(model, train, **{name: max(values)}), name, values, None, len(train))
