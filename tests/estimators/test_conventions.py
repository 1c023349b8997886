"""scikit-learn's own checks."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from taut import PenalizedClassifier, PenalizedRegressor


@pytest.mark.filterwarnings("ignore:With alpha=")  # some checks set cv on any estimator that has it
@parametrize_with_checks([
    PenalizedRegressor(),
    PenalizedRegressor(penalty="ridge"),
    PenalizedRegressor("poisson", "ridge", 0.01),
    PenalizedClassifier(),
    PenalizedClassifier("squared_hinge", "ridge", 0.01),
])  # fmt: skip
def test_scikit_learns_checks(estimator, check):
    check(estimator)
