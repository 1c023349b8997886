"""A scikit-learn model that takes raw tables."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metaestimators import available_if

from taut.support.types import Array
from taut.tables import Schema


class TableModel:
    """`estimator`, fitted to the columns that `schema` makes of a data frame."""

    def __init__(self, schema: Schema, estimator: Any, dense: bool) -> None:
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
