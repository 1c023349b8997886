"""The encoding as a step of a scikit-learn pipeline, for models of other kinds."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from taut.support.types import Array
from taut.tables.encoded import encode
from taut.tables.options import Encoding
from taut.tables.schema import Schema


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a data frame into a matrix, which is sparse when mostly zeros unless `dense` is set."""

    def __init__(self, encoding: Encoding | None = None, dense: bool = False) -> None:
        self.encoding = encoding
        self.dense = dense

    @classmethod
    def from_schema(cls, schema: Schema, dense: bool = False) -> Self:
        """A fitted encoder."""
        encoder = cls(dense=dense)
        encoder.schema_ = schema
        return encoder

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self.schema_ = encode(X, sample_weight, self.encoding).schema
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        table = encode(X, sample_weight, self.encoding)
        self.schema_ = table.schema
        return self._formatted(table.matrix)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._formatted(self.schema_.transform(X, warn=False))

    def _formatted(self, matrix: Any) -> Any:
        return matrix.toarray() if self.dense and sparse.issparse(matrix) else matrix

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A Pipeline passes `input_features`, but these names were learned from the frame's own."""
        check_is_fitted(self)
        return np.array(self.schema_.feature_names, dtype=object)
