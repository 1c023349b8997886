"""The dataclasses that a model file holds field by field, and what each must satisfy once it is read."""

import dataclasses
from collections.abc import Mapping, Sequence
from importlib import import_module
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from taut.tables.limits import MAX_DEGREE

# Where each is found. Options, and any family or penalty, check themselves as they do for a user.
_OPTIONS = dict.fromkeys(["HoldOut", "Repeated", "TimeOrdered"], "taut.selection") | {
    "Encoding": "taut.tables"
}
_LEARNED = {
    "Solution": "taut.linear",
    "Uncertainty": "taut.linear.uncertainty",
    "Criterion": "taut.linear.criteria",
    "Curve": "taut.selection",
    "Schema": "taut.tables",
    **dict.fromkeys(["Category", "Quantity", "Text"], "taut.tables.columns"),
}
_PLAIN = {float: (int, float), tuple: (tuple, list)}


def record_class(name: str) -> type | None:
    if home := _LEARNED.get(name) or _OPTIONS.get(name):
        return getattr(import_module(home), name)
    from taut.families import FAMILIES, resolve_family
    from taut.penalties import PENALTIES, resolve_penalty

    options = [*map(resolve_family, FAMILIES), *map(resolve_penalty, PENALTIES)]
    return next((type(option) for option in options if type(option).__name__ == name), None)


def check_record(record: Any) -> None:
    if (name := type(record).__name__) not in _LEARNED:
        return
    for field in dataclasses.fields(record):
        if not _conforms(getattr(record, field.name), field.type):
            raise ValueError(f"a {name}'s {field.name} has the wrong type")
    if name in _AGREES and not _AGREES[name](record):
        raise ValueError(f"the parts of a {name} do not fit together")


def _conforms(value: Any, hint: Any) -> bool:
    """Whether `value` has the annotated type. An annotation in quotes is left to `_AGREES`."""
    outer, inner = get_origin(hint) or hint, get_args(hint)
    if outer in (UnionType, Union):
        return any(_conforms(value, option) for option in inner)
    if outer is Any or not isinstance(outer, type):
        return True
    if not issubclass(type(value), _PLAIN.get(outer, outer)):
        return False
    if outer is Mapping:
        return _all_conform(list(value), inner[0]) and _all_conform(list(value.values()), inner[1])
    return outer is not tuple or _all_conform(value, inner[0])


def _all_conform(values: Sequence[Any], hint: Any) -> bool:
    """A schema may have a million words, so one of each type stands for all but containers."""
    samples = (
        values if get_origin(hint) is tuple else dict(zip(map(type, values), values, strict=True)).values()
    )
    return all(_conforms(value, hint) for value in samples)


def _floats(array: Any, *shape: int) -> bool:
    return array is None or (np.shape(array) == shape and np.asarray(array).dtype.kind == "f")


def _solution_agrees(solution: Any) -> bool:
    outputs, width = np.atleast_2d(solution.coef).shape
    sure, baseline, classes = solution.uncertainty, solution.baseline, solution.classes
    return (
        solution.coef.dtype.kind == "f"
        and np.isfinite(solution.coef).all()
        and _floats(np.ravel(solution.intercept), outputs)
        and _floats(solution.column_sd, width)
        and (solution.schema is None or len(solution.schema.feature_names) == width)
        and (classes is None or (solution.family.has_classes and classes.shape == (max(outputs, 2),)))
        and (baseline is None or _floats(baseline, len(baseline), 3))
        and _floats(sure.dispersion, outputs)
        and _floats(sure.standard_errors, outputs, width + 1)
        and _floats(sure.covariance, outputs, width, width)
        and (sure.covariance is None or sure.dispersion is None or _floats(np.asarray(sure.centre), width))
    )


def _schema_agrees(schema: Any) -> bool:
    from taut.tables.cells import CALENDAR, QUANTITIES

    kinds = {"Quantity": QUANTITIES, "Category": ("category", *CALENDAR), "Text": ("text",)}
    paired = [schema.columns[at] for pair in schema.interactions for at in pair]
    names = [column.name for column in schema.columns if column.kind not in CALENDAR]
    return (
        len(set(names)) == len(names)
        and all(column.kind in kinds[type(column).__name__] for column in schema.columns)
        and all(column.kind != "text" for column in paired)
        and all(term.labels for term in schema.terms)
    )


_AGREES = {
    "Solution": _solution_agrees,
    "Schema": _schema_agrees,
    "Quantity": lambda one: 0 <= one.degree <= MAX_DEGREE and one.low <= one.fill <= one.high < np.inf,
    "Curve": lambda curve: all(_floats(scores, len(curve.values)) for scores in (curve.mean, curve.se)),
}
