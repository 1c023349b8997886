"""Reading new rows as the training rows were read, and laying out what a model says of them."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from taut.cli.dataset import offset_of
from taut.cli.options import File
from taut.cli.output import say
from taut.linear import Solution
from taut.selection.metrics import cheapest_class
from taut.support.types import Array
from taut.tables import UnfamiliarDataWarning
from taut.tables.columns import Unfamiliar
from taut.tables.files import Reading, SparseTable, Table
from taut.tables.files.pieces import read_tables


def predict_file(
    model: Any, metadata: Mapping[str, Any], source: File, keep: list[str]
) -> Iterator[pl.DataFrame]:
    """Predictions in the order of the rows: for large Parquet data, a batch at a time."""
    usual, reading = Reading(**metadata.get("reading", {})), source.reading()
    reading = replace(reading, missing=(*usual.missing, *reading.missing))
    inputs = required_columns(model)
    offsets = {metadata[role]: "number" for role in ("offset", "exposure") if role in metadata}
    kinds = dict.fromkeys(keep, "category") | (inputs or {}) | offsets
    notes: dict[str, None] = {}
    findings: list[Any] = []
    for table in read_tables(source.file, reading, kinds=kinds, only=inputs is not None, usual=usual):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UnfamiliarDataWarning)
            predictions = _predict_table(model, metadata, table, source, keep)
        found = (one for w in caught for one in getattr(w.message, "findings", [str(w.message)]))
        findings = _added_up([*findings, *dict.fromkeys(found)])
        notes |= dict.fromkeys(getattr(table, "notes", ()))
        yield predictions
    for note in notes:
        say("note", note)
    for finding in findings:
        say("warning", finding)


def _added_up(findings: list[Unfamiliar | str]) -> list[Unfamiliar | str]:
    totals: dict[Any, Any] = {}
    for found in findings:
        if isinstance(found, str):
            totals[found] = found
        else:
            first = totals.get(found[:2], found._replace(rows=0))
            totals[found[:2]] = first._replace(rows=first.rows + found.rows)
    return list(totals.values())


def _predict_table(
    model: Any, metadata: Mapping[str, Any], table: Table | SparseTable, source: File, keep: list[str]
) -> pl.DataFrame:
    inputs = required_columns(model)
    if isinstance(table, SparseTable):
        if inputs is not None or keep:
            raise ValueError(f"{source.file} is svmlight, which has no named columns, and some are needed.")
        return predict_frame(model, _to_width(table.matrix, _width(model)), metadata)
    if inputs is None:
        X: Any = _unnamed_matrix(table, _width(model), keep)
        table.notes.append("The model has no column names, so columns are taken in the file's order.")
    else:  # a model that uses no column still answers for each row
        X = table.frame if table.frame.width else pl.DataFrame({"row": table.lines})
    offset = offset_of(table, metadata.get("offset"), metadata.get("exposure"))
    predictions = predict_frame(model, X, metadata, offset)
    if clash := set(keep) & set(predictions.columns):
        raise ValueError(f"--keep {clash.pop()}: the output has a column of that name already.")
    return pl.DataFrame([*(table.frame[name] for name in dict.fromkeys(keep)), *predictions])


def _linear(model: Any) -> Solution | None:
    solution = getattr(model, "solution_", model)
    return solution if isinstance(solution, Solution) else None


def required_columns(model: Any) -> dict[str, str] | None:
    """The name and kind of each column that `model` uses; `None` if it was fitted to a bare matrix."""
    if solution := _linear(model):
        needed = np.asarray(np.atleast_2d(solution.coef).any(axis=0))
        return None if solution.schema is None else solution.schema.required(needed)
    if not hasattr(model, "predict"):
        raise ValueError(f"The model file holds a {type(model).__name__}, which cannot predict.")
    if len(getattr(model, "input_shape_", ())) > 1:
        raise ValueError("The model takes a folder or zip of images, not a table.")
    schema = getattr(model, "schema", None) or getattr(model, "schema_", None)
    return schema and schema.required()


def _width(model: Any) -> int:
    solution = _linear(model)
    return solution.coef.shape[-1] if solution else model.n_features_in_


def _to_width(matrix: Any, width: int) -> Any:
    if unseen := int((matrix.indices >= width).sum()):
        say("warning", f"Ignored {unseen:,} values at indices past {width - 1}, which training did not have.")
    matrix.resize(matrix.shape[0], width)
    return matrix


def _unnamed_matrix(table: Table, width: int, keep: list[str]) -> Array:
    columns = [column for column in table.frame if column.name not in keep]
    if len(columns) != width or not all(column.dtype.is_numeric() for column in columns):
        raise ValueError(
            f"The model has no column names, so the file must hold just its {width} numeric columns."
        )
    return pl.DataFrame(columns).to_numpy().astype(np.float64)


def predict_frame(
    model: Any, X: Any, metadata: Mapping[str, Any], offset: Array | None = None
) -> pl.DataFrame:
    """A `prediction` column, and for classes a `probability_` column for each."""
    if isinstance(model, Solution):
        predicted, classes, probability = _ask_solution(model, X, offset, metadata.get("costs"))
    else:
        predicted, classes = model.predict(X), getattr(model, "classes_", None)
        probability = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    if predicted.ndim == 2:
        targets = metadata.get("targets") or range(predicted.shape[1])
        return pl.DataFrame(
            {f"prediction_{name}": column for name, column in zip(targets, predicted.T, strict=True)}
        )
    columns = {"prediction": pl.Series(predicted.tolist() if predicted.dtype == object else predicted)}
    if probability is not None:
        columns |= {
            f"probability_{name}": pl.Series(p) for name, p in zip(classes, probability.T, strict=True)
        }
    return pl.DataFrame(columns)


def _ask_solution(
    solution: Solution, X: Any, offset: Array | None, costs: Any
) -> tuple[Array, Any, Array | None]:
    response, classes = solution.predict(X, offset=offset), solution.classes
    if classes is None:
        return response, None, None
    if solution.family.name not in ("binomial", "multinomial"):  # a margin
        return (
            classes[response.argmax(axis=1) if response.ndim == 2 else (response > 0).astype(int)],
            classes,
            None,
        )
    probability = response if response.ndim == 2 else np.column_stack([1 - response, response])
    chosen = probability.argmax(axis=1) if costs is None else cheapest_class(probability, np.asarray(costs))
    return classes[chosen], classes, probability
