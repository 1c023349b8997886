"""The linear SVM against cvxpy, closed forms and refits."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from svm.random_hinge_problems import Truth, draw_problem, outcome

import taut
from taut.penalties import ElasticNet
from taut.solver.hinge import descent, interior


def draw(n, p, seed=0, share=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.6) * rng.uniform(0.5, 4, p)
    signal = X[:, :3].sum(axis=1) + 2 * rng.logistic(size=n)
    return X, signal > np.quantile(signal, 1 - share)


def fit(X, y, ratio=0.0, **options):
    return taut.fit_path(X, y, family="hinge", penalty=ElasticNet(ratio), **options)


def objective(
    X, y, ratio, alpha, sample_weight=None, offset=0, penalty_factor=1, standardize=True, fit_intercept=True
):
    """A cvxpy problem in the user's units, with its coefficients and intercept."""
    w = np.ones(len(y)) if sample_weight is None else sample_weight
    w, factor = w / w.sum(), np.broadcast_to(penalty_factor, X.shape[1])
    sd = np.sqrt(w @ (X - w @ X) ** 2) if standardize else 1.0
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    scaled, finite = cp.multiply(sd, coef), np.where(factor < np.inf, factor, 0)
    loss = w @ cp.pos(1 - cp.multiply(2.0 * y - 1, X @ coef + intercept + offset))
    penalty = ratio * finite @ cp.abs(scaled) + (1 - ratio) / 2 * finite @ cp.square(scaled)
    fixed = [cp.multiply(factor == np.inf, coef) == 0, (not fit_intercept) * intercept == 0]
    return cp.Problem(cp.Minimize(loss + alpha * penalty), fixed), coef, intercept


def assert_optimal(solution, X, y, ratio, **options):
    """The true gap is within the certificate, and that within the tolerance."""
    problem, coef, intercept = objective(X, y, ratio, solution.alpha, **options)
    least = problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    coef.value, intercept.value = solution.coef, solution.intercept
    assert max(np.max(constraint.violation()) for constraint in problem.constraints) == 0
    assert 1 - least / problem.objective.value - 1e-8 <= solution.kkt <= 1e-6


RNG = np.random.default_rng(1)
OPTIONS = {
    "plain": lambda n, p: {},
    "unscaled": lambda n, p: {"standardize": False, "sample_weight": RNG.integers(0, 4, n) * 1.5},
    "offset": lambda n, p: {"offset": RNG.normal(size=n), "fit_intercept": False},
    "factors": lambda n, p: {
        "penalty_factor": np.r_[1, 0, np.inf, 0, RNG.uniform(0.2, 5, p - 4)],
        "offset": RNG.normal(size=n),
    },
}


@pytest.mark.parametrize("ratio", [0.0, 0.6, 1.0])
@pytest.mark.parametrize("shape", [(150, 8), (40, 160)], ids=["tall", "wide"])
@pytest.mark.parametrize("kind", OPTIONS)
def test_paths_match_cvxpy(kind, shape, ratio):
    (X, y), options = draw(*shape, share=0.35), OPTIONS[kind](*shape)
    for form in (np.asarray, sparse.csc_array):
        path = fit(form(X), y, ratio, alphas=12, **options)
        assert path.kkt.max() <= 1e-6
        for solution in (path[-1], path.at(alpha=0.7 * path.alphas[2])):
            assert_optimal(solution, X, y, ratio, **options)


@pytest.mark.parametrize("shape", [(150, 8), (40, 160)], ids=["tall", "wide"])
@pytest.mark.parametrize("ratio", [0.0, 0.6])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_method_suffices_alone(monkeypatch, form, ratio, shape):
    X, y = draw(*shape)
    X[:, 4:] *= np.abs(X[:, 4:]) > 3
    for method, seconds in (("descent", 5.0), ("interior", 0.0)):
        monkeypatch.setattr(interior.InteriorRounds, "seconds", seconds)
        if method == "interior":
            monkeypatch.delattr(descent.DescentRounds, "round")
        assert_optimal(fit(form(X), y, ratio, alphas=[0.02])[0], X, y, ratio)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_intercept_is_free(form):
    X, cost = form(np.array([[98.0], [99], [101], [102]])), 10
    solution = fit(X, [0, 0, 1, 1], alphas=[1 / (4 * cost)], standardize=False)[0]
    np.testing.assert_allclose([*solution.coef, solution.intercept], [1, -100], rtol=1e-8)


def test_of_a_range_of_optimal_intercepts_the_middle_is_taken():
    # Every row is inside the margin: b = mean(y * x) / alpha, and the outermost rows bound the intercept.
    solution = fit(np.array([[0.0], [1], [3], [10]]), [0, 0, 1, 1], alphas=[30.0], standardize=False)[0]
    np.testing.assert_allclose([*solution.coef, solution.intercept], [0.1, -0.5], rtol=1e-6)


@pytest.mark.parametrize("share", [0.5, 0.3])
@pytest.mark.parametrize("ratio", [1.0, 0.25])
def test_the_grid_starts_where_the_first_column_enters(ratio, share):
    X, y = draw(120, 6, share=share)
    path = fit(X, y, ratio, alphas=3)
    assert not path.coef[0].any()
    assert_optimal(path[0], X, y, ratio)
    assert objective(X, y, ratio, 0.99 * path.alphas[0])[0].solve() < 2 * share - 1e-6


def test_a_rare_class_that_no_column_helps_gives_zeros():
    X, y = np.arange(21.0)[:, None], np.arange(21) == 12
    path = fit(X, y, 1.0)
    assert not path.coef.any()
    np.testing.assert_allclose(path.intercept, -1)


def test_a_lone_column_without_an_intercept():
    X, y = draw(40, 1)
    options = {"fit_intercept": False, "offset": np.linspace(-2, 2, 40)}
    for ratio in (0.5, 1.0):
        assert_optimal(fit(X, y, ratio, alphas=[10, 1, 0.01], **options)[-1], X, y, ratio, **options)


@pytest.mark.parametrize("seed", [*range(10, 70), 1954])
def test_random_problems_are_certified_or_rightly_refused(seed):
    assert outcome(seed) in ("certified", "refused")


@pytest.mark.filterwarnings("ignore::taut.ConvergenceWarning")
def test_a_free_column_that_separates_some_rows_does_not_run_away():
    X, y, _, count, options = draw_problem(1982)
    sizes = np.abs(taut.fit_path(X, y, "hinge", "lasso", count, **options).coef).max(axis=1)
    assert sizes[-1] < 10 * sizes[0]


@pytest.mark.filterwarnings("ignore::taut.ConvergenceWarning")
def test_a_miss_keeps_the_best_coefficients_found():
    X, y, _, _, options = draw_problem(924)  # float32's rounding is all that makes its columns independent
    solution = taut.fit_path(X, y, "hinge", "none", **options)[0]
    truth = Truth(X, y, None, options)
    assert truth.objective(0, solution.coef, solution.intercept) < 1.05 * truth.least(0)


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_mapped_array_is_not_copied_into_memory(dtype, tmp_path):
    X, y = draw(20_000, 100)
    np.save(tmp_path / "X.npy", X := (3 * X).astype(dtype))
    expected, mapped = fit(X, y, alphas=[1.0], tol=1e-9), np.load(tmp_path / "X.npy", mmap_mode="r")
    fit(mapped[:100], y[:100], alphas=[1.0])  # loads the kernels
    tracemalloc.start()
    path = fit(mapped, y, alphas=[1.0], tol=1e-9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * X.nbytes
    np.testing.assert_allclose(path.coef, expected.coef, atol=1e-5)


def test_integer_weights_equal_repeated_rows():
    (X, y), counts = draw(60, 5), np.arange(60) % 4
    weighted, repeated = (
        fit(X, y, 0.5, alphas=6, sample_weight=counts, tol=1e-9),
        fit(X.repeat(counts, 0), y.repeat(counts), 0.5, alphas=6, tol=1e-9),
    )
    np.testing.assert_allclose(weighted.alphas, repeated.alphas, rtol=1e-6)
    np.testing.assert_allclose(weighted.coef, repeated.coef, atol=1e-4)


def hard_inputs():
    X, y = draw(90, 6, share=0.4)
    yield "duplicate columns and rows", np.tile(X, (2, 2)), np.r_[y, y], {}
    yield "contradicting rows", np.r_[X, X[:30]], np.r_[y, ~y[:30]], {}
    yield "ties", (X > 0) * 1.0, y, {}
    yield "correlated", X[:, :1] + 0.03 * X, y, {}
    yield "scales", X * np.logspace(-3, 3, 6), y, {"standardize": False}
    yield "separable", X, X[:, 0] + X[:, 1] > 0.5, {}
    yield "uneven weights", X, y, {"sample_weight": np.logspace(-4, 4, 90)}
    yield "one-sided free column", np.c_[y & (X[:, 0] > 2), X], y, {"penalty_factor": np.arange(7.0)}
    yield "two rows", X[:2, :] + [[0], [1]], np.array([False, True]), {}


@pytest.mark.parametrize("ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(
    ("X", "y", "options"), [pytest.param(*case, id=name) for name, *case in hard_inputs()]
)
def test_hard_inputs(X, y, options, ratio):
    for form in (np.asarray, sparse.csr_array):
        path = fit(form(X), y, ratio, alphas=np.logspace(2, -7, 10), **options)
        assert path.kkt.max() <= 1e-6
    assert_optimal(path[5], X, y, ratio, **options)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_shifts_units_and_constant_columns_change_nothing(form):
    X, y = draw(80, 3)
    plain, moved = (
        fit(form(M), y, alphas=[0.1], tol=1e-10)
        for M in (X, np.c_[X * [1e-20, 1, 1] + [0, 1e8, 50], np.full(80, 0.1)])
    )
    np.testing.assert_allclose(moved.coef[0], np.r_[plain.coef[0] * [1e20, 1, 1], 0], rtol=1e-4)


def test_no_penalty():
    X, y = draw(100, 5)
    for form in (np.asarray, sparse.csr_array):
        assert_optimal(taut.fit_path(form(X), y, family="hinge", penalty="none")[0], X, y, 0.0)
    with pytest.raises(ValueError, match=r"separation.*column 1"):
        fit(X, X[:, 1] > 0.2, alphas=[0.0])


@pytest.mark.parametrize(("ratio", "budget"), [(1.0, 0.05), (1.0, 1.0), (0.0, 0.3), (0.5, 0.4)])
def test_a_budget_is_met_exactly(ratio, budget):
    X, y = draw(50, 5)
    solution = fit(X, y, ratio, alphas=10).at(budget=budget)
    assert solution.budget == pytest.approx(budget, rel=1e-9)
    assert_optimal(solution, X, y, ratio)


def test_cross_validation_equals_refits():
    (X, y), alphas = draw(90, 6), [1.0, 0.1, 0.01]
    curve = taut.cv_path(X, y, family="hinge", penalty="ridge", alphas=alphas, cv=3, tol=1e-10)
    for (train, test), scores in zip(curve.folds, curve.fold_scores, strict=True):
        margins = fit(X[train], y[train], alphas=alphas, tol=1e-10).predict(X[test], kind="link")
        np.testing.assert_allclose(
            scores, 2 * np.maximum(1 - (2 * y[test, None] - 1) * margins, 0).mean(axis=0), rtol=1e-4
        )


def test_sparse_input_too_large_to_densify():
    rng, n, p = np.random.default_rng(0), 20_000, 1_000_000
    y = np.arange(n) % 2
    columns = np.c_[2 * rng.integers(0, 50, n) + (y ^ (rng.random(n) < 0.1)), rng.integers(100, p, (n, 2))]
    X = sparse.csr_array((np.ones(3 * n), columns.ravel(), np.arange(n + 1) * 3), shape=(n, p))
    path = fit(X, y, alphas=[1e-3], standardize=False)
    assert path.kkt[0] <= 1e-6
    assert np.mean((path.predict(X, kind="link")[:, 0] > 0) == y) > 0.89


def test_past_its_limit_the_lasso_ends_its_own_grid_and_refuses_yours(monkeypatch):
    (X, y), cause = draw(200, 80), "more than 40 rows and columns"
    whole = fit(X, y, 1.0, alphas=20)
    monkeypatch.setattr(interior, "MOST_EQUATIONS", 40)
    with pytest.warns(taut.ConvergenceWarning, match=cause):
        path = fit(X, y, 1.0, alphas=20)
    assert 1 < len(path.alphas) < 20
    np.testing.assert_allclose(path.coef, whole.coef[: len(path.alphas)], atol=1e-5)
    with pytest.raises(ValueError, match=cause):
        fit(X, y, 1.0, alphas=whole.alphas)


@pytest.mark.parametrize(
    ("options", "named"),
    [({"bounds": (0, None)}, "bounds"), ({"penalty": "mcp"}, "penalty"), ({"penalty": "garrote"}, "garrote")],
)
def test_what_it_cannot_honour_is_refused(options, named):
    with pytest.raises(ValueError, match=named):
        taut.fit_path(*draw(30, 4), family="hinge", **options)
