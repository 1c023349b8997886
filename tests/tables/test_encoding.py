import pickle
import subprocess
import sys
import warnings
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from taut.tables import Encoding, TableEncoder, UnfamiliarDataWarning, encode, is_frame, take_rows


def pandas_objects(columns):
    return pd.DataFrame(columns, dtype=object)


@pytest.fixture(params=[pd.DataFrame, pandas_objects, pl.DataFrame, pa.table], ids=lambda f: f.__module__[:7])
def frame(request):
    return request.param


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def features(X, weights=None, **options):
    table = encode(X, weights, Encoding(**options))
    return dict(zip(table.schema.feature_names, dense(table.matrix).T.tolist(), strict=True))


def test_every_kind_of_column(frame):
    X = frame({
        "n": [1.0, None, 5.0],
        "flag": [True, False, None],
        "city": ["b", "a", None],
        "sex": ["m", "f", "m"],
        "day": [date(1970, 1, 2), date(1970, 1, 4), None],
        "at": [datetime(1970, 1, 1, 12), datetime(1970, 1, 2), datetime(1969, 12, 31)],
        "clock": [time(1, 30), time(2), time(0)],
        "price": [Decimal("1.5"), Decimal("2.5"), Decimal("3.0")],
        "wait": [timedelta(days=1), timedelta(hours=12), timedelta(0)],
        "same": [7, 7, 7],
        "none": [None, None, None],
        "once": [None, 2, None],
    })  # fmt: skip
    assert features(X) == {
        "n": [1, 3, 5], "n is missing": [0, 1, 0],
        "flag": [1, 0, 0.5], "flag is missing": [0, 0, 1],
        "city=a": [0, 1, 0], "city=b": [1, 0, 0], "city is missing": [0, 0, 1],
        "sex=m": [1, 0, 1],
        "day (days since 1970)": [1, 3, 2], "day is missing": [0, 0, 1],
        "at (days since 1970)": [0.5, 1, -1],
        "clock (hours since midnight)": [1.5, 2, 0],
        "price": [1.5, 2.5, 3],
        "wait (days)": [1, 0.5, 0],
        "once is missing": [1, 0, 1],
    }  # fmt: skip
    schema = encode(X).schema
    assert schema.left_out == {"same": "constant", "none": "empty"}
    assert [row.name for row in schema.describe()] == list(schema.names)
    assert schema.variables[:8].tolist() == [0, 0, 1, 1, 2, 2, 2, 3]
    assert schema.variable_names[:4] == ("n", "flag", "city", "sex")
    assert is_frame(X)
    np.testing.assert_array_equal(schema.transform(take_rows(X, [1])), encode(X).matrix[[1]])


def test_pandas_extension_types_and_labels_that_are_not_text():
    X = pd.DataFrame({
        0: pd.array([1, None, 3], "Int64"),
        1: pd.array([True, None, False], "boolean"),
        2: pd.Categorical([10, 2, 2], [2, 5, 10]),
        3: pd.array([0.5, 1, 2], "float[pyarrow]"),
        4: pd.period_range("1970-01", periods=3, freq="M"),
    }).set_axis([7, 7, 2])  # fmt: skip
    assert features(X, drop=3) == {
        "0": [1, 2, 3], "0 is missing": [0, 1, 0], "1": [1, 0.5, 0], "1 is missing": [0, 1, 0],
        "2=10": [1, 0, 0], "4 (days since 1970)": [0, 31, 59],
    }  # fmt: skip
    assert features(X)["3"] == [0.5, 1, 2]
    assert features(pandas_objects({"x": [1, pd.NA, 3]}))["x"] == [1, 2, 3]


@pytest.mark.parametrize("dtype", ["M8[s]", "M8[ns]", "date32[pyarrow]", "timestamp[ms][pyarrow]"])
def test_pandas_dates_of_any_type(dtype):
    days = pd.Series([date(1970, 1, 2), None, date(1970, 1, 6)], dtype="M8[s]").astype(dtype)
    assert features(pd.DataFrame({"d": days}))["d (days since 1970)"] == [1, 3, 5]


def test_the_trend_is_in_utc_and_the_calendar_is_local():
    moments = [datetime(2024, 1, 31, 23, tzinfo=UTC), datetime(2024, 3, 5, 1, tzinfo=UTC)]
    local = pl.Series(moments).dt.convert_time_zone("Etc/GMT-2")
    spelt = [moment.astimezone(timezone(timedelta(hours=2))).isoformat() for moment in moments]
    for X in (pl.DataFrame({"t": local}), pl.DataFrame({"t": local}).to_pandas(), pl.DataFrame({"t": spelt})):
        assert features(X, calendar=True) == {
            "t (days since 1970)": [moment.timestamp() / 86400 for moment in moments],
            "t (month)=Mar": [0, 1], "t (weekday)=Thu": [1, 0], "t (hour)=3": [0, 1],
        }  # fmt: skip


def test_the_fill_is_the_weighted_mean_and_weightless_rows_teach_nothing(frame):
    X = frame({"x": [1.0, 5.0, None, 100.0], "c": ["a", "b", "a", "z"]})
    assert features(X, [3, 1, 1, 0]) == {
        "x": [1, 5, 2, 100],
        "x is missing": [0, 0, 1, 0],
        "c=b": [0, 1, 0, 0],
    }


def test_powers_and_interactions(frame):
    X = frame({"x": [1, 2, 3], "on": [0, 1, 1], "c": ["a", "b", "c"]})
    assert features(X, degree=2, interactions=True, reference=True) == {
        "x": [1, 2, 3], "x^2": [1, 4, 9], "on": [0, 1, 1], "c=b": [0, 1, 0], "c=c": [0, 0, 1],
        "x * on": [0, 2, 3], "x * c=b": [0, 2, 0], "x * c=c": [0, 0, 3],
        "on * c=b": [0, 1, 0], "on * c=c": [0, 0, 1],
    }  # fmt: skip
    chosen = features(X, degree={"x": 3}, interactions=[("on", "x"), ("x", "on")], drop="c")
    assert list(chosen) == ["x", "x^2", "x^3", "on", "x * on"]


def test_word_counts_equal_scikit_learns(frame):
    from sklearn.feature_extraction.text import CountVectorizer

    texts = [
        "Free, FREE prize!",
        "call me é",
        None,
        "a free call é",
        "rare",
        "call me é",
        "5_a\x1f$9-x",
        "x 9 5_A",
    ]
    peer = CountVectorizer(token_pattern=r"\w+", min_df=2)
    counts = peer.fit_transform([text or "" for text in texts]).toarray()
    expected = {f"t: {word}": counts[:, j].tolist() for j, word in enumerate(peer.get_feature_names_out())}
    assert features(frame({"t": texts}), text="t") == expected


def test_integer_weights_equal_repeated_rows():
    X = pl.DataFrame({"x": [1.0, None, 4.0, 9.0], "t": ["a b", "b c", "d", "e e"]})
    weights, encoding = [1, 2, 3, 1], Encoding(text="t")
    repeated = encode(take_rows(X, np.repeat(range(4), weights)), None, encoding).schema
    assert (repeated.transform(X) != encode(X, weights, encoding).matrix).nnz == 0


def test_prose_is_used_unasked_only_when_there_is_nothing_else():
    prose = [f"this is the message with number {i} and word w{i % 3}" for i in range(12)]
    assert "t: w1" in features(pl.DataFrame({"t": prose}))
    schema = encode(pl.DataFrame({"t": prose, "x": range(12)})).schema
    assert schema.feature_names == ("x",)
    assert "list it as text" in schema.notes[0]


def test_many_levels_stay_sparse():
    codes = np.random.default_rng(0).integers(0, 5000, 50_000)
    table = encode(pl.DataFrame({"shop": codes, "x": codes % 7}), None, Encoding(categorical="shop"))
    assert table.matrix.format == "csr"
    assert table.matrix.nnz == len(codes) + np.count_nonzero(codes % 7)
    levels = np.unique(codes)
    np.testing.assert_array_equal(table.matrix @ np.append(levels, 1), codes + codes % 7)


@pytest.mark.parametrize(
    "name", ["id", "PID", "Order", "IDpol", "customer_id", "PassengerId", "Unnamed: 0", ""]
)
def test_numeric_ids_are_left_out(name):
    X = pd.DataFrame({name: np.random.default_rng(0).permutation(40)[:30], "x": np.arange(30) % 4})
    assert list(features(X)) == ["x"]
    assert len(features(X, categorical=[name])) == 31


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[
            (name, range(1, 31))
            for name in ("t", "x", "year", "time_id", "lipid", "ID50", "paid", "%", "No2")
        ],
        ("index", np.linspace(99.5, 130, 30)),
        ("index", np.arange(30) * 1000),
        ("order", [1, 2, 3]),
        ("store_id", [1, 2, 3] * 10),
        ("colour", ["red", "green", "blue"]),
        ("day", [f"2024-01-{day:02}" for day in range(1, 31)]),
        ("size", [str(10 + 7 * i) for i in range(30)]),
        ("remark", [*"abcdefghijkl", *[None] * 30]),
    ],
)
def test_real_predictors_are_kept(name, values):
    assert not encode(pd.DataFrame({name: values})).schema.left_out


def test_row_names_are_left_out_even_with_a_namesake(frame):
    X = frame({"who": ["n1", *(f"n{i}" for i in range(99))], "x": [0, 1] * 50})
    assert encode(X).schema.notes == ["Left out column 'who' (a row name or id)."]


def test_numbers_as_text():
    X = pl.DataFrame({"a": ["1.5", "2", " "], "zip": ["01", "02", "02"], "grade": ["1", "3+", "3+"]})
    assert list(features(X)) == ["a", "a is missing", "zip=02", "grade=3+"]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"hp": [*map(str, range(30)), "?"]}, {}, r"'hp' holds numbers, but row 30 holds '\?'"),
        ({"pay": [f"${70 * i:,}" for i in range(30)]}, {}, r"row 0 holds '\$0'"),
        ({"rate": [f"{i},5" for i in range(30)]}, {}, "row 0 holds '0,5'"),
        ({"d": ["soon", *(f"2024-01-{d:02}" for d in range(1, 30))]}, {}, "row 0 holds 'soon'"),
        ({"d": [f"{d}/1/2024" for d in range(1, 30)]}, {}, "dates as text"),
        ({"x": [1.0, np.inf]}, {}, "'x' must be finite, but row 1 is inf"),
        ({"x": [[1], [2]]}, {}, "'x' holds neither"),
        ({"x": [1, 1]}, {}, "no column to predict from.*constant"),
        ({"x": []}, {}, "no rows"),
        ({"age": [1, 2]}, {"drop": "Agee"}, "Did you mean 'age'"),
        ({"x": [1, 2]}, {"drop": "x", "categorical": "x"}, "listed in drop"),
        ({"x": ["a", "b"]}, {"degree": {"x": 2}}, "not a number"),
        ({"x": [1, 2]}, {"degree": 0}, "degree must be"),
        ({"x": [1, 2]}, {"interactions": ["x", "y"]}, "pairs"),
        ({"x": [1.0, 1e200]}, {"degree": 2}, "too large"),
    ],
)
def test_bad_input_is_named(frame, columns, options, message):
    with pytest.raises(ValueError, match=message):
        features(frame(columns), **options)


def test_limits():
    with pytest.raises(ValueError, match="'c' has 250,001 levels"):
        features(pl.DataFrame({"c": range(250_001)}), categorical="c")
    with pytest.raises(ValueError, match="interactions; the limit"):
        features(pd.DataFrame(np.arange(4200).reshape(2, -1)), interactions=True)
    with pytest.raises(ValueError, match="4,004,000 columns; the limit"):
        features(
            pl.DataFrame({"a": range(2000), "b": range(2000)}), categorical=["a", "b"], interactions=True
        )
    with pytest.raises(ValueError, match="Several columns are named '1'"):
        encode(pd.DataFrame([[1, 2], [3, 4]], columns=[1, "1"]))


def test_odd_names_are_only_names(frame):
    X = frame({"*": [1, 2], "^a.*$": [3, 5], "c": ["x", "y"], "c=y": [7, 9], "{}": [1, 1]})
    assert features(X) == {"*": [1, 2], "^a.*$": [3, 5], "c=y": [0, 1], "c=y'": [7, 9]}
    assert "'{}'" in encode(X).schema.notes[0]


@pytest.fixture(scope="module")
def schema():
    X = pl.DataFrame(
        {"x": [0, 10, 5], "zip": ["01", "02", "10"], "size": [1.0, 2.0, 3.0], "ok": [True, False, True]}
    )
    return pickle.loads(pickle.dumps(encode(X, None, Encoding(categorical="size")).schema))


def test_new_rows_are_matched_by_name_and_by_value(schema, frame):
    X = frame(
        {"extra": [[1], [2]], "ok": ["TRUE", "0"], "size": ["2.0", "3"], "zip": [2, 10], "x": ["4", "6"]}
    )
    with warnings.catch_warnings(action="error"):
        assert schema.transform(X).tolist() == [[4, 0, 1, 0, 0, 1, 0, 1], [6, 0, 0, 1, 0, 0, 1, 0]]


def test_levels_match_after_trimming_and_unicode_composition():
    schema = encode(pl.DataFrame({"c": ["WD ", "e\u0301", "z"]})).schema
    assert schema.transform(pl.DataFrame({"c": ["WD", "\u00e9"]})).tolist() == [[1, 0, 0], [0, 1, 0]]


def test_case_is_ignored_only_where_that_leaves_one_level():
    schema = encode(pl.DataFrame({"c": ["Winter", "aB", "ab"]})).schema
    matrix = schema.transform(pl.DataFrame({"c": ["WINTER.", "aB", "AB"]}), warn=False)
    assert matrix.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_an_array_stands_for_the_training_columns():
    X = pd.DataFrame({"id": [1, 2, 3], "x": [1.0, None, 5.0], "c": ["a", np.nan, "b"]})
    for part in (X, X[["id", "x"]]):
        table = encode(part)
        np.testing.assert_array_equal(table.schema.transform(part.to_numpy()), table.matrix)
    with pytest.raises(ValueError, match="fitted to a data frame of 2 columns"):
        table.schema.transform(X.to_numpy())


def test_only_needed_columns_are_required(schema, frame):
    needed = np.isin(schema.feature_names, ["x", "zip=02"])
    assert schema.required(needed) == {"x": "number", "zip": "category"}
    found = schema.transform(frame({"x": [4, 5], "zip": ["02", "01"]}), needed)
    assert dense(found).tolist() == [[4, 0, 1, 0, 0, 0, 0, 0], [5, 0, 0, 0, 0, 0, 0, 0]]
    assert not dense(schema.transform(frame({"other": [1]}), np.zeros(8, bool))).any()
    with pytest.raises(ValueError, match=r"lacks column 'zip'.*'ZIP'"):
        schema.transform(frame({"x": [4], "ZIP": ["02"]}), needed)
    with pytest.raises(ValueError, match="'x' should hold numbers, but row 1 holds 'n/a'"):
        schema.transform(frame({"x": ["4", "n/a"], "zip": ["02", "01"]}), needed)


def test_unfamiliar_cells_are_counted(schema, frame):
    X = frame({"x": [14, 16, -99, None], "zip": ["77", "01", "77", "78"], "size": [1] * 4, "ok": [None] * 4})
    with pytest.warns(UnfamiliarDataWarning, match="unseen level in 3 rows, such as '77'") as caught:
        matrix = schema.transform(X)
    assert caught[0].message.findings == schema.unfamiliar(X)
    assert [(f.column, f.rows) for f in schema.unfamiliar(X)] == [("x", 1), ("x", 2), ("zip", 3), ("ok", 4)]
    assert matrix[3].tolist() == [5, 0, 0, 0, 1, 0, 0, 2 / 3]


def test_the_transformer_feeds_any_estimator():
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.tree import DecisionTreeClassifier

    X = pd.DataFrame({"c": list("abc") * 10, "t": ["red wine", "white wine"] * 15})
    encoder = TableEncoder(Encoding(text="t"), dense=True)
    assert cross_val_score(make_pipeline(encoder, DecisionTreeClassifier()), X, X.c == "b", cv=2).min() == 1
    matrix = encoder.fit_transform(X)
    assert encoder.get_feature_names_out()[-1] == "t: wine"
    np.testing.assert_array_equal(TableEncoder.from_schema(encoder.schema_, dense=True).transform(X), matrix)


def test_recognizing_a_frame_imports_no_frame_library():
    code = "import sys, taut.tables as t; t.is_frame([]); assert not {'pandas', 'narwhals'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
