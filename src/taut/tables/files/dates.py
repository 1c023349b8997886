"""Dates and times of day as people write them."""

from dataclasses import dataclass

import polars as pl

_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    r"|\d\d?[-. /]+[A-Za-z]{3,9}[-., /]+\d\d(?:\d\d)?|[A-Za-z]{3,9}[-. /]+\d\d?[-, /]+\d{4}"
)
_CLOCK = (
    r"(?<hour>\d\d?)[:.](?<minute>[0-5]\d)(?:[:.](?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>[AaPp][Mm])?"
    r" ?(?:Z|UTC|(?<sign>[-+])(?<zone>\d\d):?(?<zone_minute>\d\d)?)?"
)
_MOMENT = rf"^(?<day>{_DAY})(?:,?[T ]+{_CLOCK})?$"
LOOKS_DATED = rf"^(?:{_DAY}|\d\d?:\d\d)"
_MICROSECONDS_A_DAY = 86_400_000_000
_SERIAL_OF_1970 = 25_569


def _microseconds(part: pl.DataFrame) -> pl.Series:
    """Since midnight; in UTC where a zone is given. Null for an hour that no day has."""
    hour, minute, second, zone, zone_minute = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    afternoon = pl.col("half").str.to_lowercase() == "pm"
    hours = pl.when(afternoon.is_null()).then(hour).otherwise(hour % 12 + 12 * afternoon)
    shift = pl.when(pl.col("sign") == "-").then(-1).otherwise(1) * (60 * zone + zone_minute)
    total = (1e6 * (3600 * hours + 60 * (minute - shift) + second)).round().cast(pl.Int64)
    return part.select(pl.when(hour <= 24).then(total)).to_series()


def _days(days: pl.Series, order: str) -> pl.Series:
    numeric = "%d-%m" if order == "day" else "%m-%d"
    shapes = {
        r"^\d{4}-": "%Y-%m-%d",
        r"^\d\d?-\d+-\d{4}$": f"{numeric}-%Y",
        r"^\d\d?-\d+-\d\d$": f"{numeric}-%y",
        r"^\d+-\D+-\d{4}$": "%d-%B-%Y",
        r"^\d+-\D+-\d\d$": "%d-%B-%y",
        r"^\D": "%B-%d-%Y",
    }
    day = pl.first()
    read = (
        pl.when(day.str.contains(shape)).then(day).str.to_date(form, strict=False)
        for shape, form in shapes.items()
    )
    return days.to_frame().select(pl.coalesce(read)).to_series()


def _as_iso(cells: pl.Series) -> pl.Series | None:
    """The cells, if all are written like the first, in the form that is by far the fastest to read."""
    if not cells.str.contains(r"^\d{4}-").all():
        return None
    between = str(next(iter(cells.drop_nulls().head(1)), ""))[10:11]
    if between in ("T", " "):
        iso = cells.str.to_datetime(f"%Y-%m-%d{between}%H:%M:%S%.f", strict=False)
    else:
        iso = cells.str.to_date("%Y-%m-%d", strict=False)
    return iso if iso.null_count() == cells.null_count() else None


def from_serials(cells: pl.Series) -> pl.Series | None:
    """A spreadsheet's dates that lost their format, if each would be from 1970 to 2049."""
    days = cells.cast(pl.Float64, strict=False) - _SERIAL_OF_1970
    if not days.count() or days.count() < cells.count() or not days.is_between(0, 80 * 365.25).all():
        return None
    moments = ((days * 86_400).round().cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))
    return moments.cast(pl.Date) if (days == days.floor()).all() else moments


@dataclass
class Dates:
    """A column of text read day first and month first; null where a cell is no date."""

    values: dict[str, pl.Series]

    @classmethod
    def parse(cls, cells: pl.Series) -> "Dates":
        if (iso := _as_iso(cells)) is not None:
            return cls({"day": iso, "month": iso})
        part = cells.str.extract_groups(_MOMENT).struct.unnest()
        days = part["day"].str.replace_all(r"[-/., ]+", "-")
        values = {order: _days(days, order) for order in ("day", "month")}
        if part["hour"].null_count() < len(part):
            clock = _microseconds(part).cast(pl.Duration("us"))
            values = {order: day.cast(pl.Datetime("us")) + clock for order, day in values.items()}
        # 18.00.00 is a time and 18.01.20 a date; 1.30 is a number, so dots need all three parts.
        part = cells.str.extract_groups(f"^{_CLOCK}$").struct.unnest()
        timed = part["hour"].is_not_null() & (cells.str.contains(":") | part["second"].is_not_null())
        if timed.sum() > max(value.count() for value in values.values()):
            times = (_microseconds(part).set(~timed, None) % _MICROSECONDS_A_DAY * 1000).cast(pl.Time)
            values = {"day": times, "month": times}
        return cls({order: value.alias(cells.name) for order, value in values.items()})

    def readable(self) -> pl.Series:
        return self.values["day"].is_not_null() | self.values["month"].is_not_null()

    def votes(self, order: str) -> int:
        """How many cells are dates in this order only."""
        return int((self.readable() & self.values["day" if order == "month" else "month"].is_null()).sum())

    def ambiguous(self) -> pl.Series:
        """Cells such as 01/02/2024."""
        return (self.values["day"] != self.values["month"]).fill_null(False)
