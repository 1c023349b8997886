"""`taut predict` reads new rows as the training rows were read."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import taut
from taut.tables import TableEncoder

PREDICT = "predict m.taut new.csv"


def fit(run, options):
    return run(f"fit data.csv --json --out m.taut --folds 2 {options}").record


def test_predictions_follow_the_printed_coefficients(run, frame):
    record = fit(run, "--target y --alpha 0.2")
    b = record["coefficients"]
    assert b["noise"] == 0
    frame.select("city", "died", Z="z", x="x").write_csv("new.csv")  # other order and case, extra and unused
    expected = (
        record["intercept"]
        + b["x"] * frame["x"]
        + b["z"] * frame["z"]
        + np.array([b[f"city={c}"] for c in frame["city"]])
    )
    ran = run(f"{PREDICT} --keep died")
    assert ran.frame.columns == ["died", "prediction"]
    np.testing.assert_allclose(ran.frame["prediction"], expected)
    assert ran.frame["prediction"].to_list() == taut.load("m.taut").predict(frame).tolist()
    for name, read in ("p.csv", pl.read_csv), ("p.parquet", pl.read_parquet):
        run(f"{PREDICT} --keep died --out {name}")
        assert read(name)["prediction"].equals(ran.frame["prediction"])


def test_one_row_keeps_the_conventions_of_training(run):
    days = [date(2024, 1, 1) + timedelta(3 * i) for i in range(40)]
    rows = [
        f"{day:%d/%m/%Y};{i % 3:02};{i % 7},5;{(day - days[0]).days + 10 * (i % 3) + i % 7}"
        for i, day in enumerate(days)
    ]
    Path("data.csv").write_text("\n".join(["day;shop;kg;y", *rows, "01/01/2024;00;-9;"]))
    fit(run, "--target y --alpha 1e-7 --missing -9")
    Path("new.csv").write_text("day;shop;kg\n01/02/2024;01;1,750\n")
    ran = run(PREDICT)
    assert ran.frame["prediction"][0] == pytest.approx(31 + 10 + 1.25, abs=1e-3)
    assert "warning" not in ran.err
    Path("new.csv").write_text("day;shop;kg\n01/02/2024;01;-9\n")
    assert "'kg' has a gap" in run(PREDICT).err


def test_surprises_are_counted_and_absences_named(run):
    fit(run, "--target y --alpha 0.2")
    Path("new.csv").write_text("x,z,city\n1,0,Paris\n900,0,Paris\n")
    ran = run(PREDICT)
    assert ran.frame.height == 2
    assert "unseen level in 2 rows" in ran.err
    assert "far outside the training range" in ran.err
    Path("new.csv").write_text("x,city\n1,Oslo\n")
    assert "no column 'z'" in run(PREDICT).err


def test_a_model_that_uses_no_column_answers_every_row(run, frame):
    fit(run, "--target y --alpha 100")
    Path("new.csv").write_text("other\na\nb\n")
    assert run(PREDICT).frame["prediction"].to_list() == pytest.approx([frame["y"].mean()] * 2)


def test_exposure_scales_the_prediction(run, write):
    write("claims", "years")
    fit(run, "--target claims --exposure years --alpha 0.1")
    Path("new.csv").write_text("x,z,noise,city,years\n1,0,0,Oslo,1\n1,0,0,Oslo,3\n")
    one, three = run(PREDICT).frame["prediction"]
    assert three == pytest.approx(3 * one)


def test_classes_come_with_probabilities_and_heed_costs(run, write):
    write("size")
    fit(run, "--target size --alpha 0.02")
    table = run("predict m.taut data.csv").frame
    assert table.columns == ["prediction", "probability_large", "probability_medium", "probability_small"]
    likeliest = np.array(["large", "medium", "small"])[table[:, 1:].to_numpy().argmax(axis=1)]
    assert table["prediction"].to_list() == likeliest.tolist()
    write("bought")
    fit(run, "--target bought --alpha 0.02 --cost yes:no=4 --metric cost")
    table = run("predict m.taut data.csv").frame
    assert (table["prediction"] == "yes").equals(table["probability_yes"] > 0.2)


def test_margins_and_several_targets(run, write, frame):
    write("bought")
    fit(run, "--target bought --family squared_hinge --alpha 0.02")
    assert (run("predict m.taut data.csv").frame["prediction"] == frame["bought"]).mean() > 0.65
    write("y", "years")
    fit(run, "--target y --target years --alpha 0.02")
    assert run("predict m.taut data.csv").frame.columns == ["prediction_y", "prediction_years"]


def test_models_saved_from_python(run, write, frame):
    X = write().with_columns(pl.col("city") + " ")
    model = taut.PenalizedClassifier(alpha=0.01).fit(X, frame["bought"])
    taut.save(model, "m.taut", {"reading": {"by": "Ann"}, "offset": 3})  # names that the command also uses
    np.testing.assert_allclose(
        run("predict m.taut data.csv").frame["probability_yes"], model.predict_proba(X)[:, 1]
    )
    solution = taut.fit_path(X[:, :3].to_numpy(), frame["y"], alphas=[0.1])[0]
    taut.save(solution, "m.taut")
    assert "just its 3 numeric columns" in run("predict m.taut data.csv").err
    X[:, :3].write_csv("new.csv")
    np.testing.assert_allclose(run(PREDICT).frame["prediction"], solution.predict(X[:, :3].to_numpy()))


def test_scikit_learn_models_find_their_columns_by_name(run, frame):
    X = frame.select("x", "z", "city").with_columns(date=(45_000 + 100 * frame["noise"]).round())
    X.select("date", "city", "z", "x", other=1).write_csv("new.csv")
    for model, rows in (
        (Ridge(), X.drop("city")),
        (make_pipeline("passthrough", StandardScaler(), Ridge()), X.drop("city")),
        (make_pipeline(TableEncoder(), Ridge()), X),
        (make_pipeline(taut.PenalizedRegressor(alpha=0.01)), X),
    ):
        taut.save(model.fit(rows, frame["y"]), "m.taut")
        np.testing.assert_allclose(run(PREDICT).frame["prediction"], model.predict(rows))
    taut.save(Ridge(), "m.taut")
    assert "was not fitted" in run(PREDICT).err


def test_a_sheets_durations_suit_a_model_from_python(run, frame):
    X = frame.select(wait=pl.duration(hours="time"))
    taut.save(model := taut.PenalizedRegressor(alpha=0.01).fit(X, frame["y"]), "m.taut")
    X.select(pl.col("wait").dt.total_hours() / 24).write_excel("new.xlsx")
    np.testing.assert_allclose(run("predict m.taut new.xlsx").frame["prediction"], model.predict(X))


def test_kept_columns_are_copied_as_they_stand(run, frame):
    fit(run, "--target y --alpha 0.2 --missing -9")
    Path("new.csv").write_text("land,x,z,city\nNA,1,0,Oslo\n-9,1.50,0,Oslo\n,-9,0,Oslo\n")
    kept = [line.rpartition(",")[0] for line in run(f"{PREDICT} --keep land,X").out.splitlines()]
    assert kept == ["land,x", "NA,1", "-9,1.50", ",-9"]
    frame.with_columns(pair=pl.concat_list("x", "z")).write_parquet("new.parquet")
    run("predict m.taut new.parquet --keep claims,pair --out p.parquet")
    assert pl.read_parquet("p.parquet")["claims"].equals(frame["claims"], check_dtypes=True)
    assert "CSV cannot hold 'pair'" in run("predict m.taut new.parquet --keep pair").err


def test_a_first_row_with_the_names_asked_for_is_a_header(run, frame):
    names = {"bought": "bought", "x": "450", "z": "400"}
    frame.select(*names).rename(names).write_csv("data.csv")
    assert fit(run, "--target bought --alpha 0.01")["coefficients"].keys() == {"450", "400"}
    assert "no header" in run("fit data.csv --target 450").err
    Path("new.csv").write_text("400,450\n0,3\n")
    assert run(PREDICT).frame["prediction"].to_list() == ["yes"]
    Path("new.csv").write_text("0,3\n0,3.5\n")
    assert "no header" in run(PREDICT).err


def test_inputs_are_never_overwritten(run):
    fit(run, "--target y --alpha 1")
    Path("link.csv").symlink_to("data.csv")
    for out in "m.taut", "data.csv", "link.csv":
        assert "is an input" in run(f"predict m.taut data.csv --out {out}").err
    assert "not a taut model" in run("predict data.csv m.taut").err
