"""`taut fit` on a folder of Parquet files: each piece is read and typed as a single file would be."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from taut.cli import dataset
from taut.cli.dataset import Dataset
from taut.cli.options import Source
from taut.families.classes import MOST_CLASSES
from taut.tables.files import Reading, Table
from taut.tables.files.pieces import PIECE_CELLS, ParquetFile, naming, parquet_files
from taut.tables.files.read import typed_parquet

try:
    import dask
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow.parquet as pq
    from distributed import Client
except ImportError:
    raise ImportError("A folder of Parquet files needs Dask: pip install 'taut[dask]'.") from None

_SAMPLE_CELLS, _FEWEST_SAMPLED = 2_000_000, 1000


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
    """Without an address the work runs on threads of this process, and no socket is opened."""
    with (
        Client(scheduler) if scheduler is not None else nullcontext() as client,
        dask.config.set({"scheduler": client or "threads", "dataframe.convert-string": False}),
    ):
        yield


class _Piece(NamedTuple):
    file: ParquetFile
    row_groups: range
    first_row: int
    n_rows: int

    def read(self, names: list[str]) -> pl.DataFrame:
        with pq.ParquetFile(self.file.path) as file:
            stored = [name for name in names if name in file.schema_arrow.names]
            frame = pl.DataFrame(file.read_row_groups(self.row_groups, stored, use_threads=False))
        return self.file.with_keys(frame, self.n_rows)[names]


def _pieces(files: list[ParquetFile]) -> tuple[list[_Piece], list[str]]:
    """Whole row groups of about `PIECE_CELLS`, and the columns that every file has."""
    pieces, names = [], list[str]()
    for file in files:
        with naming(file.path):
            own, footer = list(dict.fromkeys([*file.stored(), *file.keys])), pq.read_metadata(file.path)
            if footer.num_rows and (odd := sorted({*own} ^ {*(names := names or own)})):
                raise ValueError(f"Only some files have a column {odd[0]!r}.")
        start = first = rows = 0
        for group in range(footer.num_row_groups):
            rows += footer.row_group(group).num_rows
            if rows and (rows * len(own) >= PIECE_CELLS or group + 1 == footer.num_row_groups):
                located = file._replace(path=file.path.resolve())
                pieces.append(_Piece(located, range(start, group + 1), first, rows))
                start, first, rows = group + 1, first + rows, 0
    return pieces, names


def _sample(pieces: list[_Piece], names: list[str]) -> pl.DataFrame:
    frames, wanted = [], max(_SAMPLE_CELLS // len(names), _FEWEST_SAMPLED)
    for piece in pieces:
        with naming(piece.file.path):
            frames.append(piece.read(names).head(wanted))
        if not (wanted := wanted - frames[-1].height):
            break
    with naming(piece.file.path):
        return pl.concat(frames, how="vertical_relaxed")


@dataclass(frozen=True)
class _Reader:
    """Reads each column of every piece as the first rows showed it to be."""

    pieces: list[_Piece]
    kinds: dict[str, str | None]
    targets: list[str]
    told: Reading
    usual: Reading

    def collection(self, names: list[str], convert: Callable[[Table], Any], meta: Any) -> Any:
        kinds = {name: self.kinds[name] for name in (*self.targets, *names)}
        read = partial(replace(self, pieces=[], kinds=kinds)._read, convert)
        return dd.from_map(read, self.pieces, meta=meta, enforce_metadata=False)

    def _read(self, convert: Callable[[Table], Any], piece: _Piece) -> Any:
        with naming(piece.file.path):
            frame = piece.read(list(self.kinds))
            table = typed_parquet(
                frame, self.told, piece.first_row, kinds=self.kinds, only=True, usual=self.usual
            )
            if any(table.frame[name].has_nulls() for name in self.targets):
                table.keep(dataset.has_targets(table, self.targets))
            return convert(table)


def _kind(column: pl.Series) -> str:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return "category"
    kinds = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "date", pl.Time: "time"}
    return next((kind for dtype, kind in kinds.items() if column.dtype == dtype), "number")


def _columns(names: list[str], table: Table) -> Any:
    return table.frame[names].to_pandas(split_blocks=True, use_threads=False)


def _distinct(target: str, table: Table) -> Any:
    return pd.Series([(table.frame.height, table.frame[target].unique().head(MOST_CLASSES + 1))])


def _weights(name: str, table: Table) -> Any:
    return pd.Series(dataset.weights_of(table, name))


def _groups(name: str, table: Table) -> Any:
    return dataset.filled(table, name).to_pandas()  # type: ignore[union-attr]


def _offset(offset: str | None, exposure: str | None, table: Table) -> Any:
    return pd.Series(dataset.offset_of(table, offset, exposure))


def load_partitioned(source: Source) -> Dataset:
    """Roles and types come from the first rows, and the family from every row's target."""
    if source.is_survival:
        raise ValueError(
            "Survival models need all rows in memory, since risk sets span files. Give one file."
        )
    files, notes = parquet_files(source.file)
    pieces, names = _pieces(files)
    if not pieces:
        raise ValueError(f"{source.file} has no rows.")
    sample = _sample(pieces, names)
    with naming(source.file):
        table = typed_parquet(sample, source.reading(), kinds=source.kinds(), drop=source.drop)
    kinds = {column.name: _kind(column) for column in table.frame} | table.kinds
    first = dataset.from_table(table, source)
    reader = _Reader(pieces, kinds, first.targets, source.reading(), table.reading)
    named, series = {role: name for name, role in first.roles.items()}, pd.Series(dtype=object)
    data = replace(first, notes=notes)
    data.X, data.y = (
        reader.collection(own, partial(_columns, own), pd.DataFrame(columns=own))
        for own in (first.X.columns, first.targets)
    )
    if name := named.get("weight"):
        data.weights = reader.collection([name], partial(_weights, name), series)
    if name := named.get("group"):
        data.groups = reader.collection([name], partial(_groups, name), series)
    if any(terms := (named.get("offset"), named.get("exposure"))):
        data.offset = reader.collection([name for name in terms if name], partial(_offset, *terms), series)
    counts, values = zip(
        *reader.collection([], partial(_distinct, first.targets[0]), series).compute(), strict=True
    )
    _describe_target(data, source, sum(piece.n_rows for piece in pieces) - sum(counts), values)
    return data


def _describe_target(data: Dataset, source: Source, dropped: int, values: tuple[pl.Series, ...]) -> None:
    distinct = pl.concat([part.to_frame() for part in values], how="vertical_relaxed").to_series().unique()
    data.distinct = np.array(distinct.to_list())
    if len(data.targets) == 1:  # twice, since values that never repeat are taken for ids
        data.family, data.reason = dataset.suggested_family(pl.concat([distinct] * 2), bool(source.exposure))
    if dropped:
        data.notes.append(dataset.dropped_note(dropped, data.targets))
