"""scikit-learn's own checks."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from taut import PenalizedClassifier, PenalizedRegressor


@parametrize_with_checks([
    PenalizedRegressor(alphas=8, cv=3),
    PenalizedRegressor("poisson", "ridge", 0.01),
    PenalizedClassifier(alphas=8, cv=3),
    PenalizedClassifier("squared_hinge", "ridge", 0.01),
])  # fmt: skip
def test_scikit_learns_checks(estimator, check):
    check(estimator)
