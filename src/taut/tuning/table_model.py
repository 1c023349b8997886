"""A scikit-learn model that takes raw tables."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OrdinalEncoder, RobustScaler, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from taut import tables
from taut.support.types import Array
from taut.tuning.catalog import regularizers_of

ENCODED = "encoded_model"  # the step of a model that `with_encoder` put in a Pipeline

_MOST_DENSE_COLUMNS, _MOST_DENSE_CELLS = 2000, 10**8
_SCALERS = StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler


def fits_in_full(matrix: Any) -> bool:
    n_rows, width = matrix.shape
    return not sparse.issparse(matrix) or (
        width <= _MOST_DENSE_COLUMNS and width * n_rows <= _MOST_DENSE_CELLS
    )


def with_encoder(estimator: Any, X: Any) -> Any:
    """`estimator` behind a `TableEncoder`, if `X` is a data frame with columns that it cannot read."""
    steps = estimator.steps if type(estimator) is Pipeline else [(ENCODED, estimator)]
    refused = _unreadable([step for _, step in steps]) if tables.is_frame(X) else set()
    if not refused or not refused & _obstacles(X):
        return estimator
    if isinstance(steps[0][1], CategoricalNB):  # it wants a code for each level, not a column
        codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        return Pipeline([("level_encoder", codes), *steps])
    takes_sparse = get_tags(steps[0][1]).input_tags.sparse
    dense = not takes_sparse or fits_in_full(tables.encode(X, None, None).matrix)
    return Pipeline([("table_encoder", tables.TableEncoder(dense=dense)), *steps])


def _obstacles(frame: Any) -> set[str]:
    """What keeps a frame from being a full matrix of numbers. Dates count as text."""
    from taut.tables.cells import Source, Table

    table = Table(frame)
    numeric = [Source(name, kind) for name, kind in table.kinds.items() if kind in ("number", "boolean")]
    found = {
        kind if kind == "category" else "text" for kind in set(table.kinds.values()) - {"number", "boolean"}
    }
    return found | {"gaps" for cells in table.read(numeric).values() if np.isnan(cells).any()}


def _unreadable(steps: list[Any]) -> set[str]:
    """The kinds of column that the first step is known to refuse. Any other step may do its own encoding."""
    first = steps[0]
    if isinstance(first, _SCALERS):  # they pass gaps on
        return {"text", "category"} | (_unreadable(steps[1:]) & {"gaps"} if steps[1:] else set())
    if isinstance(first, CategoricalNB):
        return {"text", "category"}
    library = type(first).__module__.partition(".")[0]
    if library not in ("sklearn", "lightgbm", "xgboost") or not hasattr(first, "predict"):
        return set()
    params = first.get_params(deep=False)
    if not regularizers_of(first) and any("estimator" in name or name == "regressor" for name in params):
        return set()
    takes_levels = (
        library == "lightgbm" or params.get("enable_categorical") or "categorical_features" in params
    )
    if not isinstance(params.get("categorical_features"), str | None):  # the user named columns to it
        return set()
    refused = {"text": True, "category": not takes_levels, "gaps": not get_tags(first).input_tags.allow_nan}
    return {kind for kind, is_refused in refused.items() if is_refused}


class TableModel:
    """`estimator`, fitted to the columns that `schema` makes of a data frame."""

    def __init__(self, schema: "tables.Schema", estimator: Any, dense: bool) -> None:
        self.schema, self.estimator, self.dense = schema, estimator, dense

    def __repr__(self) -> str:
        return f"TableModel({self.estimator!r})"

    @property
    def classes_(self) -> Array:
        return self.estimator.classes_

    def predict(self, X: Any) -> Array:
        return self.estimator.predict(self._matrix(X))

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        return self.estimator.predict_proba(self._matrix(X))

    def _matrix(self, X: Any) -> Any:
        matrix = self.schema.transform(X)
        return matrix.toarray() if self.dense and sparse.issparse(matrix) else matrix


class QuantityScaler(StandardScaler):
    """Does not scale columns of zeros and ones: a rare level would outweigh all else in a distance."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "QuantityScaler":
        super().fit(X, y, sample_weight)
        self.scale_[np.all((X == 0) | (X == 1), axis=0)] = 1.0
        return self
