"""Schemas for a Dask frame: a guess from its first rows, and what each fold learns differently."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from taut.distributed.blocks import Labels
from taut.distributed.partitions import Partitions
from taut.support.types import Array
from taut.tables import Encoding, Schema
from taut.tables.cells import Source, Table
from taut.tables.columns import Quantity
from taut.tables.learning import learn, summarize_cells
from taut.tables.planning import Plan, plan_table

_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 2_000_000


def guess_schema(
    X: Partitions, labels: Partitions, lengths: Array, width: int, encoding: Encoding | None
) -> tuple[Plan, Schema]:
    """What each column is, going by the same first rows however they are partitioned; and their schema."""
    wanted = int(np.clip(_SAMPLE_CELLS // max(width, 1), 1000, _SAMPLE_ROWS))
    shares = np.diff(np.minimum(np.cumsum([0, *lengths]), wanted))
    heads = X.map(partial(_head, shares), labels)
    return heads.together(partial(_learn_from_sample, encoding), np.flatnonzero(shares))


def _head(shares: Array, index: int, X: Any, labels: Labels) -> tuple[Any, Array]:
    return labels.select(X).head(shares[index]).copy(), labels.weights[: shares[index]]


def _learn_from_sample(encoding: Encoding | None, *heads: tuple[Any, Array]) -> tuple[Plan, Schema]:
    frames, weights = zip(*heads, strict=True)
    table, joined = Table(pd.concat(frames, ignore_index=True)), np.concatenate(weights)
    plan = plan_table(table, joined > 0 if joined.any() else None, encoding)
    return plan, learn(plan, summarize_cells(table.read(plan.sources), joined))


def relearned(schema: Schema) -> list[Source]:
    """Every column but the plain quantities, which each fold uses as they are."""
    return [
        column.source
        for column in schema.columns
        if not isinstance(column, Quantity) or column.degree > 1 or column.gaps or schema.interactions
    ]


def fills(schema: Schema, whole: Schema) -> set[tuple[Source, float]]:
    """What `schema` puts in the gaps of the `whole` table."""
    gappy = {column.source for column in whole.columns if column.gaps}
    return {(c.source, c.fill) for c in schema.columns if isinstance(c, Quantity) and c.source in gappy}


def encodes_alike(guess: Schema, schema: Schema) -> bool:
    return guess.feature_names == schema.feature_names and fills(guess, schema) == fills(schema, schema)
