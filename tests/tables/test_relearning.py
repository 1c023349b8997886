"""What a fold or a partition learns must be what its own rows would teach."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from taut.tables import Encoding, encode, learn, merge, plan_columns, summarize, take_rows


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def random_table(seed):
    """Few rows and rare values, so that folds often lose a level, a word, a gap or all variation."""
    rng = np.random.default_rng(seed)
    n = 24

    def draw(*values):
        shares = np.array([1, 0.5, 0.08, 0.05][: len(values)])
        return [values[i] for i in rng.choice(len(values), n, p=shares / shares.sum())]

    columns = {
        "x": rng.normal(size=n),
        "gappy": draw(0.1, 0.7, None, 3.0),
        "rare": draw(0.0, 0.0, 1.0, 2.0),
        "c": draw("m", "z", "a"),
        "d": draw("p", "p", None, "b"),
        "day": draw("2024-01-01", "2024-02-06", "2023-01-04"),
        "t": draw("the cat", "the dog dog", "a cat", None),
    }
    kept = {name: values for name, values in columns.items() if name == "x" or rng.random() < 0.5}
    calendar, reference, interactions = (bool(flag) for flag in rng.random(3) < 0.3)
    encoding = Encoding(
        text={"t"} & {*kept},
        degree=int(rng.choice([1, 1, 3])),
        interactions=interactions,
        calendar=calendar,
        reference=reference,
    )
    return pl.DataFrame(kept), encoding, rng.uniform(0.5, 2, n) * (rng.random(n) < 0.7)


@pytest.mark.parametrize("seed", range(120))
def test_relearning_equals_encoding_the_training_rows_alone(seed):
    X, encoding, weights = random_table(seed)
    train = weights > 0
    table = encode(X, None, encoding)
    alone = encode(take_rows(X, train), weights[train], encoding).schema
    relearned = table.relearn(weights)
    found = dense(table.matrix if relearned is None else relearned)
    shared = [table.schema.feature_names.index(name) for name in alone.feature_names]
    np.testing.assert_allclose(found[:, shared], dense(alone.transform(X, warn=False)), rtol=1e-13)
    assert not np.ptp(np.delete(found[train], shared, axis=1), axis=0).any()
    laid_out = dense(alone.transform(X, warn=False, into=table.schema))
    np.testing.assert_allclose(laid_out[:, shared], found[:, shared], rtol=1e-13)


@pytest.mark.parametrize("seed", range(30))
def test_a_folds_matrix_is_a_recoding_of_the_whole(seed):
    X, encoding, weights = random_table(seed)
    X = X.with_columns(x=pl.when(pl.col("x") < 0.5).then("x"))
    table = encode(X, weights + 1, replace(encoding, interactions=False))
    parts = [(weights + 1) * (np.arange(len(X)) % 3 == k) for k in range(3)]
    for part, recoding in zip(parts, table.recodings(parts), strict=True):
        expected = dense(table.relearn(weights + 1 - part))
        np.testing.assert_allclose(dense(table.matrix @ recoding), expected, atol=1e-13)


def test_a_fold_may_be_left_with_no_column():
    table = encode(pl.DataFrame({"x": [1.0, 1.0, None, 5.0]}))
    train = np.array([1.0, 1, 0, 0])
    assert table.relearn(train) is None
    assert table.recodings([1 - train, train])[0].nnz == 0


def test_categories_without_gaps_keep_the_shared_matrix():
    X = pl.DataFrame({"x": [1, 2, 3, 4, 5], "c": ["a", "b", "c", "a", "only held out"]})
    assert encode(X).relearn(np.array([1.0, 1, 1, 1, 0])) is None


@pytest.mark.parametrize("seed", range(30))
def test_merged_partitions_teach_what_the_whole_does(seed):
    X, encoding, weights = random_table(seed)
    plan = plan_columns(X, encoding)
    parts = [slice(0, 1), slice(1, 1), slice(1, 9), slice(9, None)]
    merged = learn(plan, merge(summarize(X[part], plan, weights[part]) for part in parts))
    whole = encode(X, weights, encoding)
    assert merged.describe() == whole.schema.describe()
    np.testing.assert_allclose(dense(merged.transform(X, warn=False)), dense(whole.matrix), rtol=1e-13)
