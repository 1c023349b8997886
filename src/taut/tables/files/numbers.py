"""Numbers as people write them: decimal commas, thousands marks, currencies, units, accountants' signs."""

from dataclasses import dataclass

import polars as pl

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "?")
NO_NUMBER = ("None", "none", "na", "NAN", "NaT", "-", "--", "\u2013", "\u2014", ".")  # levels, among words

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|EUR|USD|GBP|CHF)"
_UNIT = rf"(?:{_CURRENCY}|%|°[CF]?|[kcm]?m|[km]?g|m?l|lbs?|min|ms| [\p{{L}}°][^\s,;]{{0,11}})"
_BODY = r"[.,]?[0-9](?:[0-9.,]|[ '\u2019_][0-9]{3})*(?:[eE][-+]?[0-9]+)?"
_PARTS = (
    rf"^(?<open>\()?(?<sign>[-+]?)(?<before>{_CURRENCY})? ?(?<inner>-?)(?<body>{_BODY})"
    rf"(?<after> ?{_UNIT})?(?<close>[-)])?$"
)


def _grammar(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{2}})*(?:[{thousands} '\u2019][0-9]{{3}})+"
    return rf"^(?:{grouped}|[0-9]*)(?:[{decimal}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"


@dataclass
class Numbers:
    """A column of text read with each decimal mark; null where a cell is no number."""

    values: dict[str, pl.Series]
    units: pl.Series

    @classmethod
    def parse(cls, cells: pl.Series) -> "Numbers":
        distinct = cells.drop_nulls().unique()
        tidy = distinct.str.normalize("NFKC").str.replace_all("[\u2212\u2013]", "-")
        part = tidy.str.extract_groups(_PARTS).struct.unnest().fill_null("")
        bracketed = part["open"] == "("
        negative = (part["sign"] == "-") | (part["inner"] == "-") | bracketed | (part["close"] == "-")
        units = (part["before"] + part["after"]).str.strip_chars()
        share = (units == "%") & ("%" not in cells.name)  # as in a spreadsheet, unless % is the column's unit
        divisor = (1 - 2 * negative.cast(pl.Int8)) * (1 + 99 * share.cast(pl.Int8))
        positions = cells.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None)
        values = {}
        for decimal, thousands in (".", ","), (",", "."):
            valid = part["body"].str.contains(_grammar(decimal, thousands)) & (
                bracketed == (part["close"] == ")")
            )
            digits = part["body"].str.replace_all(rf"[{thousands} '\u2019]", "").str.replace(",", ".")
            number = (digits.cast(pl.Float64, strict=False) / divisor).set(~valid, None)
            values[decimal] = number.gather(positions).alias(cells.name)
        return cls(values, units.gather(positions))

    def readable(self) -> pl.Series:
        return self.values["."].is_not_null() | self.values[","].is_not_null()

    def votes(self, decimal: str) -> int:
        """How many cells are numbers with this decimal mark only."""
        return int((self.readable() & self.values["." if decimal == "," else ","].is_null()).sum())

    def ambiguous(self) -> pl.Series:
        """Cells such as 1,234."""
        return (self.values["."] != self.values[","]).fill_null(False)
