"""Categorical naive Bayes that answers for a level it has not met, where scikit-learn's raises an error."""

from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from taut.support.types import Array


class OpenCategoricalNB(CategoricalNB):
    """A level outside those of training has a count of zero in every class."""

    def predict_joint_log_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        levels = validate_data(self, X, dtype="int", reset=False)
        joint = self.class_log_prior_
        for column, logs, count in zip(levels.T, self.feature_log_prob_, self.n_categories_, strict=True):
            alpha = max(self.alpha, np.finfo(float).tiny)
            unseen = np.log(alpha) - np.log(self.class_count_ + alpha * count)
            joint = (
                joint + np.vstack([logs.T, unseen])[np.where(column < 0, count, np.minimum(column, count))]
            )
        return joint

    def predict_log_proba(self, X: Any) -> Array:
        return log_softmax(self.predict_joint_log_proba(X), axis=1)

    def predict(self, X: Any) -> Array:
        most_probable = self.predict_joint_log_proba(X).argmax(axis=1)
        return self.classes_[most_probable]


def open_to_new_levels(estimator: Any) -> Any:
    """`estimator`, a private copy, with any `CategoricalNB` at its end replaced."""
    if isinstance(estimator, Pipeline):
        name, model = estimator.steps[-1]
        estimator.steps[-1] = name, open_to_new_levels(model)
    return OpenCategoricalNB(**estimator.get_params()) if type(estimator) is CategoricalNB else estimator
