"""The conversions in docs/from-glmnet.md."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model as peers
from sklearn.model_selection import PredefinedSplit
from sklearn.svm import SVC

import taut
from taut import PenalizedClassifier, PenalizedRegressor

ROW, COLUMN = np.ogrid[1:31, 1:4]
X = COLUMN * np.sin(ROW * COLUMN)
Y = 9 * X[:, 0] - 2 * X[:, 1] + 5 * np.cos(7 * ROW[:, 0])
W = 1 + np.arange(30) % 4 / 2
N = W.sum()


def string_gaussian(strength, mix):
    alpha = strength * (mix + (1 - mix) / Y.std())
    return {"alpha": alpha, "l1_ratio": strength * mix / alpha}


# glmnet 5.0's intercept and coefficients, at thresh = 1e-20, from the call in each comment.
@pytest.mark.parametrize(
    ("model", "glmnet"),
    [
        # lambda = 0.5
        (PenalizedRegressor(alpha=0.5), [-0.06933035547, 9.412270498, -1.603366907, 0]),
        # lambda = 0.5, alpha = 0
        (
            PenalizedRegressor(**string_gaussian(0.5, 0)),
            [-0.06074711485, 9.535007799, -1.849275202, -0.03916128948],
        ),
        # lambda = 0.5, alpha = 0.4
        (PenalizedRegressor(**string_gaussian(0.5, 0.4)), [-0.06533898551, 9.489402969, -1.752333174, 0]),
        # lambda = 0.5, alpha = 0.4, family = gaussian()
        (PenalizedRegressor(alpha=0.5, l1_ratio=0.4), [-0.05818626191, 7.567030859, -1.411088773, 0]),
        # lambda = 0.5, penalty.factor = c(0, 1, 5)
        (
            PenalizedRegressor(alpha=0.5, penalty_factor=[0, 0.5, 2.5]),
            [-0.0704116868, 10.10011213, -1.772198157, 0],
        ),
        # y > 0, lambda = 0.05, alpha = 0.4, family = "binomial"
        (PenalizedClassifier(alpha=0.05, l1_ratio=0.4), [-0.02657581916, 2.335247754, -0.2900331302, 0]),
    ],
)
def test_glmnets_lambda(model, glmnet):
    model.fit(X, Y > 0 if isinstance(model, PenalizedClassifier) else Y)
    assert_allclose(np.append(model.intercept_, model.coef_), glmnet, atol=1e-6)


TIGHT = {"tol": 1e-11, "max_iter": 100_000}
AMOUNTS, CLASSES = np.exp(Y / 9), np.digitize(Y, [-4, 4])


@pytest.mark.parametrize(
    ("theirs", "ours", "y"),
    [
        (peers.Lasso(0.5, **TIGHT), PenalizedRegressor(alpha=0.5), Y),
        (peers.Lasso(0.5, positive=True, **TIGHT), PenalizedRegressor(alpha=0.5, bounds=(0, None)), Y),
        (peers.ElasticNet(0.5, l1_ratio=0.3, **TIGHT), PenalizedRegressor(alpha=0.5, l1_ratio=0.3), Y),
        (peers.Ridge(7), PenalizedRegressor(penalty="ridge", alpha=7 / N), Y),
        (peers.LogisticRegression(C=0.2, **TIGHT), PenalizedClassifier(alpha=5 / N, l1_ratio=0), Y > 0),
        (peers.LogisticRegression(C=0.2, **TIGHT), PenalizedClassifier(alpha=5 / N, l1_ratio=0), CLASSES),
        (
            peers.LogisticRegression(C=0.2, l1_ratio=0.6, solver="saga", random_state=0, **TIGHT),
            PenalizedClassifier(alpha=5 / N, l1_ratio=0.6),
            Y > 0,
        ),
        (peers.PoissonRegressor(alpha=0.3, **TIGHT), PenalizedRegressor("poisson", "ridge", 0.3), AMOUNTS),
        (peers.GammaRegressor(alpha=0.3, **TIGHT), PenalizedRegressor("gamma", "ridge", 0.3), AMOUNTS),
        (
            peers.TweedieRegressor(power=1.5, alpha=0.3, **TIGHT),
            PenalizedRegressor("tweedie", "ridge", 0.3),
            AMOUNTS,
        ),
        (
            SVC(kernel="linear", C=0.2, tol=1e-9),
            PenalizedClassifier("hinge", "ridge", 5 / N, tol=1e-11),
            Y > 0,
        ),
    ],
)
def test_scikit_learns_alpha_and_c(theirs, ours, y):
    ours.set_params(standardize=False).fit(X, y, W)
    assert_allclose(ours.coef_, theirs.fit(X, y, W).coef_, atol=1e-5)


def test_several_responses_and_ridge_cv():
    both = np.c_[Y, AMOUNTS]
    ours = PenalizedRegressor(alpha=0.5, standardize=False).fit(X, both)
    assert_allclose(ours.coef_, peers.MultiTaskLasso(0.5, **TIGHT).fit(X, both).coef_, atol=1e-5)
    grid = np.geomspace(0.01, 100, 60)
    ours = PenalizedRegressor(penalty="ridge", alpha="loo", alphas=grid / 29, standardize=False).fit(X, Y)
    assert ours.alpha_ * 29 == pytest.approx(peers.RidgeCV(grid).fit(X, Y).alpha_)


def test_fold_ids():
    folds = taut.cv_path(X, Y, cv=PredefinedSplit(1 + np.arange(30) % 3), alphas=3).folds
    assert [list(fold.test) for fold in folds] == [list(range(k, 30, 3)) for k in range(3)]
