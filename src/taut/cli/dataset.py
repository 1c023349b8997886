"""A file's columns in their roles: target, weights, offset, groups and predictors."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from taut.cli.options import Source
from taut.cli.parsing import Names, refuse_unused
from taut.families.classes import MOST_CLASSES
from taut.support.types import Array
from taut.tables import Encoding
from taut.tables.files import SparseTable, Table, find_column, find_columns, read_table

_ROLES = "start", "weight", "offset", "exposure", "group", "strata"


@dataclass
class Dataset:
    X: Any  # a Polars frame, or a CSR matrix from svmlight
    y: Array
    targets: list[str]
    family: str  # the one that the target suggests
    reason: str
    weights: Array | None = None
    offset: Array | None = None
    groups: Array | None = None
    strata: Array | None = None
    encoding: Encoding | None = None
    distinct: Array | None = None  # the target's values, where X and the rest are Dask collections
    notes: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)  # of the file's columns that are not in X
    metadata: dict[str, Any] = field(default_factory=dict)  # what `taut predict` needs to read the next file

    @property
    def seen(self) -> Array:
        """Values of the target, in memory, among which are all its classes."""
        return self.y if self.distinct is None else self.distinct

    def arguments(self) -> dict[str, Any]:
        """As `fit_path` takes them."""
        same = {name: getattr(self, name) for name in ("X", "y", "offset", "strata", "encoding")}
        return same | {"sample_weight": self.weights}


def load_dataset(source: Source) -> Dataset:
    """Read the file, and drop the rows that have no target."""
    table = read_table(
        source.file, source.reading(), kinds=source.kinds(), drop=source.drop, targets=source.target
    )
    return _from_svmlight(table, source) if isinstance(table, SparseTable) else from_table(table, source)


def _from_svmlight(table: SparseTable, source: Source) -> Dataset:
    refuse_unused(source, "for svmlight, where each line starts with its target")
    family, reason = suggested_family(pl.Series("the target", table.target), exposure=False)
    y = table.target.astype(np.int64) if (table.target % 1 == 0).all() else table.target
    notes = [] if table.groups is None else ["Rows that share a qid stay in one fold."]
    return Dataset(table.matrix, y, ["the target"], family, reason, groups=table.groups, notes=notes)


def from_table(table: Table, source: Source) -> Dataset:
    names = table.frame.columns
    targets, event = _targets(source, [*names, *table.dropped])
    if absent := [name for name in targets if name not in names]:
        raise ValueError(f"Column {absent[0]!r} is a target, so it cannot be dropped.")
    roles = _roles(source, targets[1:] if source.start else targets, names)
    named = {role: name for name, role in roles.items()}
    _drop_rows_without(table, targets)
    y, family, reason = _response(table, source, targets, event)
    used = [at for at, name in enumerate(names) if name not in roles and name not in table.dropped]
    X = table.frame[:, used]
    if not X.width:
        raise ValueError(f"{source.file} has no column to predict from.")
    groups, strata = (filled(table, named.get(role)) for role in ("group", "strata"))
    # Codes that never repeat are ids, which the encoder leaves out unless it is told that they are levels.
    levels = {name: "category" for name in table.codes if table.frame[name].n_unique() < 0.9 * X.height}
    return Dataset(
        X, y, targets, family, reason,
        weights=weights_of(table, named.get("weight")),
        offset=offset_of(table, named.get("offset"), named.get("exposure")),
        groups=None if groups is None else groups.cast(pl.String).rank("dense").to_numpy(),
        strata=None if strata is None else strata.cast(pl.String).to_numpy().astype(str),
        encoding=_encoding(source, X, table.kinds | levels),
        notes=table.notes,
        roles=dict.fromkeys(table.dropped, "dropped") | roles,
        metadata={"targets": targets, "reading": vars(table.reading)}
        | {role: named[role] for role in ("offset", "exposure") if role in named},
    )  # fmt: skip


def _targets(source: Source, names: list[str]) -> tuple[list[str], str | None]:
    """The target columns (for survival: any start, time and event), and any value that marks an event."""
    targets = [found for given in source.target for found in find_columns(given, names)]
    if not source.is_survival:
        if not targets:
            shown = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
            raise ValueError(f"Say what to predict with --target. The columns are {shown}.")
        if source.start or source.strata:
            raise ValueError("--start and --strata are for survival: give --time and --event too.")
        return targets, None
    event, value = source.event, None
    if event and event not in names and "=" in event:
        event, value = event.split("=", 1)
    pair = [name and find_column(name, names) for name in (source.time, event)]
    spare = [name for name in targets if name not in pair]  # --target may stand in for either
    if len(spare) != pair.count(None):
        raise ValueError("Survival needs one --time and one --event column, and no other target.")
    start = [find_column(source.start, names)] if source.start else []
    return [*start, *(name or spare[0] for name in pair)], value


def _roles(source: Source, targets: list[str], names: list[str]) -> dict[str, str]:
    roles: dict[str, str] = {}
    others = [(getattr(source, role), role) for role in _ROLES]
    for given, role in [*((name, "target") for name in targets), *others]:
        if given is None:
            continue
        if (name := find_column(given, names)) in roles:
            twice = f"the {role} twice" if role == roles[name] else f"both the {roles[name]} and the {role}"
            raise ValueError(f"Column {name!r} cannot be {twice}.")
        roles[name] = role
    return roles


def has_targets(table: Table, targets: list[str]) -> pl.Series:
    return pl.Series(np.all([table.frame[name].is_not_null().to_numpy() for name in targets], axis=0))


def dropped_note(count: int, targets: list[str]) -> str:
    return f"Dropped {count:,} row{'s' * (count > 1)} with no value of {' or '.join(map(repr, targets))}."


def _drop_rows_without(table: Table, targets: list[str]) -> None:
    present = has_targets(table, targets)
    if not present.any():
        raise ValueError(f"No row has a value of {' or '.join(map(repr, targets))}.")
    if count := len(present) - int(present.sum()):
        table.notes.append(dropped_note(count, targets))
        table.keep(present)


def _response(table: Table, source: Source, targets: list[str], event: str | None) -> tuple[Array, str, str]:
    columns = [table.frame[name] for name in targets]
    if source.is_survival:
        return _survival(table, columns, event), "cox", "there are a time and an event"
    if len(columns) > 1:
        return _numbers(table, columns), "gaussian", "there are several targets"
    target = columns[0]
    if target.dtype.is_temporal() or target.dtype.is_nested():
        raise ValueError(f"The target {target.name!r} must hold numbers or classes, not {target.dtype}.")
    is_text = not target.dtype.is_numeric() and target.dtype != pl.Boolean
    family, reason = suggested_family(target, source.exposure is not None)
    return target.cast(pl.String).to_numpy().astype(str) if is_text else target.to_numpy(), family, reason


def _numbers(table: Table, columns: list[pl.Series]) -> Array:
    for column in columns:
        _require(table, column, column.is_not_null() & column.dtype.is_numeric(), "a number")
    return np.column_stack([column.cast(pl.Float64).to_numpy() for column in columns])


def _survival(table: Table, columns: list[pl.Series], event: str | None) -> Array:
    *start, time, happened = columns
    y = _numbers(table, [*start, time, _events(table, happened, event)])
    _require(table, time, time >= 0, "zero or positive, as a time")
    if start:
        _require(table, start[0], start[0] < time, f"before that row's {time.name!r}")
    return y


def suggested_family(target: pl.Series, exposure: bool) -> tuple[str, str]:
    count, name = target.n_unique(), target.name if target.name == "the target" else repr(target.name)
    if exposure and target.dtype.is_numeric():
        if target.dtype.is_integer():
            return "poisson", f"{name} holds counts, with an exposure"
        return "tweedie", f"{name} holds amounts, with an exposure"
    if count == 2 and not (target.dtype.is_float() and (target % 1 != 0).any()):
        return "binomial", f"{name} has two values"
    if target.dtype.is_numeric():
        return "gaussian", f"{name} holds numbers"
    if count > MOST_CLASSES or (count > 10 and 2 * count > len(target)):
        raise ValueError(
            f"The target {name} has {count:,} different values in {len(target):,} rows, such as "
            f"{str(target[0])[:60]!r}. They are not numbers, and too many to be classes."
        )
    return "multinomial", f"{name} has {count} classes"


def _events(table: Table, column: pl.Series, value: str | None) -> pl.Series:
    text = column.cast(pl.String).str.to_lowercase()
    if value is None:
        known = text.is_in(["0", "1", "true", "false", "yes", "no"])
        _require(
            table, column, known, f"0 or 1 (or say which value is the event: --event {column.name}=VALUE)"
        )
    happened = text.is_in(["1", "true", "yes"] if value is None else [value.lower()])
    if value is not None and not happened.any():
        raise ValueError(f"--event: no row of {column.name!r} holds {value!r}.")
    return happened.cast(pl.Int8)


def _require(table: Table, column: pl.Series, holds: pl.Series, rule: str) -> None:
    if not holds.all():
        raise ValueError(f"{table.first(column, ~holds)} must be {rule}.")


def filled(table: Table, name: str | None) -> pl.Series | None:
    if name is None:
        return None
    column = table.frame[name]
    if column.has_nulls():
        raise ValueError(
            f"{table.place(column.is_null().arg_true()[0])} has no value of {name!r}, and needs one."
        )
    return column


def weights_of(table: Table, name: str | None) -> Array | None:
    if (weights := filled(table, name)) is None:
        return None
    _require(table, weights, weights >= 0, "zero or positive")
    return weights.to_numpy()


def offset_of(table: Table, offset: str | None, exposure: str | None) -> Array | None:
    """The sum of the `offset` column and the log of the `exposure` column."""
    parts = []
    if (column := filled(table, offset)) is not None:
        parts.append(column.cast(pl.Float64).to_numpy())
    if (column := filled(table, exposure)) is not None:
        _require(table, column, column > 0, "positive, as an exposure")
        parts.append(np.log(column.cast(pl.Float64).to_numpy()))
    return np.sum(parts, axis=0) if parts else None


def _encoding(source: Source, X: pl.DataFrame, kinds: dict[str, str | None]) -> Encoding:
    names = X.columns
    pairs = [pair.split("*", 1) for pair in source.interact if pair != "all"]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("--interact takes two columns as A*B, or 'all'.")
    products = [(find_column(a, names), find_column(b, names)) for a, b in pairs]
    return Encoding(
        categorical=[name for name in names if kinds.get(name) == "category"],
        text=[name for name in names if kinds.get(name) == "text"],
        degree=_degrees(source.degree or ("1",), names),
        interactions="all" in source.interact or products,
        calendar=source.calendar,
        reference=source.reference,
    )


def _degrees(given: Names, names: list[str]) -> int | dict[str, int]:
    parts = [text.rpartition("=") for text in given]
    if not all(degree.isdecimal() and (name or len(parts) == 1) for name, _, degree in parts):
        raise ValueError("--degree takes one whole number, or COLUMN=NUMBER for each column.")
    if not parts[0][0]:
        return int(parts[0][2])
    return {find_column(name, names): int(degree) for name, _, degree in parts}
