"""Parquet files that are read a piece at a time: a folder of them, or one that is large."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from taut.tables.files.read import count_cells, naming, read_table, typed_parquet
from taut.tables.files.svmlight import SparseTable
from taut.tables.files.table import Kinds, Reading, Table, loosely

PIECE_CELLS = 1 << 23

_FRAME_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")  # as pandas and Dask write theirs


class ParquetFile(NamedTuple):
    path: Path
    keys: dict[str, str | None]  # columns that the names of its folders give, as `year=2024` does

    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path, glob=False, hive_partitioning=False)

    def stored(self) -> list[str]:
        return [name for name in self.scan().collect_schema() if not _FRAME_INDEX.fullmatch(name)]

    def with_keys(self, frame: pl.DataFrame, n_rows: int) -> pl.DataFrame:
        keys = {name: value for name, value in self.keys.items() if name not in frame}
        constant = (
            pl.repeat(value, n_rows, dtype=pl.String, eager=True).alias(n) for n, value in keys.items()
        )
        return pl.DataFrame([*frame, *constant])

    def batches(self, wanted: Collection[str] | None) -> Iterator[pl.DataFrame]:
        """Its rows in order, with the columns that may be meant by those `wanted`, or all."""
        names, meant = self.stored(), {*map(loosely, wanted or ())}
        if wanted is not None and meant <= {*map(loosely, [*names, *self.keys])}:
            names = [name for name in names if loosely(name) in meant] or names[:1]
        for frame in self.scan().select(names).collect_batches(chunk_size=-(-PIECE_CELLS // 4 // len(names))):
            if frame.height:
                yield self.with_keys(frame, frame.height)


def _is_large_parquet(path: Path) -> bool:
    if not path.is_file() or not _is_parquet(path):
        return False
    with naming(path):
        return count_cells(ParquetFile(path, {}).scan()) > PIECE_CELLS


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(5) == b"PAR1\x15" or path.suffix.lower() == ".parquet"


def parquet_files(path: Path) -> tuple[list[ParquetFile], list[str]]:
    """The files in the order of their names, with part-9 before part-10; and notes on what else is there."""
    if not path.is_dir():
        return [ParquetFile(path, {})], []
    files, others = [], []
    for file in sorted(path.rglob("*"), key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file))):
        parts = file.relative_to(path).parts
        if file.is_dir() or any(part[0] in "._" and "=" not in part for part in parts):  # such as _SUCCESS
            continue
        pairs = (map(unquote, part.split("=", 1)) for part in parts[:-1] if "=" in part)
        keys = {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}
        if _is_parquet(file):
            files.append(ParquetFile(file, keys))
        else:
            others.append(file.name)
    if not files:
        raise ValueError(f"{path} is a folder with no Parquet files. Name the file to read.")
    return files, [f"Skipped what is not Parquet: {len(others):,}, such as {name!r}." for name in others[:1]]


def read_tables(
    path: Path,
    reading: Reading,
    *,
    kinds: Kinds,
    only: bool,
    usual: Reading,
    keep: Collection[str] = (),
) -> Iterator[Table | SparseTable]:
    """What `read_table` gives; but a folder of Parquet files, or a large one, in batches of rows."""
    if not path.is_dir() and not _is_large_parquet(path):
        yield read_table(path, reading, kinds=kinds, only=only, keep=keep, usual=usual)
        return
    (files, notes), table = parquet_files(path), None
    for file in files:
        with naming(file.path):
            done = 0
            for frame in file.batches([*kinds, *keep] if only else None):
                table = typed_parquet(frame, reading, done, kinds=kinds, only=only, keep=keep, usual=usual)
                table.notes, done = [*notes, *table.notes], done + frame.height
                yield table
    if table is None:
        raise ValueError(f"{path} has no rows.")
