"""Reading new rows as the training rows were read, and laying out what a model says of them."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taut.cli.dataset import offset_of
from taut.cli.images import load_images
from taut.cli.options import File
from taut.cli.output import say
from taut.estimators.rules import chosen_classes, class_probabilities
from taut.linear import Solution
from taut.storage import Saved, read
from taut.support.types import Array
from taut.tables import UnfamiliarDataWarning
from taut.tables.columns import Unfamiliar
from taut.tables.files import Reading, SparseTable, Table
from taut.tables.files.pieces import read_tables


def read_model(path: Path) -> Saved:
    """With only what the command wrote beside it: in Python, `save` takes any metadata."""
    model, metadata = read(path)
    reading = metadata.get("reading")
    from_table = isinstance(reading, dict) and reading.keys() <= vars(Reading()).keys()
    from_svmlight = metadata.keys() == {"costs"} and isinstance(metadata["costs"], list)
    return Saved(model, metadata if from_table or from_svmlight else {})


def predict_images(saved: Saved, path: Path) -> pl.DataFrame:
    """A row for each image, in order of their paths."""
    shape: tuple[int, ...] = getattr(saved.model, "input_shape_", ())
    if len(shape) != 3 or shape[0] != 3:
        raise ValueError(f"{path} is taken for images, but the model was not trained on RGB images.")
    found = load_images(path, shape[1:])
    return _predict(saved, found.X).insert_column(0, pl.Series("file", found.paths))


def predict_file(saved: Saved, source: File, keep: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Predictions in the order of the rows: for large Parquet data, a batch at a time."""
    usual, reading = Reading(**saved.metadata.get("reading", {})), source.reading()
    reading = replace(reading, missing=(*usual.missing, *reading.missing))
    inputs = _required_columns(saved.model)
    offsets = {saved.metadata[role]: "number" for role in ("offset", "exposure") if role in saved.metadata}
    kinds = (inputs or {}) | offsets
    notes: dict[str, None] = {}
    findings: list[Any] = []
    by_name = inputs is not None
    for table in read_tables(source.file, reading, kinds=kinds, only=by_name, keep=keep, usual=usual):
        if isinstance(table, SparseTable) and (by_name or keep):
            raise ValueError(f"{source.file} is svmlight, which has no named columns, and some are needed.")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UnfamiliarDataWarning)
            predictions = _predict_table(saved, table, by_name)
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


def _predict_table(saved: Saved, table: Table | SparseTable, by_name: bool) -> pl.DataFrame:
    if isinstance(table, SparseTable):
        return _predict(saved, _to_width(table.matrix, _width(saved.model)))
    if not by_name:
        X: Any = _unnamed_matrix(table, _width(saved.model))
        table.notes.append("The model has no column names, so columns are taken in the file's order.")
    else:  # a model that uses no column still answers for each row
        X = table.frame if table.frame.width else pl.DataFrame({"row": table.lines})
    offset = offset_of(table, saved.metadata.get("offset"), saved.metadata.get("exposure"))
    predictions = _predict(saved, X, offset)
    if clash := {column.name for column in table.copies} & set(predictions.columns):
        raise ValueError(f"--keep {clash.pop()}: the output has a column of that name already.")
    return pl.DataFrame([*table.copies, *predictions])


def _linear(model: Any) -> Solution | None:
    solution = getattr(model, "solution_", model)
    return solution if isinstance(solution, Solution) else None


def _required_columns(model: Any) -> dict[str, str | None] | None:
    """The name and kind of each column that `model` uses; `None` if it was fitted to a bare matrix."""
    if solution := _linear(model):
        needed = np.asarray(np.atleast_2d(solution.coef).any(axis=0))
        return None if solution.schema is None else {**solution.schema.required(needed)}
    if not hasattr(model, "predict"):
        raise ValueError(f"The model file holds a {type(model).__name__}, which cannot predict.")
    if len(getattr(model, "input_shape_", ())) > 1:
        raise ValueError("The model takes a folder or zip of images, not a table.")
    first = _first_step(model)
    if schema := getattr(first, "schema", None) or getattr(first, "schema_", None):
        return schema.required()
    if (solution := _linear(first)) and solution.schema:
        return _required_columns(solution)
    if hasattr(first, "feature_names_in_"):  # scikit-learn keeps no kinds, so the cells must show them
        return dict.fromkeys(map(str, first.feature_names_in_))
    return None


def _first_step(model: Any) -> Any:
    """The part of any Pipeline that meets the table."""
    steps = [step for _, step in getattr(model, "steps", ()) if step not in (None, "passthrough")]
    return _first_step(steps[0]) if steps else model


def _width(model: Any) -> int:
    if solution := _linear(model := _first_step(model)):
        return solution.coef.shape[-1]
    if not hasattr(model, "n_features_in_"):
        raise ValueError(f"The model file holds a {type(model).__name__} that was not fitted.")
    return model.n_features_in_


def _to_width(matrix: Any, width: int) -> Any:
    if unseen := int((matrix.indices >= width).sum()):
        say("warning", f"Ignored {unseen:,} values at indices past {width - 1}, which training did not have.")
    matrix.resize(matrix.shape[0], width)
    return matrix


def _unnamed_matrix(table: Table, width: int) -> Array:
    columns = table.frame.get_columns()
    if len(columns) != width or not all(column.dtype.is_numeric() for column in columns):
        raise ValueError(
            f"The model has no column names, so the file must hold just its {width} numeric columns."
        )
    return pl.DataFrame(columns).to_numpy().astype(np.float64)


def _predict(saved: Saved, X: Any, offset: Array | None = None) -> pl.DataFrame:
    """A `prediction` column, and for classes a `probability_` column for each."""
    predicted, classes, probability = _ask(saved.model, X, offset, saved.metadata.get("costs"))
    if predicted.ndim == 2:
        targets = saved.metadata.get("targets") or range(predicted.shape[1])
        return pl.DataFrame(
            {f"prediction_{name}": column for name, column in zip(targets, predicted.T, strict=True)}
        )
    columns = {"prediction": pl.Series(predicted.tolist() if predicted.dtype == object else predicted)}
    if probability is not None:
        columns |= {
            f"probability_{name}": pl.Series(p) for name, p in zip(classes, probability.T, strict=True)
        }
    return pl.DataFrame(columns)


def _ask(model: Any, X: Any, offset: Array | None, costs: Any) -> tuple[Array, Any, Array | None]:
    """The predictions; and any classes, with their probabilities."""
    if not isinstance(model, Solution):
        probability = model.predict_proba(X) if hasattr(model, "predict_proba") else None
        if probability is not None and hasattr(model, "input_shape_"):  # a net is too slow to run twice
            return model.classes_[probability.argmax(axis=1)], model.classes_, probability
        return model.predict(X), getattr(model, "classes_", None), probability
    response = model.predict(X, offset=offset)
    if model.classes is None:
        return response, None, None
    probability = class_probabilities(model.family, response)
    return model.classes[chosen_classes(response, probability, costs)], model.classes, probability
