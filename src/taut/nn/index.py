"""The table that says which patient, site or class each image belongs to."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

import polars as pl

from taut.nn.images import open_collection
from taut.support.errors import unknown
from taut.support.types import Array
from taut.tables.files import Reading, Table, read_table

# How an index may name an image, most specific first.
_SPELLINGS: tuple[Callable[[PurePosixPath], object], ...] = (
    lambda path: path.parts,
    lambda path: path.parts[-3:],
    lambda path: path.parts[-2:],
    lambda path: path.name,
    lambda path: path.name.removesuffix(path.suffix if path.suffix[1:].isalpha() else ""),
)


@dataclass(frozen=True)
class Index:
    """One row for each image, in the images' order, without the column that names them."""

    name: str
    frame: pl.DataFrame
    paths: list[str]

    @classmethod
    def find(cls, source: Path, file: Path | None, paths: list[str], reading: Reading) -> Self | None:
        """Read `file`, or else the index.csv inside `source` if there is one."""
        if file is not None:
            if not isinstance(table := read_table(file, reading), Table):
                raise ValueError(f"{file.name} is a sparse matrix, which cannot name images.")
            return cls._matched(file.name, table.frame, paths)
        with open_collection(source) as (names, opener), tempfile.TemporaryDirectory() as folder:
            found = [name for name in names if PurePosixPath(name).name.lower() == "index.csv"]
            if len(found) > 1:
                raise ValueError(f"There are several index files, such as {found[0]!r} and {found[1]!r}.")
            if not found:
                return None
            with opener(found[0]) as packed, (copy := Path(folder, "index.csv")).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            return cls.find(source, copy, paths, reading)

    @classmethod
    def _matched(cls, name: str, frame: pl.DataFrame, paths: list[str]) -> Self:
        images, unmatched = list(map(PurePosixPath, paths)), paths
        for column in frame.select(pl.col(pl.String, pl.Int64).cast(pl.String).fill_null("")):
            cells = [PurePosixPath(cell.replace("\\", "/")) for cell in column]
            for spell in _SPELLINGS:
                keys, wanted = list(map(spell, cells)), list(map(spell, images))
                listed, held = Counter(keys), Counter(wanted)
                lost = [path for path, key in zip(paths, wanted, strict=True) if listed[key] * held[key] != 1]
                if not lost:
                    row_of = {key: row for row, key in enumerate(keys)}
                    return cls(name, frame[[row_of[key] for key in wanted]].drop(column.name), paths)
                unmatched = min(unmatched, lost, key=len)
        raise ValueError(f"{name} needs exactly one row for each image, and has not for {unmatched[0]!r}.")

    def column(self, name: str) -> Array:
        if name not in self.frame.columns:
            raise unknown(f"column of {self.name}", name, self.frame.columns)
        cells = self.frame[name]
        if cells.has_nulls():
            raise ValueError(
                f"{self.name} has no {name!r} for {self.paths[cells.is_null().arg_true()[0]]!r}."
            )
        return cells.cast(pl.String).to_numpy().astype(str)

    def groupings(self, y: Array) -> list[str]:
        """The columns that could be groups: their values repeat, and do not merely spell the classes."""
        classes = pl.Series(y)
        return [
            cells.name
            for cells in self.frame
            if 1 < cells.n_unique() < len(y)
            and not cells.dtype.is_float()
            and not cells.n_unique() == classes.n_unique() == pl.DataFrame({"a": cells, "b": y}).n_unique()
        ]
