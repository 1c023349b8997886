"""The models that a file can hold. Loading builds only these, and the dataclasses of `records`."""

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
