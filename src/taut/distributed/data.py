"""Data in a Dask array or frame. Nothing is read until the folds are known, so one pass serves all."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.distributed.blocks import Labels, Raw
from taut.distributed.partitions import Aligned, Partitions
from taut.distributed.problem import require_room
from taut.distributed.splits import NO_SPLITS, Census, Dealer, make_splits
from taut.distributed.validation import PartitionedValidation
from taut.families import Family, Hinge, Huber
from taut.linear.data import Data, Validation
from taut.penalties.scaled import ScaledPenalty
from taut.solver.training import Training
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.linear.settings import Settings
    from taut.selection import Metric
    from taut.tables import Encoding, Schema
    from taut.tables.planning import Plan

_INSTEAD = "Fit a sample that fits in memory"


class PartitionedData(Data):
    def __init__(
        self, X: Any, y: Any, family: Family, sample_weight: Any, offset: Any, fit_intercept: bool,
        encoding: "Encoding | None",
    ) -> None:  # fmt: skip
        _require_sum_over_rows(family)
        self.is_frame = hasattr(X, "columns")
        self.width = len(X.columns) if self.is_frame else X.shape[-1]
        if X.ndim != 2 or not self.width > 0:
            raise ValueError("X must have rows, and a known number of columns.")
        if encoding is not None and not self.is_frame:
            raise ValueError("encoding applies only when X is a data frame.")
        if np.ndim(y) == 0 or (offset is not None and np.ndim(offset) == 0):
            raise ValueError(f"{'offset' if np.ndim(y) else 'y'} must have a value for each row of X.")
        self.family, self.fit_intercept, self.has_offset = family, fit_intercept, offset is not None
        self.n_responses = len(y.columns) if hasattr(y, "columns") else (*np.shape(y), 1)[1]
        self.aligned, self.encoding = Aligned(X), encoding
        given = {"y": y, "sample_weight": sample_weight, "offset": offset}
        self._given = [self.aligned.column(values, name) for name, values in given.items()]
        self._surveyed: PartitionedValidation | None = None

    def labels(self, groups: Any = None) -> Partitions:
        y, *others = self._given
        return y.map(partial(Labels.read, self.is_frame), *others, self.aligned.column(groups, "groups"))

    @cached_property
    def census(self) -> Census:
        lengths = self.aligned.X.lengths
        if lengths and sum(lengths) and not self.is_frame and not self.family.has_classes:
            return Census(np.array(lengths)[:, None])
        census = Census.take(self.labels(), self.family.has_classes)
        if census.classes is not None:
            self.family.encode(census.classes, len(census.classes))  # refuses too few or too many
        return census

    @cached_property
    def guess(self) -> "tuple[Plan, Schema]":
        """For a frame, what its first rows show."""
        from taut.distributed.frames import guess_schema

        lengths = self.census.counts.sum(axis=1)
        return guess_schema(self.aligned.X, self.labels(), lengths, self.width, self.encoding)

    @cached_property
    def classes(self) -> Array | None:  # type: ignore[override]
        return self.census.classes

    @cached_property
    def n_rows(self) -> int:  # type: ignore[override]
        return int(self.census.counts.sum())

    @cached_property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        dropped = self.census.dropped
        return (f"Dropped {dropped:,} {'row' if dropped == 1 else 'rows'} with no target.",) * (dropped > 0)

    @cached_property
    def schema(self) -> "Schema | None":  # type: ignore[override]
        return self._survey().schema if self.is_frame else None

    @cached_property
    def n_columns(self) -> int:  # type: ignore[override]
        return self.width if self.schema is None else len(self.schema.feature_names)

    @property
    def weight_total(self) -> tuple[float, bool]:
        total = self._survey().total
        return float(total.weight), total.is_whole

    def require_feasible(self, settings: "Settings", metric: "Metric | None" = None) -> None:
        if metric is not None and metric.of_rows is None:
            raise ValueError(
                f"The metric {metric.name!r} needs all of a fold's predictions in one place. On Dask, "
                "use one that is a mean over rows: deviance, mse, mae, error or brier."
            )
        shapes = (one.shape for one in settings.penalty.candidates())
        if not all(shape.grouped or ScaledPenalty.plain(shape, 1).gives_zeros for shape in shapes):
            width = len(self.guess[1].feature_names) if self.is_frame else self.width
            width = width if settings.factor is None else int((settings.factor < np.inf).sum())
            classes = self.classes if self.family.has_classes else None
            outputs = self.family.count_outputs(np.empty((0, self.n_responses)), classes)
            require_room((width + self.fit_intercept) * outputs)

    def dealt(self, labels: Partitions, deal: Dealer) -> Partitions:
        return self.aligned.X.map(partial(_dealt, self.family, self.classes, deal), labels)

    def _survey(self) -> PartitionedValidation:
        self._surveyed = self._surveyed or PartitionedValidation(self, NO_SPLITS, self.labels())
        return self._surveyed

    def training(self, few_columns: bool = False) -> Training:
        return self._survey().whole()

    def validation(self, cv: Any, groups: Any, random_state: int) -> Validation:
        labels = self.labels(groups)
        splits = make_splits(cv, self.census, labels, groups is not None, random_state)
        self._surveyed = PartitionedValidation(self, splits, labels)
        return self._surveyed


def _dealt(
    family: Family, classes: Array | None, deal: Dealer, index: int, X: Any, labels: Labels
) -> Raw | None:
    X = labels.select(X)
    return Raw(X, labels.rows(family, classes), deal(index, labels)) if len(labels.y) else None


def _require_sum_over_rows(family: Family) -> None:
    if family.couples_rows:
        reason = f"each risk set spans the partitions. {_INSTEAD}"
    elif isinstance(family, Hinge):
        reason = "its solver keeps a variable for each row. Use squared_hinge"
    elif type(family).learn is not Family.learn and not isinstance(family, Huber):
        reason = f"its `learn` method needs all of y in one place. {_INSTEAD}"
    else:
        return
    raise ValueError(f"The {family.name} family cannot be fitted on Dask, because {reason}.")
