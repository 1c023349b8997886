"""A training table as a matrix, and as each fold would have encoded it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from taut.support.checks import row_weights
from taut.support.types import Array
from taut.tables.cells import QUANTITIES, Source, Table
from taut.tables.columns import Column, Quantity
from taut.tables.learning import Profile, learn, learn_column, merge, schema_of, summarize_cells
from taut.tables.options import Encoding
from taut.tables.planning import PROSE, Plan, plan_table
from taut.tables.schema import Schema
from taut.tables.terms import assemble, placed


@dataclass(frozen=True, eq=False, repr=False)
class EncodedTable:
    schema: Schema
    plan: Plan
    cells: dict[Source, Any]
    n_rows: int

    @cached_property
    def matrix(self) -> Any:
        """A float64 array, or a CSR array when it is mostly zeros."""
        return self._assemble(self.schema, np.arange(len(self.schema.feature_names)))

    def _assemble(self, schema: Schema, places: Array) -> Any:
        shape = self.n_rows, len(self.schema.feature_names)
        return assemble(placed(schema.terms, places), self.cells, shape)

    @cached_property
    def _with_gaps(self) -> set[Source]:
        return {s for s, values in self.cells.items() if s.kind in QUANTITIES and np.isnan(values).any()}

    @cached_property
    def _learned_from_rows(self) -> dict[Source, Any]:
        """The cells of every column but the plain quantities, which each fold uses as they are."""
        return {
            column.source: self.cells[column.source]
            for column in self.schema.columns
            if not isinstance(column, Quantity)
            or column.degree > 1
            or column.source in self._with_gaps
            or self.schema.interactions
        }

    def relearn(self, weights: Array) -> Any:
        """All rows in the same columns, encoded with only what the rows of positive weight teach.

        `None` if that is `matrix`, but for columns that are constant on those rows.
        """
        if not self._learned_from_rows:
            return None
        fold = self._schema_from(summarize_cells(self._learned_from_rows, weights))
        places = fold.places_in(self.schema)
        lost = np.setdiff1d(np.arange(len(self.schema.feature_names)), places)
        if self._fills(fold) <= self._fills(self.schema) and self._constant(lost, weights > 0):
            return None
        return self._assemble(fold, places)

    def recodings(self, parts: Iterable[Array]) -> list[sparse.csr_array] | None:
        """For each part of the rows, given by its weights: R such that `matrix @ R` is relearned without it.

        With these, folds that fill gaps differently still share one pass over the rows. `None` if there are
        no gaps, or if there are interactions, which are not linear in the fills.
        """
        if not self._with_gaps or self.schema.interactions:
            return None
        profiles = [summarize_cells(self._learned_from_rows, weights) for weights in parts]
        others = (merge(profiles[:k] + profiles[k + 1 :]) for k in range(len(profiles)))
        return [self._schema_from(profile).recoding(self.schema) for profile in others]

    def _schema_from(self, profile: Profile) -> Schema:
        learned: dict[Source, Column | str] = {column.source: column for column in self.schema.columns}
        learned |= {s: learn_column(s, summary, self.plan.encoding) for s, summary in profile.items()}
        return schema_of(self.plan, learned)

    def _fills(self, schema: Schema) -> set[tuple[Source, float]]:
        return {
            (c.source, c.fill)
            for c in schema.columns
            if isinstance(c, Quantity) and c.source in self._with_gaps
        }

    def _constant(self, columns: Array, rows: Array) -> bool:
        if not len(columns):
            return True
        block = self.matrix[:, columns][rows]
        spread = block.max(axis=0) - block.min(axis=0)
        return not (spread.count_nonzero() if sparse.issparse(spread) else spread.any())


def encode(frame: Any, weights: Array | None = None, encoding: Encoding | None = None) -> EncodedTable:
    """Learn a schema from the rows of `frame` that have positive weight, and apply it to all of them."""
    table = Table(frame)
    if not table.n_rows:
        raise ValueError("The table has no rows.")
    weights = row_weights(weights, table.n_rows)
    plan = plan_table(table, None if weights.all() else weights > 0, encoding)
    cells = table.read(plan.sources)
    schema = learn(plan, summarize_cells(cells, weights))
    if schema.columns:
        return EncodedTable(schema, plan, cells, table.n_rows)
    if prose := [name for name, reason in schema.left_out.items() if reason == PROSE]:
        return encode(frame, weights, replace(plan.encoding, text=prose))
    raise ValueError(" ".join(["The table has no column to predict from.", *schema.notes]))
