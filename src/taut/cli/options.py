"""The options that commands share."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from taut.support.errors import unknown

if TYPE_CHECKING:
    from taut.tables.files import Reading

Names = list[str] | None


def option(panel: str, help: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


@dataclass(frozen=True, kw_only=True)
class File:
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="CSV or TSV (gzipped too), xlsx, Parquet, svmlight, or a folder or zip of images.",
        ),
    ]
    missing: Annotated[Names, option("Reading", "A cell that marks a gap, such as -200.", "CODE")] = None
    separator: Annotated[str | None, option("Reading", "One character, 'tab' or 'space'.", "SEP")] = None
    decimal: Annotated[str | None, option("Reading", "The decimal mark: . or ,", "MARK")] = None
    date_order: Annotated[str | None, option("Reading", "What 01/02/2024 starts with.", "day|month")] = None
    encoding: Annotated[str | None, option("Reading", "Such as utf-8 or cp1252.", "NAME")] = None
    sheet: Annotated[str | None, option("Reading", "The workbook's sheet.", "NAME")] = None

    def reading(self) -> "Reading":
        from taut.tables.files import Reading

        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError(f"--separator must be one character, 'tab' or 'space', not {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise unknown("--decimal", self.decimal, (".", ","))
        if self.date_order not in (None, "day", "month"):
            raise unknown("--date-order", self.date_order, ("day", "month"))
        missing = tuple(code.strip() for code in self.missing or ())
        return Reading(separator, self.decimal, self.date_order, self.encoding, self.sheet, missing)


def _column(help: str) -> Any:
    return option("Columns", help, "COLUMN")


@dataclass(frozen=True, kw_only=True)
class Source(File):
    target: Annotated[Names, _column("What to predict. Repeat it for several numeric targets.")] = None
    time: Annotated[str | None, _column("Survival: the time to the event or to censoring.")] = None
    event: Annotated[str | None, _column("Survival: 1 or true for an event; or give COLUMN=VALUE.")] = None
    strata: Annotated[str | None, _column("Survival: each value gets its own baseline hazard.")] = None
    weight: Annotated[str | None, _column("Each row's weight.")] = None
    offset: Annotated[str | None, _column("Added to the linear predictor.")] = None
    exposure: Annotated[str | None, _column("Time or size at risk; its log is an offset.")] = None
    group: Annotated[str | None, _column("Rows that share a value stay in one fold.")] = None
    drop: Annotated[Names, _column("Leave out. Repeat it, or separate names with commas.")] = None
    category: Annotated[Names, _column("Treat as levels, even if it looks like numbers.")] = None
    number: Annotated[Names, _column("Treat as numbers, even if it looks like codes (01, 02).")] = None
    text: Annotated[Names, _column("Free text, to be used as word counts.")] = None
    degree: Annotated[Names, option("Columns", "Add powers, of all numbers or of one.", "[COLUMN=]N")] = None
    interact: Annotated[Names, option("Columns", "Add a product of two columns, or 'all'.", "A*B")] = None
    reference: Annotated[
        bool, option("Columns", "Give each first level no coefficient.", None, "--reference")
    ] = False
    calendar: Annotated[
        bool, option("Columns", "Add month, weekday and hour of dates.", None, "--calendar")
    ] = False


@dataclass(frozen=True, kw_only=True)
class Validation:
    folds: Annotated[int | None, option("Validation", "How many cross-validation folds.", "K")] = None
    repeats: Annotated[int, option("Validation", "Shuffle into folds this many times.", "N")] = 1
    time_ordered: Annotated[
        bool, option("Validation", "Train on earlier rows, score on later ones.", None, "--time-ordered")
    ] = False
    holdout: Annotated[
        float | None, option("Validation", "Use one split, holding out this share.", "SHARE")
    ] = None
    metric: Annotated[
        str | None, option("Validation", "deviance, mse, mae, error, brier, auc, c_index or cost.", "NAME")
    ] = None
    rule: Annotated[
        str, option("Validation", "The best score, or the simplest model within one SE.", "best|one_se")
    ] = "best"
    seed: Annotated[int, option("Validation", "For shuffling rows into folds (default 0).", "N")] = 0
    jobs: Annotated[int | None, option("Validation", "Threads (default: every core).", "N")] = None

    def __post_init__(self) -> None:
        if self.rule not in ("best", "one_se"):
            raise unknown("rule", self.rule, ("best", "one_se"))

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
    out: Annotated[Path | None, option("Output", "Save the model, for `taut predict`.", "FILE")] = None
    report: Annotated[Path | None, option("Output", "Write one self-contained HTML page.", "FILE")] = None
    json: Annotated[bool, option("Output", "Print one JSON object.", None, "--json")] = False

    def check(self, *inputs: Path) -> None:
        """Refuse now what would fail, or do harm, after the long work."""
        if self.out and self.report and _same(self.out, self.report):
            raise ValueError("--out and --report name the same file.")
        for name, path in ("--out", self.out), ("--report", self.report):
            if path is not None:
                _check_destination(name, path, inputs)


def _same(first: Path, second: Path) -> bool:
    return (
        first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()
    )


def _check_destination(name: str, path: Path, inputs: tuple[Path, ...]) -> None:
    folder = path.resolve().parent
    for source in inputs:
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
