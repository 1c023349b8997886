"""Every class that a model file can hold. Loading builds nothing else."""

from importlib import import_module
from typing import NamedTuple


class Kind(NamedTuple):
    """Classes whose full name starts with `prefix`, and the `module` with their `pack` and `unpack`."""

    prefix: str
    module: str


KINDS = {
    "penalized": Kind("taut.estimators.", "taut.storage.estimators"),
    "metric": Kind("taut.selection.metrics.Metric", "taut.storage.metrics"),
    "scikit-learn": Kind("sklearn.", "taut.storage.scikit"),
    "table model": Kind("taut.tuning.table_model.", "taut.storage.scikit"),
    "table encoder": Kind("taut.tables.transformer.", "taut.storage.scikit"),
    "open levels": Kind("taut.tuning.categorical.", "taut.storage.scikit"),
    "net": Kind("taut.nn.", "taut.storage.nets"),
}

# Dataclasses that are stored field by field, and where each is found.
_RECORDS = {
    "Solution": "taut.linear",
    "Uncertainty": "taut.linear.uncertainty",
    "Criterion": "taut.linear.criteria",
    "Curve": "taut.selection",
    "HoldOut": "taut.selection",
    "Repeated": "taut.selection",
    "TimeOrdered": "taut.selection",
    "Encoding": "taut.tables",
    "Schema": "taut.tables",
    "Category": "taut.tables.columns",
    "Quantity": "taut.tables.columns",
    "Text": "taut.tables.columns",
}


def record_class(name: str) -> type | None:
    if name in _RECORDS:
        return getattr(import_module(_RECORDS[name]), name)
    from taut.families import FAMILIES, resolve_family
    from taut.penalties import PENALTIES, resolve_penalty

    options = [*map(resolve_family, FAMILIES), *map(resolve_penalty, PENALTIES)]
    return next((type(option) for option in options if type(option).__name__ == name), None)
