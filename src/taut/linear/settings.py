"""The options of a fit, checked, and turned into a penalty on standardized coordinates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.families import Hinge
from taut.kernels.layout import ELASTIC, FACTOR, GROUP_WEIGHT, LOWER, UNIT, UPPER
from taut.linear.data import Data
from taut.penalties import Garrote, GroupLasso, Penalty, RelaxedLasso
from taut.penalties.penalty import Shape
from taut.penalties.reweighted import Reweighted
from taut.penalties.scaled import ScaledPenalty
from taut.solver.training import Training
from taut.support.checks import as_numbers, require_between
from taut.support.errors import unknown
from taut.support.types import Array


@dataclass(frozen=True, eq=False)
class Settings:
    """Per-column values are in the user's units, and `None` where they were not given."""

    penalty: Penalty
    factor: Array | None
    bounds: tuple[Array, Array] | None
    groups: Array | None
    standardize: bool
    fit_intercept: bool
    tol: float

    @classmethod
    def checked(
        cls, data: Data, penalty: Penalty, penalty_factor: Any, bounds: Any, standardize: bool, tol: float
    ) -> "Settings":
        require_between(tol, 0, np.inf, "tol", closed=False)
        if standardize not in (True, False):
            raise ValueError(f"standardize must be True or False, not {standardize!r}.")
        if isinstance(data.family, Hinge) and isinstance(penalty, Reweighted | RelaxedLasso):
            raise ValueError(f"The hinge family cannot take the {penalty.name} penalty.")
        factor = None
        if penalty_factor is not None:
            factor = _per_column(penalty_factor, 1.0, data, "penalty_factor")
            _require(factor >= 0, factor, data, "penalty_factor must be zero or positive")
        limits = None if bounds is None else _bounds(bounds, data)
        groups = _groups(penalty, data) if isinstance(penalty, GroupLasso) else None
        return cls(penalty, factor, limits, groups, bool(standardize), data.fit_intercept, tol)

    def scaled_penalty(self, training: Training) -> ScaledPenalty:
        problem, (_, multiplier, sd) = training.problem, training.scaling
        shape, groups = self.penalty.shape, self.groups
        table = ScaledPenalty.plain(shape, problem.n_columns + 1).table
        columns, live = table[:, :-1], multiplier > 0
        table[FACTOR, -1] = 0.0 if self.fit_intercept and problem.family.has_intercept else np.inf
        if self.factor is not None:
            columns[FACTOR] = self.factor
        if not self.standardize:
            columns[UNIT, live] = multiplier[live]
        elif not self.fit_intercept:  # a constant column has no SD to be penalized by
            columns[FACTOR, (sd == 0) & (columns[FACTOR] < np.inf)] = 0.0
        columns[FACTOR, ~live] = np.inf
        if self.bounds is not None:
            columns[LOWER, live], columns[UPPER, live] = (
                limit[live] / multiplier[live] for limit in self.bounds
            )
        if (
            problem.n_outputs > 1
            and problem.family.groups_outputs
            and groups is None
            and not _is_round(shape)
        ):
            if shape.kind != ELASTIC or isinstance(self.penalty, Garrote):
                family = type(problem.family).__name__
                raise ValueError(
                    f"The {self.penalty.name} penalty has no grouped form. Use {family}(grouped=False)."
                )
            shape, groups = Shape(l2=shape.l2, grouped=shape.l1), np.arange(problem.n_columns)
        if groups is None or not shape.grouped:
            return ScaledPenalty(shape, table.repeat(problem.n_outputs, axis=1))
        return _grouped(shape, table, groups, problem.n_outputs, problem.family.groups_outputs)


def _is_round(shape: Shape) -> bool:
    """Ridge, or nothing: the same whether or not outputs are grouped."""
    return shape.kind == ELASTIC and shape.l1 == 0


def _grouped(
    shape: Shape, table: Array, groups: Array, n_outputs: int, across_outputs: bool
) -> ScaledPenalty:
    limits = table[[LOWER, UPPER]]
    if (np.isfinite(limits) & (limits != 0)).any():
        raise ValueError("With a grouped penalty, bounds can only fix a sign: each must be 0 or infinite.")
    member = (table[FACTOR] > 0) & (table[FACTOR] < np.inf)
    groups = np.append(groups, 0)
    sizes = np.bincount(groups, member)[groups]
    table[GROUP_WEIGHT] = member * shape.grouped * np.sqrt(sizes)
    labels = np.where(member, groups, len(groups) + np.arange(len(groups))).repeat(n_outputs)
    outputs = np.tile(np.arange(n_outputs), len(groups))
    apart = ~member.repeat(n_outputs) | (not across_outputs)
    return ScaledPenalty(shape, table.repeat(n_outputs, axis=1), labels * n_outputs + outputs * apart)


def _require(holds: Array, values: Array, data: Data, rule: str) -> None:
    if not holds.all():
        at = int(holds.argmin())
        raise ValueError(f"{rule}, but for column {data.column_name(at)} it is {values[at]}.")


def _columns_named(name: str, data: Data, argument: str) -> Array:
    """The encoded columns of a variable, or the one that has this name."""
    if data.schema is None:
        raise ValueError(f"{argument} can name columns only when X is a data frame.")
    variables, features = list(data.schema.variable_names), list(data.schema.feature_names)
    if name in variables:
        return np.flatnonzero(np.asarray(data.schema.variables) == variables.index(name))
    if name not in features:
        raise unknown(f"column in {argument}", name, [*variables, *features])
    return np.array([features.index(name)])


def _per_column(given: Any, default: float, data: Data, argument: str) -> Array:
    """One value for all columns, one for each, or a mapping from names."""
    values = np.full(data.n_columns, default)
    is_named = hasattr(given, "to_dict") and all(isinstance(name, str) for name in given.keys())  # noqa: SIM118
    if isinstance(given, Mapping) or is_named:  # a pandas Series is matched by its labels
        for name, value in given.items():
            values[_columns_named(name, data, argument)] = (
                default if value is None else as_numbers(value, argument)
            )
    elif given is not None:
        numbers = as_numbers(given, argument)
        if numbers.shape not in ((), values.shape):
            advice = "" if data.schema is None else " With a data frame, give a mapping from names to values."
            raise ValueError(
                f"{argument} has shape {numbers.shape}, but X has {data.n_columns} columns.{advice}"
            )
        values[:] = numbers
    return values


def _bounds(bounds: Any, data: Data) -> tuple[Array, Array]:
    try:
        if isinstance(bounds, Mapping):
            bounds = [{name: pair[side] for name, pair in bounds.items()} for side in (0, 1)]
        lower, upper = bounds
    except (TypeError, ValueError, IndexError):
        raise ValueError(
            "bounds must be a pair (lower, upper), or a mapping from names to such pairs."
        ) from None
    lower, upper = _per_column(lower, -np.inf, data, "bounds"), _per_column(upper, np.inf, data, "bounds")
    _require(
        lower <= 0, lower, data, "bounds must allow 0, where every path starts: a lower one is at most 0"
    )
    _require(
        upper >= 0, upper, data, "bounds must allow 0, where every path starts: an upper one is at least 0"
    )
    return lower, upper


def _groups(penalty: GroupLasso, data: Data) -> Array:
    if penalty.groups is None:
        if data.schema is None:
            raise ValueError(
                "The group lasso needs groups: pass GroupLasso(groups), with a label for each column."
            )
        return np.unique(data.schema.variables, return_inverse=True)[1]
    if len(penalty.groups) != data.n_columns:
        raise ValueError(
            f"GroupLasso's groups has {len(penalty.groups)} labels, but X has {data.n_columns} columns."
        )
    return np.unique(penalty.groups, return_inverse=True)[1]
