"""Predictions as CSV or Parquet, a batch at a time so that memory stays flat."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from taut.cli.interrupts import writing
from taut.storage import atomic_write


def write_predictions(frames: Iterable[pl.DataFrame], out: Path | None) -> None:
    """Write CSV to `out` or to standard output; Parquet if `out` is so named."""
    frames = iter(frames)
    frames = chain([next(frames)], frames)  # the first is often all of the work: do it with no draft open
    write = _write_parquet if out and out.suffix.lower() == ".parquet" else _write_csv
    with writing, atomic_write(out) if out else nullcontext(sys.stdout.buffer) as stream:
        write(frames, stream)
        stream.flush()


def _write_parquet(frames: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    with TemporaryDirectory() as folder:
        parts = []
        for number, frame in enumerate(frames):
            frame.write_ipc(part := Path(folder, str(number)))
            parts.append(pl.scan_ipc(part))
        pl.concat(parts, how="vertical_relaxed").sink_parquet(stream)


def _write_csv(frames: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    for number, frame in enumerate(frames):
        safe = pl.DataFrame([_inert(column, stream.isatty()) for column in frame])
        safe.columns = _inert(pl.Series(frame.columns), stream.isatty()).to_list()
        stream.write(safe.write_csv(include_header=number == 0).encode())


def _inert(cells: pl.Series, terminal: bool) -> pl.Series:
    """With an apostrophe before text that a spreadsheet would run, and no codes that steer a terminal."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Binary):
        raise ValueError(f"CSV cannot hold {cells.name!r}, a {cells.dtype}. Give --out a .parquet file.")
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    cells = cells.cast(pl.String)
    formula = cells.str.contains(r"^(\s*[-=+@]|[\t\r])") & cells.cast(pl.Float64, strict=False).is_null()
    cells = ("'" + cells).zip_with(formula.fill_null(False), cells).alias(cells.name)
    return cells.str.replace_all(r"\p{Cc}", "\ufffd") if terminal else cells
