"""One partition's rows, checked and encoded on the worker that has them."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from taut.designs import Design, as_design
from taut.families import Family
from taut.linear.memory import Columns, Rows
from taut.support.checks import checked_offset, finite_rows, require, require_length
from taut.support.matrices import as_matrix, require_finite
from taut.support.types import Array
from taut.tables.cells import Source, Table
from taut.tables.terms import assemble, placed

if TYPE_CHECKING:
    from taut.tables import Schema


class Labels(NamedTuple):
    """What the user gave for each row of a partition, on the `kept` rows: those that have a target."""

    kept: Array
    y: Array
    weights: Array
    offset: Any
    groups: Any

    @classmethod
    def read(cls, may_drop: bool, _: int, y: Any, weights: Any, offset: Any, groups: Any) -> "Labels":
        kept: Any = np.ones(len(y), bool)
        if may_drop and len(y):
            from pandas import isna

            kept = ~np.asarray(isna(y)).reshape(len(y), -1).any(axis=1)

        def take(values: Any, name: str) -> Any:
            if values is None:
                return None
            require_length(values := np.asarray(values), len(kept), name)
            values = values if kept.all() else values[kept]
            return np.array(values.tolist()) if values.dtype == object else values

        if np.ndim(weights) == 0:
            weights = np.full(len(kept), 1.0 if weights is None else weights)
        weights = finite_rows(take(weights, "sample_weight"), int(kept.sum()), "sample_weight")
        if weights.ndim != 1:
            raise ValueError(f"sample_weight must have one value per row, but its shape is {weights.shape}.")
        require(weights >= 0, weights, "sample_weight", "zero or positive")
        y = take(y, "y")
        y = y[:, 0] if y.shape[1:] == (1,) else y
        return cls(kept, y, weights, take(offset, "offset"), take(groups, "groups"))

    def rows(self, family: Family, classes: Array | None) -> Rows:
        y = family.encode(self.y, len(self.y))[0] if classes is None else classes.searchsorted(self.y)
        n_outputs = family.count_outputs(y, classes)
        return Rows(y, self.weights, checked_offset(self.offset, len(y), n_outputs), n_outputs)

    def select(self, X: Any) -> Any:
        if X.shape[0] != len(self.kept):
            raise ValueError(f"y has {len(self.kept)} rows, but X has {X.shape[0]}. Partition them alike.")
        return X if len(self.y) == len(self.kept) else X[self.kept]


def as_fitted(rows: Rows, is_location: bool) -> Rows:
    """A loss of residuals takes the offset from y, so that they keep their digits."""
    if not is_location or rows.offset is None:
        return rows
    return rows._replace(y=rows.y - rows.offset, offset=None)


class Subset(NamedTuple):
    """Each dealing puts every row in one cell. A subset is the rows in some of its cells."""

    dealing: int
    cells: tuple[int, ...]


class Raw(NamedTuple):
    """A partition's rows with their folds, before X is encoded."""

    X: Any
    rows: Rows
    dealt: Array  # (dealings, rows): the cell of each

    def slices(self, most_cells: int) -> "list[Raw]":
        n_rows = len(self.rows.y)
        count = min(-(-getattr(self.X, "size", 0) // most_cells), n_rows)
        if count <= 1:
            return [self]
        X, edges = getattr(self.X, "iloc", self.X), np.linspace(0, n_rows, count + 1).astype(int)
        return [Raw(X[a:b], self.rows.take(np.arange(a, b)), self.dealt[:, a:b]) for a, b in pairwise(edges)]


def settle(schema: "Schema | None", keep_table: bool, _: int, raw: Raw | None) -> "Block | None":
    """A block that is ready for repeated passes, and holds no more than they need."""
    if raw is None:
        return None
    block = Block.of(raw, schema, [] if schema is None else [column.source for column in schema.columns])
    table = block.table if keep_table else None
    return replace(block, design=None, table=table, columns=block.near_zero(None))


@dataclass(frozen=True, eq=False)
class Block:
    rows: Rows
    dealt: Array
    design: Design | None
    schema: "Schema | None" = None
    table: dict[Source, Any] | None = None  # a frame's columns, while a fold may need them encoded its way
    columns: Columns | None = None  # `design` near zero, for repeated passes

    @classmethod
    def of(cls, raw: Raw, schema: "Schema | None", sources: list[Source]) -> "Block":
        X, rows, dealt = raw
        if schema is None:
            return cls(rows, dealt, as_design(as_matrix(X)))
        block = cls(rows, dealt, None, schema, Table(X).read(sources))
        return replace(block, design=block.encoded(schema)) if schema.columns else block

    def __sizeof__(self) -> int:
        """Dask goes by this when it spills to disk, or moves work to another worker."""
        design = self.columns.design if self.columns else self.design
        return sizeof([*self.rows, self.dealt, self.table]) + (design.nbytes if design else 0)

    def within(self, subset: Subset) -> Array:
        if len(subset.cells) == 1:
            return self.dealt[subset.dealing] == subset.cells[0]
        return np.bincount(subset.cells, minlength=256).astype(bool).take(self.dealt[subset.dealing])

    def encoded(self, fold: "Schema | None") -> Design:
        """In the columns of the whole table, with gaps filled as the `fold`'s own schema fills them."""
        if fold is None or self.schema is None or self.table is None:
            assert self.design is not None
            return self.design
        width = len(self.schema.feature_names)
        places = np.arange(width) if fold is self.schema else fold.places_in(self.schema)
        return as_design(assemble(placed(fold.terms, places), self.table, (len(self.rows.y), width)))

    def measured(self, design: Design, weights: Array) -> Columns:
        columns = Columns.measure(design, 0.0, weights)
        if not np.isfinite(columns.sd).all():
            names = None if self.schema is None else self.schema.feature_names
            require_finite(self.encoded(None).matrix, names)
            column = int(np.isfinite(columns.sd).argmin())
            raise ValueError(f"X's column {repr(names[column]) if names else column} is too large to square.")
        return columns

    def near_zero(self, fold: "Schema | None") -> Columns:
        if fold is None and self.columns is not None:
            return self.columns
        return self.measured(self.encoded(fold), np.ones(len(self.rows.y)))
