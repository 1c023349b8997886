"""Partitioned rows give what the same rows give in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from lazy_data import N, Reads, arrays, assert_same_curve, lazy, roles, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold, ShuffleSplit

import taut
from taut.selection import HoldOut, Repeated, TimeOrdered


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def same(X, y, rows=None, **options):
    given = {"X": X, "y": y, **(rows or {})}
    return assert_same_curve({name: lazy(values) for name, values in given.items()}, given, **options)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "tweedie", "huber", "squared_hinge"])
def test_weights_and_offsets(family):
    rng = np.random.default_rng(1)
    weights = np.where(np.arange(N) < 3, 0, rng.integers(0, 4, N))  # one partition has no weight at all
    same(*arrays(family), {"sample_weight": weights, "offset": 0.3 * rng.normal(size=N)}, family=family)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    "cv",
    [4, Repeated(2, 2), HoldOut(0.3), TimeOrdered(2), KFold(3), ShuffleSplit(2, random_state=0)],
    ids=lambda cv: type(cv).__name__,
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_folds(family, grouped, cv):
    groups = np.arange(N) // (1 if hasattr(cv, "split") else 20)
    rows = {"groups": groups.astype(str)} if grouped else {}
    same(*arrays(family), rows, family=family, cv=cv, random_state=3, alphas=3)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "ridge"},
        {"penalty": "relaxed_lasso"},
        {"penalty": "adaptive_lasso", "metric": "mae"},
        {"l1_ratio": [0.2, 0.8], "standardize": False},
        {"fit_intercept": False, "bounds": (0, None), "penalty_factor": [0, np.inf, *[1] * 6]},
    ],
    ids=str,
)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_options_and_solutions(family, options):
    curve, truth = same(*arrays(family), family=family, **options)
    ours, theirs = (one.path.at(alpha=0.07) for one in (curve, truth))
    assert_allclose(ours.coef, theirs.coef, atol=1e-6)
    assert_allclose(ours.df, theirs.df, rtol=1e-6)


def test_unpenalized_errors_and_criteria():
    X, y = arrays("binomial")
    ours, theirs = (taut.fit_path(*given, "binomial", "none")[0] for given in ((lazy(X), lazy(y)), (X, y)))
    assert_allclose(ours.standard_errors().coef, theirs.standard_errors().coef, rtol=1e-6)
    X, y = arrays("gaussian")
    ours, theirs = (taut.fit_path(*given).criterion("bic") for given in ((lazy(X), lazy(y)), (X, y)))
    assert_allclose(ours.mean, theirs.mean, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    "encoding", [None, taut.Encoding(degree=2, reference=True), taut.Encoding(interactions=[("a", "kind")])]
)
def test_frames(family, encoding):
    frame = table(family)
    given, expected = (roles(rows) | {"offset": rows["o"]} for rows in (lazy(frame), frame))
    curve, truth = assert_same_curve(given, expected, family=family, encoding=encoding, l1_ratio=0.7)
    assert curve.path.schema.notes == truth.path.schema.notes


def test_levels_and_gaps_that_the_first_rows_lack(monkeypatch):
    monkeypatch.setattr("taut.distributed.frames._SAMPLE_ROWS", 100)
    frame = table("gaussian").fillna({"a": 0.0}).assign(late=np.arange(N) > 300)
    assert_same_curve(roles(lazy(frame)), roles(frame), l1_ratio=0.7)


@pytest.mark.parametrize("far", [0, 1e8])
@pytest.mark.parametrize("order", "CF")
def test_long_partitions_of_several_responses(order, far, monkeypatch):
    monkeypatch.setattr("taut.distributed.survey._LONG_COLUMN", 2)
    monkeypatch.setattr("taut.distributed.survey._SLICE_CELLS", 1000)
    X, y = arrays("gaussian")
    X[:, 1], X[:, 2] = X[:, 1] + far, 0.1
    X = np.asarray(X, order=order)
    given = {"X": X, "y": np.column_stack([y + far / 10, -y]), "sample_weight": np.arange(N) % 3}
    blocks, before = lazy(X).map_blocks(np.asarray, order=order), X.copy()
    curve, _ = assert_same_curve(given | {"X": blocks}, given)
    assert_array_equal(X, before)
    assert not curve.path.coef[:, :, 2].any()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_wide_sparse_rows_use_a_working_set(family):
    X, y = arrays(family)
    X = sparse.hstack([X, sparse.random_array((N, 5000), density=0.01, rng=0)]).tocsr()
    given = {"X": da.from_array(X, chunks=(250, -1), asarray=False), "y": y}
    assert_same_curve(given, {"X": X, "y": y}, family=family, l1_ratio=0.9, alpha_min_ratio=0.3, alphas=4)


def test_rows_are_matched_by_position_however_they_are_cut():
    X, y = arrays("gaussian")
    frame, weights = table("gaussian")[["b", "d"]], np.arange(N) % 3
    for cut in (da.from_array(X, (70, 3)), lazy(X)[lazy(np.ones(N, bool))], dd.from_pandas(frame, 4)):
        given = {"X": cut, "y": lazy(y, (0, 599, 1, 0)), "sample_weight": weights}
        assert_same_curve(given, given | {"X": cut.compute(), "y": y})


def test_columns_of_parquet_files_stay_together(tmp_path):
    frame = table("gaussian")
    dd.from_pandas(frame, 12).to_parquet(tmp_path)
    assert_same_curve(roles(dd.read_parquet(tmp_path)), roles(frame), l1_ratio=0.7)


def test_estimators_and_lazy_predictions():
    frame = table("multinomial").dropna(subset="y")
    X, y, rows = frame[["a", "b", "city"]], frame["y"], lazy(frame, (0, 300, len(frame) - 300))
    ours = taut.PenalizedClassifier(penalty="ridge", alphas=4, cv=3).fit(rows[list(X)], rows["y"])
    theirs = taut.PenalizedClassifier(penalty="ridge", alphas=4, cv=3).fit(X, y)
    assert_allclose(ours.predict_proba(rows[list(X)]).compute(), theirs.predict_proba(X), atol=1e-6)
    assert_array_equal(ours.predict(rows).compute(), theirs.predict(X))
    X, y = arrays("poisson")
    model = taut.PenalizedRegressor("poisson", alpha=0.1).fit(lazy(X), lazy(y), offset=X[:, 0] / 9)
    assert_allclose(model.predict(lazy(X), lazy(X[:, 1])).compute(), model.predict(X, X[:, 1]))


def test_least_squares_reads_the_rows_once_for_all_folds():
    X, y = arrays("gaussian")
    with dask.config.set(scheduler=(reads := Reads())):
        taut.cv_path(reads.watch(lazy(X)), lazy(y)).solution()
    assert reads.count == 1


def test_logistic_passes_serve_many_alphas_and_all_folds():
    X, y = arrays("binomial", 3000, 30)
    counts = []
    for fit in taut.fit_path, taut.cv_path:
        with dask.config.set(scheduler=(reads := Reads())):
            fit(reads.watch(lazy(X, (1500, 1500))), y, family="binomial", alpha_min_ratio=1e-4)
        counts.append(reads.count)
    assert counts[0] <= 60
    assert counts[1] <= 2 * 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "cox"}, "risk set spans"),
        ({"family": "hinge"}, "squared_hinge"),
        ({"family": "binomial", "metric": "auc"}, "one place"),
        ({"penalty": "ridge"}, "5,001 coefficients"),
        ({"cv": 500}, "500 folds"),
        ({"cv": 1}, "cv must be between"),
        ({"sample_weight": np.ones(7)}, "sample_weight has 7 rows"),
        ({"encoding": taut.Encoding()}, "only when X is a data frame"),
    ],
)
def test_refusals_come_before_any_pass(options, message):
    with dask.config.set(scheduler=(reads := Reads())), pytest.raises(ValueError, match=message):
        taut.cv_path(reads.watch(da.ones((N, 5000), chunks=(100, -1))), np.arange(N) % 2, **options)
    assert reads.count == 0


def test_bad_rows_are_named():
    X, y = arrays("poisson")
    bad = X.copy()
    bad[10, 2] = np.nan
    with pytest.raises(ValueError, match="partition 2: X must be finite, but row 7, column 2 is NaN"):
        taut.cv_path(lazy(bad), y)
    with pytest.raises(ValueError, match="y must be zero or positive"):
        taut.fit_path(lazy(X), y - 1, "poisson")
    with pytest.raises(ValueError, match="no row with a positive sample_weight"):
        taut.fit_path(lazy(X), y, sample_weight=0)
    with pytest.raises(ValueError, match="only one class"):
        taut.fit_path(lazy(X), 0 * y, "binomial")
    with pytest.raises(ValueError, match=r"fold \d has no row of class True"):
        taut.cv_path(lazy(X), np.arange(N) == 5, 3, family="binomial", alphas=2, alpha_min_ratio=0.5)
