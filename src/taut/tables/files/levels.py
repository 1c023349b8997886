"""Levels that people typed in more than one way."""

import unicodedata

import polars as pl

from taut.tables.files.table import Table, excerpt

_MOST_LEVELS = 1000  # beyond this a column holds ids or prose, where case can matter
_LONGEST_CODE = 2  # Aa and AA are different genotypes


def few_levels(cells: pl.Series) -> pl.Series | None:
    """The distinct cells, unless they are too many to be levels."""
    if len(cells) > 4 * _MOST_LEVELS and cells.head(2 * _MOST_LEVELS).n_unique() > _MOST_LEVELS:
        return None
    levels = cells.unique().drop_nulls()
    return levels if len(levels) <= _MOST_LEVELS else None


def merge_spellings(table: Table, cells: pl.Series, levels: list[str]) -> pl.Series:
    """Give levels that differ only in case, spacing or a final period their commonest spelling."""
    if max(map(len, levels), default=0) <= _LONGEST_CODE or len(set(map(_folded, levels))) == len(levels):
        return cells
    counts = cells.drop_nulls().alias("level").value_counts().sort(["count", "level"], descending=True)
    commonest: dict[str, str] = {}
    spelling = {level: commonest.setdefault(_folded(level), level) for level in counts["level"]}
    respelt = {level: usual for level, usual in spelling.items() if level != usual}
    level, usual = next(iter(respelt.items()))
    table.notes.append(
        f"{table.first(cells, cells == level)} is read as {excerpt(usual)}. "
        "Such respellings are merged, unless the column is given to --category."
    )
    return cells.replace(respelt)


def _folded(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")
