"""The options that commands share."""

import os
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from taut.cli.parsing import Names
from taut.support.errors import unknown

if TYPE_CHECKING:
    from taut.tables.files import Reading


@dataclass(frozen=True, kw_only=True)
class File:
    section = "Reading"
    file: Annotated[Path, "FILE", "CSV or TSV (gzipped too), xlsx, Parquet, svmlight, or images."]
    missing: Annotated[Names, "CODE", "A cell that marks a gap, such as -200."] = ()
    separator: Annotated[str | None, "SEP", "One character, 'tab' or 'space'."] = None
    decimal: Annotated[str | None, "MARK", "The decimal mark: . or ,"] = None
    date_order: Annotated[str | None, "day|month", "What 01/02/2024 starts with."] = None
    encoding: Annotated[str | None, "NAME", "Such as utf-8 or cp1252."] = None
    sheet: Annotated[str | None, "NAME", "The workbook's sheet."] = None

    def reading(self) -> "Reading":
        from taut.tables.files import Reading

        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError(f"--separator must be one character, 'tab' or 'space', not {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise unknown("--decimal", self.decimal, (".", ","))
        if self.date_order not in (None, "day", "month"):
            raise unknown("--date-order", self.date_order, ("day", "month"))
        missing = tuple(code.strip() for code in self.missing)
        return Reading(separator, self.decimal, self.date_order, self.encoding, self.sheet, missing)


@dataclass(frozen=True, kw_only=True)
class Source(File):
    section = "Columns"
    target: Annotated[Names, "COLUMN", "What to predict. Repeat it for several numeric targets."] = ()
    time: Annotated[str | None, "COLUMN", "Survival: the time of the event or of censoring."] = None
    event: Annotated[str | None, "COLUMN", "Survival: 1 or true for an event; or give COLUMN=VALUE."] = None
    start: Annotated[str | None, "COLUMN", "Survival: the time after which the row is at risk."] = None
    strata: Annotated[str | None, "COLUMN", "Survival: each value gets its own baseline hazard."] = None
    weight: Annotated[str | None, "COLUMN", "Each row's weight."] = None
    offset: Annotated[str | None, "COLUMN", "Added to the linear predictor."] = None
    exposure: Annotated[str | None, "COLUMN", "Time or size at risk; its log is an offset."] = None
    group: Annotated[str | None, "COLUMN", "Rows that share a value stay in one fold."] = None
    drop: Annotated[Names, "COLUMN", "Leave out. Repeat it, or separate names with commas."] = ()
    category: Annotated[Names, "COLUMN", "Treat as levels, even if it looks like numbers."] = ()
    number: Annotated[Names, "COLUMN", "Treat as numbers, even if it looks like codes (01, 02)."] = ()
    text: Annotated[Names, "COLUMN", "Free text, to be used as word counts."] = ()
    degree: Annotated[Names, "[COLUMN=]N", "Add powers, of all numbers or of one."] = ()
    interact: Annotated[Names, "A*B", "Add a product of two columns, or 'all'."] = ()
    reference: Annotated[bool, "Give each first level no coefficient."] = False
    calendar: Annotated[bool, "Add month, weekday and hour of dates."] = False

    @property
    def is_survival(self) -> bool:
        return self.time is not None or self.event is not None

    def kinds(self) -> dict[str, str]:
        """How the options say that columns are to be read."""
        for first, second in combinations(("category", "number", "text"), 2):
            if both := [name for name in getattr(self, first) if name in getattr(self, second)]:
                raise ValueError(f"Column {both[0]!r} cannot be given to both --{first} and --{second}.")
        named = {
            "number": (*self.number, self.weight, self.offset, self.exposure, self.start, self.time),
            "category": (*self.category, self.group, self.strata),
            "text": self.text,
        }
        return {name: kind for kind, names in named.items() for name in names if name}


@dataclass(frozen=True, kw_only=True)
class Validation:
    section = "Validation"
    folds: Annotated[int | None, "K", "How many cross-validation folds."] = None
    repeats: Annotated[int, "N", "Shuffle into folds this many times."] = 1
    time_ordered: Annotated[bool, "Train on earlier rows, score on later ones."] = False
    holdout: Annotated[float | None, "SHARE", "Use one split, holding out this share."] = None
    metric: Annotated[str | None, "NAME", "deviance, mse, mae, error, brier, auc, c_index or cost."] = None
    rule: Annotated[str, "best|one_se", "The best score, or the simplest model within one SE."] = "best"
    seed: Annotated[int, "N", "For shuffling rows into folds (default 0)."] = 0
    jobs: Annotated[int | None, "N", "Threads (default: every core)."] = None

    def __post_init__(self) -> None:
        from taut.selection import require_rule
        from taut.support.checks import require_count

        require_rule(self.rule)
        for name, least in ("folds", 2), ("repeats", 1), ("seed", 0):
            if (count := getattr(self, name)) is not None:
                require_count(count, least, f"--{name}")

    def cv(self, folds: int) -> Any:
        """The plan for folds, with this many unless the user said otherwise."""
        from taut.selection import HoldOut, Repeated, TimeOrdered

        if self.holdout is not None:
            if self.folds is not None or self.repeats != 1 or self.time_ordered:
                raise ValueError(
                    "--holdout is one random split: it takes no --folds, --repeats or --time-ordered."
                )
            return HoldOut(self.holdout)
        folds = folds if self.folds is None else self.folds
        if self.repeats == 1:
            return TimeOrdered(folds) if self.time_ordered else folds
        if self.time_ordered:
            raise ValueError("--time-ordered shuffles nothing, so it takes no --repeats.")
        return Repeated(folds, self.repeats)


@dataclass(frozen=True, kw_only=True)
class Outputs:
    section = "Output"
    out: Annotated[Path | None, "FILE", "Save the model, for `taut predict`."] = None
    report: Annotated[Path | None, "FILE", "Write one self-contained HTML page."] = None
    json: Annotated[bool, "Print one JSON object."] = False

    def check(self, *inputs: Path | None) -> None:
        if self.out and self.report and _same(self.out, self.report):
            raise ValueError("--out and --report name the same file.")
        check_destination("--out", self.out, *inputs)
        check_destination("--report", self.report, *inputs)


def _same(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def check_destination(name: str, path: Path | None, *inputs: Path | None) -> None:
    """Refuse now what would fail, or do harm, after the long work."""
    if path is None:
        return
    folder = path.resolve().parent
    for source in filter(None, inputs):
        if _same(source, path):
            raise ValueError(f"{name} {path} is an input, and writing there would destroy it.")
        if source.is_dir() and folder.is_relative_to(source.resolve()):
            raise ValueError(f"{name} {path} lies inside the input folder. Write it elsewhere.")
    if path.is_dir():
        raise ValueError(f"{name} {path} is a folder. Name a file.")
    if path.exists() and not path.is_file():  # a pipe or a device
        return
    if not folder.is_dir():
        raise ValueError(f"{name} {path}: there is no folder {path.parent}.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"{name} {path}: there is no permission to write there.")
