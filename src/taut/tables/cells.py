"""Reading a frame's columns into NumPy. No other file knows one frame library from another."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple
from unicodedata import normalize

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from taut.support.types import Array
from taut.tables.frames import column_names, library_of
from taut.tables.labels import MONTHS, PARSERS, WEEKDAYS, WORD, label_of
from taut.tables.limits import MAX_COLUMNS, require_at_most

QUANTITIES = ("number", "boolean", "date", "time", "duration")
CALENDAR = ("month", "weekday", "hour")

_KIND_OF_DTYPE = {
    nw.Boolean: "boolean", nw.Date: "date", nw.Datetime: "date", nw.Time: "time", nw.Duration: "duration",
    nw.Categorical: "category", nw.Enum: "category", nw.List: "nested", nw.Array: "nested",
    nw.Struct: "nested", nw.Binary: "nested",
}  # fmt: skip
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
    matrix: sparse.csr_array  # (rows, words)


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
        if self.is_pandas:
            frame = frame.set_axis(range(len(names)), axis=1)
        self.native, self.n_rows = frame, len(frame)
        self._coded: dict[str, Coded] = {}

    def _series(self, name: str) -> Any:
        place = self.places[name]
        return self.native[place].infer_objects() if self.is_pandas else self.native.to_series(place)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """What each column's type says: one of QUANTITIES, "category", "string" or "nested"."""
        by_dtype: dict[Any, str] = {}
        kinds = {}
        for name, dtype in zip(self.places, self.native.dtypes, strict=True):
            if dtype not in by_dtype or (self.is_pandas and dtype == np.object_):
                by_dtype[dtype] = self._kind(self._series(name))
            kinds[name] = by_dtype[dtype]
        return kinds

    def _kind(self, series: Any) -> str:
        if self.is_pandas:
            from pandas.api.types import infer_dtype

            if kind := _KIND_OF_OBJECTS.get(infer_dtype(series)):
                return kind
        dtype = nw.from_native(series, series_only=True).dtype
        return "number" if dtype.is_numeric() else _KIND_OF_DTYPE.get(dtype.base_type(), "string")

    def read(self, sources: Iterable[Source]) -> dict[Source, Any]:
        """Floats with NaN in the gaps for a quantity, `Counts` for text, and `Coded` for the rest."""
        sources = list(sources)
        numeric = ("number", "boolean")
        plain = [s for s in sources if s.kind in numeric and self.kinds[s.name] in numeric]
        cells: dict[Source, Any] = dict(zip(plain, self._numbers([s.name for s in plain]).T, strict=True))
        return {source: cells[source] if source in cells else self._convert(*source) for source in sources}

    def _numbers(self, names: list[str]) -> Array:
        """All at once, since a table may have a hundred thousand such columns."""
        places = [self.places[name] for name in names]
        if not places:
            return np.empty((self.n_rows, 0))
        if self.is_pandas:
            is_all = places == list(range(len(self.places)))
            block = self.native if is_all else self.native.take(places, axis=1)
            if np.dtype(object) in set(block.dtypes):  # among objects, NA does not convert
                block = block.mask(block.isna())
            values = block.to_numpy(np.float64, na_value=np.nan)
        else:
            values = self.native[:, places].cast(float).to_numpy()
        return _finite(values if values.strides[0] == 8 else np.asfortranarray(values), names)

    def _convert(self, name: str, kind: str) -> Any:
        if kind == "category":
            return self.coded(name)
        if kind == "text":
            return _count_words(self.coded(name))
        if kind in CALENDAR:
            return _calendar(self._convert(name, "local date"), kind)
        if self.kinds[name] in ("date", "duration") and kind.endswith(self.kinds[name]):
            return self._days(name, local=kind == "local date")
        return _finite(_parse(self.coded(name), name, kind)[:, None], [name])[:, 0]

    def _days(self, name: str, local: bool) -> Array:
        series = nw.from_native(self._series(name), series_only=True)
        if series.dtype == nw.Duration:
            return series.to_numpy().astype("m8[us]") / np.timedelta64(1, "D")
        if getattr(series.dtype, "time_zone", None):
            series = (series if local else series.dt.convert_time_zone("UTC")).dt.replace_time_zone(None)
        moments = series.cast(nw.Datetime("us")).to_numpy().astype("M8[us]")
        return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")

    def coded(self, name: str) -> Coded:
        if name not in self._coded:
            values, codes = self._factorize(name)
            places: dict[str, int] = {}
            merged = [None if s is None else places.setdefault(s, len(places)) for s in map(label_of, values)]
            lookup = np.array([len(places) if p is None else p for p in [*merged, None]], np.int32)
            self._coded[name] = Coded(list(places), lookup[codes])
        return self._coded[name]

    def _factorize(self, name: str) -> tuple[list[Any], Array]:
        """The distinct values, and each row's place among them or -1."""
        series = self._series(name)
        refusal = ValueError(f"Column {name!r} holds neither real numbers, dates nor text. Drop it.")
        if self.kinds[name] == "nested":
            raise refusal
        if self.is_pandas:
            try:
                codes, values = series.factorize()
            except TypeError:
                raise refusal from None
            return values.tolist(), codes
        import polars

        if self.kinds[name] in ("string", "category"):
            if series.dtype == polars.Object:
                return series.to_list(), np.arange(len(series))
            series = series.cast(str)
            values = series.unique().drop_nulls().sort()
            codes = series.cast(polars.Enum(values)).to_physical()
        else:
            values, codes = series.unique().drop_nulls().sort(), series.rank("dense") - 1
        return values.to_list(), codes.cast(polars.Int32).fill_null(-1).to_numpy()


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


def _count_words(coded: Coded) -> Counts:
    place_of: defaultdict[str, int] = defaultdict(count().__next__)
    texts = [
        np.fromiter(map(place_of.__getitem__, WORD.findall(normalize("NFC", text.lower()))), np.int32)
        for text in [*coded.labels, ""]
    ]
    places, starts = np.concatenate(texts), np.cumsum([0, *map(len, texts)])
    matrix = sparse.csr_array((np.ones(len(places)), places, starts), shape=(len(texts), len(place_of)))
    matrix.sum_duplicates()
    return Counts(list(place_of), matrix[coded.codes])
