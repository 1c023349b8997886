"""scikit-learn's own checks."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from taut import PenalizedClassifier, PenalizedRegressor


@parametrize_with_checks([
    PenalizedRegressor(),
    PenalizedRegressor("poisson", "ridge", 0.01),
    PenalizedClassifier(),
    PenalizedClassifier("squared_hinge", "ridge", 0.01),
])  # fmt: skip
def test_scikit_learns_checks(estimator, check):
    check(estimator)
