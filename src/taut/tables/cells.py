"""Reading a frame's columns into NumPy. No other file knows one frame library from another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, count
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from taut.support.types import Array
from taut.tables.frames import column_names, library_of
from taut.tables.labels import MONTHS, PARSERS, WEEKDAYS, label_of, words_in
from taut.tables.limits import MAX_COLUMNS, require_at_most

QUANTITIES = ("number", "boolean", "date", "time", "duration")
CALENDAR = ("month", "weekday", "hour")

_NUMERIC = "number", "boolean"
_FEW_ROWS = 1500  # up to here, a dictionary finds a column's levels before Polars has started
_KIND_OF_DTYPE = {
    nw.Boolean: "boolean", nw.Date: "date", nw.Datetime: "date", nw.Time: "time", nw.Duration: "duration",
    nw.Categorical: "category", nw.Enum: "category", nw.List: "nested", nw.Array: "nested",
    nw.Struct: "nested", nw.Binary: "nested",
}  # fmt: skip
_KIND_OF_CODE = {"f": "number", "i": "number", "u": "number", "b": "boolean", "M": "date", "m": "duration"}
_KIND_OF_OBJECTS = {
    "integer": "number", "floating": "number", "mixed-integer-float": "number", "decimal": "number",
    "boolean": "boolean", "complex": "nested",
}  # fmt: skip


class Source(NamedTuple):
    """A column and the way to read it: as one of QUANTITIES or CALENDAR, "category" or "text"."""

    name: str
    kind: str


class Coded(NamedTuple):
    labels: list[str]
    codes: Array  # each row's place in `labels`; a gap comes after the last

    def rows_by_code(self, used: Array | None) -> Array:
        return np.bincount(self.codes, used, len(self.labels) + 1).astype(np.intp)

    def cell(self, label: str) -> str:
        return f"row {np.argmax(self.codes == self.labels.index(label))} holds {label[:60]!r}"


class Counts(NamedTuple):
    words: list[str]
    places: Array  # in `words`, of every word of every row in turn
    starts: Array  # of each row in `places`, and the end

    def matrix(self, column_of: Array, width: int) -> sparse.csr_array:
        """How often each row has each word, in that word's column; -1 leaves a word out."""
        columns = column_of.astype(np.int32)[self.places]
        starts = self.starts.astype(np.int32 if len(columns) < 2**31 else np.int64)
        parts = (columns >= 0).astype(float), np.maximum(columns, 0), starts
        matrix = sparse.csr_array(parts, shape=(len(starts) - 1, width))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix


class Table:
    """A frame whose columns are converted when they are first asked for."""

    def __init__(self, frame: Any) -> None:
        library = library_of(frame)
        if library is None:
            raise ValueError(f"X must be a pandas, Polars or Arrow table, not {type(frame).__name__}.")
        require_at_most(frame.shape[1], MAX_COLUMNS, "The table has", "columns")
        names = column_names(frame)
        self.places = {name: place for place, name in enumerate(names)}
        if len(self.places) < len(names):
            raise ValueError(f"Several columns are named {Counter(names).most_common(1)[0][0]!r}.")
        if library == "pyarrow":
            import polars

            frame = polars.from_arrow(frame.rename_columns([str(place) for place in range(len(names))]))
        self.is_pandas = library == "pandas"
        self.native, self.n_rows = frame, len(frame)
        self._coded: dict[str, Coded] = {}

    def _series(self, name: str) -> Any:
        place = self.places[name]
        if not self.is_pandas:
            return self.native.to_series(place)
        series = self.native.iloc[:, place]
        return series.infer_objects() if series.dtype == np.object_ else series

    @cached_property
    def kinds(self) -> dict[str, str]:
        """What each column's type says: one of QUANTITIES, "category", "string" or "nested"."""
        by_dtype: dict[Any, str] = {}
        kinds = {}
        for name, dtype in zip(self.places, self.native.dtypes, strict=True):
            if dtype not in by_dtype or (self.is_pandas and dtype == np.object_):
                by_dtype[dtype] = self._kind(name, dtype)
            kinds[name] = by_dtype[dtype]
        return kinds

    def _kind(self, name: str, own_dtype: Any) -> str:
        if self.is_pandas and (
            kind := "string" if own_dtype.type is str else _KIND_OF_CODE.get(own_dtype.kind)
        ):
            return kind  # without the cost of taking the column out
        series = self._series(name)
        if self.is_pandas:
            from pandas.api.types import infer_dtype

            if kind := _KIND_OF_OBJECTS.get(infer_dtype(series)):
                return kind
        dtype = nw.from_native(series, series_only=True).dtype
        return "number" if dtype.is_numeric() else _KIND_OF_DTYPE.get(dtype.base_type(), "string")

    def read(self, sources: Iterable[Source]) -> dict[Source, Any]:
        """Floats with NaN in the gaps for a quantity, `Counts` for text, and `Coded` for the rest."""
        sources = list(sources)
        plain = [s for s in sources if s.kind in _NUMERIC and self.kinds[s.name] in _NUMERIC]
        cells = dict(zip(plain, self._numbers([s.name for s in plain]).T, strict=True)) if plain else {}
        return {source: cells[source] if source in cells else self._convert(*source) for source in sources}

    def _numbers(self, names: list[str]) -> Array:
        """All at once, since a table may have a hundred thousand such columns."""
        places, block = [self.places[name] for name in names], self.native
        if places != list(range(len(self.places))):
            block = block.take(places, axis=1) if self.is_pandas else block[:, places]
        if self.is_pandas:
            if np.dtype(object) in set(block.dtypes):  # among objects, NA does not convert
                block = block.mask(block.isna())
            values = block.to_numpy(np.float64, na_value=np.nan)
        else:
            is_float = all(dtype.is_float() for dtype in set(block.dtypes))
            values = (block if is_float else block.cast(float)).to_numpy().astype(np.float64, copy=False)
        return _finite(values if values.strides[0] == 8 else np.asfortranarray(values), names)

    def _convert(self, name: str, kind: str) -> Any:
        if kind == "category":
            return self.coded(name)
        if kind == "text":
            return _count_words(self._texts(name))
        if kind in CALENDAR:
            return _calendar(self._convert(name, "local date"), kind)
        if self.kinds[name] in ("date", "duration") and kind.endswith(self.kinds[name]):
            return self._days(name, local=kind == "local date")
        return _finite(_parse(self.coded(name), name, kind)[:, None], [name])[:, 0]

    def _days(self, name: str, local: bool) -> Array:
        series = self._series(name)
        if isinstance(series.dtype, np.dtype):
            moments = series.to_numpy()
        else:
            series = nw.from_native(series, series_only=True)
            if getattr(dtype := series.dtype, "time_zone", None):
                series = (series if local else series.dt.convert_time_zone("UTC")).dt.replace_time_zone(None)
            if dtype == nw.Date:
                series = series.cast(nw.Datetime("ms"))
            moments = series.to_numpy().astype("m8" if dtype == nw.Duration else "M8", copy=False)
        tick = np.ones(1, moments.dtype.str.replace("M", "m"))
        days = moments.view(np.int64) / (np.timedelta64(1, "D") / tick)
        days[np.isnat(moments)] = np.nan
        return days

    def _texts(self, name: str) -> list[str]:
        if self.kinds[name] != "string":
            labels, codes = self.coded(name)
            return np.array([*labels, ""], object)[codes].tolist()
        series = self._series(name)
        values = series.to_numpy(object, na_value=None).tolist() if self.is_pandas else series.to_list()
        return [value if type(value) is str else label_of(value) or "" for value in values]

    def coded(self, name: str) -> Coded:
        if name not in self._coded:
            try:
                values, codes = self._factorize(name)
            except TypeError:
                raise ValueError(
                    f"Column {name!r} holds neither real numbers, dates nor text. Drop it."
                ) from None
            places: dict[str, int] = {}
            merged = [None if s is None else places.setdefault(s, len(places)) for s in map(label_of, values)]
            lookup = np.array([len(places) if p is None else p for p in [*merged, None]], np.int32)
            self._coded[name] = Coded(list(places), lookup.take(codes))
        return self._coded[name]

    def _factorize(self, name: str) -> tuple[list[Any], Array]:
        """The distinct values, and each row's place among them or -1."""
        if self.kinds[name] == "nested":
            raise TypeError
        series = self._series(name)
        if self.is_pandas:
            codes, values = series.array.factorize()
            return values.tolist(), codes
        import polars

        if len(series) <= _FEW_ROWS or series.dtype == polars.Object:
            places = _numbering()
            codes = np.fromiter(map(places.__getitem__, series.to_list()), np.intp, len(series))
            return list(places), codes
        if self.kinds[name] in ("string", "category"):
            series = series.cast(str)
            values = series.unique().drop_nulls().sort()
            codes = series.cast(polars.Enum(values)).to_physical()
        else:
            values, codes = series.unique().drop_nulls().sort(), series.rank("dense") - 1
        return values.to_list(), codes.cast(polars.Int32).fill_null(-1).to_numpy()


def _numbering() -> defaultdict[Any, int]:
    """Gives each new key the next number."""
    return defaultdict(count().__next__)


def _finite(values: Array, names: list[str]) -> Array:
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"Column {names[column]!r} must be finite, but row {row} is {values[row, column]}.")
    return values


def _parse(coded: Coded, name: str, kind: str) -> Array:
    values = np.full(len(coded.labels) + 1, np.nan)
    for place, label in enumerate(coded.labels):
        try:
            values[place] = PARSERS[kind](label)
        except ValueError:
            wanted = "dates such as 2024-01-31" if kind.endswith("date") else f"{kind}s"
            raise ValueError(f"Column {name!r} should hold {wanted}, but {coded.cell(label)}.") from None
    return values[coded.codes]


def _calendar(days: Array, part: str) -> Coded:
    hours = (np.nan_to_num(days) * 86400).round().astype(np.int64) // 3600
    labels, codes = {
        "month": (MONTHS, hours.astype("M8[h]").astype("M8[M]").astype(np.int64)),
        "weekday": (WEEKDAYS, hours // 24 + 3),  # 1970 began on a Thursday
        "hour": (tuple(map(str, range(24))), hours),
    }[part]
    return Coded(list(labels), np.where(np.isnan(days), len(labels), codes % len(labels)))


def _count_words(texts: list[str]) -> Counts:
    place_of, lengths = _numbering(), [0]

    def rows() -> Iterator[list[str]]:
        for words in map(words_in, texts):
            lengths.append(len(words))
            yield words

    places = np.fromiter(map(place_of.__getitem__, chain.from_iterable(rows())), np.int32)
    return Counts(list(place_of), places, np.cumsum(lengths))
