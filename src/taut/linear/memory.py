"""Data whose rows are in memory."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.designs import Design, as_design
from taut.families import Family
from taut.linear.data import Data, Validation
from taut.solver.moments import MomentProblem, Moments
from taut.solver.rows import RowProblem
from taut.solver.training import Scaling, Training
from taut.support.matrices import require_finite
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.tables import EncodedTable

# Centring on the fly loses this many times the rounding of a product; for sparse Gram matrices, its square.
# So columns this many SDs from zero are shifted in a copy: sooner if they are sparse, or the copy is small.
_FAR_FROM_ZERO, _FAR_IF_CHEAP, _CHEAP_BYTES = 3e3, 16.0, 1 << 20
_CHEAP_MOMENTS = 300  # columns, whose Gram matrix costs no more than the passes that one fit needs
_LARGEST_MOMENTS = {False: 4000, True: 1200}  # coordinates, for dense and for sparse columns


class Rows(NamedTuple):
    """What goes with each row of X."""

    y: Array
    weights: Array
    offset: Array | None
    n_outputs: int

    def take(self, rows: Array) -> "Rows":
        return Rows(
            self.y[rows],
            self.weights[rows],
            None if self.offset is None else self.offset[rows],
            self.n_outputs,
        )


class Columns(NamedTuple):
    """A design with its weighted moments. The stored columns are the user's less `origin`."""

    design: Design
    origin: Array | float
    mean: Array
    sd: Array

    @classmethod
    def measure(cls, design: Design, origin: Array | float, weights: Array) -> "Columns":
        mean, sd = design.moments(weights)
        is_cheap = design.is_sparse or design.nbytes < _CHEAP_BYTES
        far = np.abs(mean) > (_FAR_IF_CHEAP if is_cheap else _FAR_FROM_ZERO) * sd
        if far.any() and (far := far & (sd > 0)).any():
            design, origin = design.shifted(mean * far), origin + mean * far
            mean, sd = design.moments(weights)
        return cls(design, origin, mean, sd)

    def standardized(self, scaling: Scaling) -> Design:
        return self.design.standardized(scaling.centre - self.origin, scaling.multiplier)


class InMemory(Data):
    def __init__(
        self, matrix: Any, rows: Rows, family: Family, fit_intercept: bool, classes: Array | None,
        strata: Array | None, table: "EncodedTable | None", kept: Array | None,
    ) -> None:  # fmt: skip
        self.family, self.fit_intercept, self.classes, self.strata = family, fit_intercept, classes, strata
        self.table, self.kept, self.has_offset = table, kept, rows.offset is not None
        self.n_rows, self.n_columns = matrix.shape
        if table is not None:
            self.schema = table.schema
        if kept is not None:
            dropped = len(kept) - self.n_rows
            self.notes = (f"Dropped {dropped:,} {'row' if dropped == 1 else 'rows'} with no target.",)
        self.columns = Columns.measure(as_design(matrix), 0.0, rows.weights)
        if not np.isfinite(self.columns.sd).all():
            require_finite(matrix, None if table is None else table.schema.feature_names)
            column = self.column_name(int(np.isfinite(self.columns.sd).argmin()))
            raise ValueError(f"X's column {column} is too large to square. Rescale it.")
        self.rows, self.y_shift = self._near_zero(rows) if family.is_location else (rows, 0.0)
        # A metric such as R squared must see y with its offset still in it.
        is_absorbed = family.is_location and rows.offset is not None
        self.scored_rows = rows._replace(y=rows.y - self.y_shift) if is_absorbed else self.rows
        size = self.n_columns * rows.n_outputs
        is_tall = self.n_columns <= max(1.2 * self.n_rows, 100)
        self.by_moments = (
            family.is_quadratic and is_tall and size <= _LARGEST_MOMENTS[self.columns.design.is_sparse]
        )

    def _near_zero(self, rows: Rows) -> tuple[Rows, Array | float]:
        """Take the offset and a typical value from y, so that residuals keep their digits."""
        y, shift = rows.y if rows.offset is None else rows.y - rows.offset, 0.0
        if self.fit_intercept and self.family.is_quadratic:
            first = y[rows.weights.argmax()]
            shift = first + rows.weights @ (y - first) / rows.weights.sum()  # exact for a constant
        elif self.fit_intercept:
            shift = np.median(y[rows.weights > 0])
        return Rows(y - shift, rows.weights, None, rows.n_outputs), shift

    @cached_property
    def weight_total(self) -> tuple[float, bool]:
        weights = self.rows.weights
        return float(weights.sum()), bool((weights == np.round(weights)).all())

    @property
    def fold_strata(self) -> Array | None:
        """What each fold should get its share of: the classes, or Cox's events."""
        y = self.rows.y
        return y if self.classes is not None else y[:, 1] if self.family.couples_rows else None

    def training(self, few_columns: bool = False) -> Training:
        by_rows = few_columns and self.n_columns > _CHEAP_MOMENTS
        return self.train_on(self.columns, self.rows.weights, "y", by_rows=by_rows)

    def train_on(
        self,
        columns: Columns,
        weights: Array,
        which: str,
        moments: Moments | None = None,
        by_rows: bool = False,
    ) -> Training:
        """The problem for these weights. `which` names those rows of y in an error."""
        y, _, offset, n_outputs = self.rows
        if self.classes is not None:
            present = np.bincount(y, weights, len(self.classes)) > 0
            if not present.all():
                raise ValueError(
                    f"{which} has no row of class {self.classes.tolist()[present.argmin()]!r} "
                    "with a positive weight. Merge or drop so rare a class."
                )
        family = self.family.learn(y, weights)
        scaling = Scaling.of(
            columns.mean + columns.origin, columns.sd, self.fit_intercept or family.couples_rows
        )
        design = columns.standardized(scaling)
        rows = partial(RowProblem, design, family, y, weights, offset, n_outputs)
        if by_rows or not self.by_moments:
            return Training(rows(), scaling, self.y_shift)
        moments = moments or Moments.of(columns.design, y, weights, columns.mean, columns.sd)
        return Training(
            MomentProblem(moments, design.centre, design.multiplier, family, rows), scaling, self.y_shift
        )

    def validation(self, cv: Any, groups: Any, random_state: int) -> Validation:
        from taut.linear.one_pass import OnePassValidation
        from taut.linear.validation import folds_of

        return OnePassValidation.where_possible(self, folds_of(self, cv, groups, random_state))
