import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

import taut

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 3))
y = X @ [2, 0.5, 0] + rng.normal(size=80)
ODD = r"$\broken{ $"  # not valid as Matplotlib's mathematics
FRAME = pl.DataFrame(X, [ODD, "b", "c"])
WORLD = taut.Simulation(lambda rng, n: X, lambda X: X[:, 0], 1.0, 80)


def new_axes():
    return Figure().subplots()


def line(ax, label):
    return next(one for one in ax.lines if one.get_label() == label).get_xydata()


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: taut.assess(Ridge(), X, y).plot(ax),
        lambda ax: taut.bias_variance(Ridge(), WORLD, 8).plot(ax),
        lambda ax: taut.bias_variance(Ridge(), (X, y), 8, values=[0, 1, 100]).plot(ax),
        lambda ax: taut.learning_curve(Ridge(), X, y, retune=False).plot(ax),
        lambda ax: taut.stability(taut.PenalizedRegressor(alpha=0.1), FRAME, y, 4).plot(ax),
        lambda ax: taut.collinearity(FRAME).plot(ax),
        lambda ax: taut.plots.ridge_trace(FRAME, y, ax),
        lambda ax: taut.plots.contours(FRAME, y, (ODD, "c"), "elastic_net", ax),
        lambda ax: taut.plots.penalty_shapes("scad", ax),
    ],
)
def test_plots_use_the_given_axes_and_keep_names_as_text(draw):
    ax = new_axes()
    assert draw(ax) is ax
    assert ax.has_data()
    ax.figure.draw_without_rendering()


def test_contours_mark_the_fit_within_the_budget():
    ax = taut.plots.contours(X, y, (1, 0), ax=new_axes(), budget=1.0)
    np.testing.assert_allclose(line(ax, "penalized"), [[0, 1]], atol=1e-6)
    free = np.linalg.lstsq(np.column_stack([X[:, [1, 0]], np.ones(80)]), y)[0][:2]
    np.testing.assert_allclose(line(ax, "least squares")[0], free * X[:, [1, 0]].std(axis=0))


def test_the_lasso_threshold_is_soft():
    z, shrunk = line(taut.plots.thresholds("lasso", new_axes(), alpha=2), "Lasso").T
    np.testing.assert_allclose(shrunk, np.sign(z) * np.maximum(np.abs(z) - 2, 0), atol=1e-12)


def test_the_bullseye_centres_on_the_bias():
    ax = taut.plots.bullseye(Ridge(1e9), WORLD, [[2, 0, 0], [-1, 0, 0]], new_axes())
    np.testing.assert_allclose(line(ax, "their mean")[0], X[:, 0].mean() - np.array([2, -1]), atol=0.06)


def test_a_boundary_lies_where_the_class_changes():
    labels, tree = np.where(X[:, 0] > 0.5, ODD, "low"), DecisionTreeClassifier()
    ax = taut.plots.decision_boundaries(tree, FRAME, labels, "max_depth", [1], new_axes())
    np.testing.assert_allclose(ax.collections[0].get_paths()[0].vertices[:, 0], 0.5, atol=0.1)
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: taut.plots.contours(FRAME, y, ("b", "d")), "column 'd'"),
        (lambda: taut.plots.contours(X, y, penalty="garrote"), "garrote"),
        (lambda: taut.plots.decision_boundaries(Ridge(), X, y), "classifier"),
    ],
)
def test_bad_arguments_are_named(draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw()
