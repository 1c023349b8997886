"""The command on a folder of Parquet files, against the command on one file with the same rows."""

import json
import socket

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lazy_data import SIZES, N, table
from polars.testing import assert_frame_equal

from taut.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "listen", lambda *_: pytest.fail("Something listens."))

    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


def write(family, tmp_path):
    """Uneven files whose names sort wrongly as text, in folders that hold a column."""
    frame = table(family).assign(
        t=1 + np.arange(N) % 4, g=np.arange(N) // 7, day=pd.date_range("2020", periods=N)
    )
    frame["flag"], frame["kind"] = (
        pd.array(np.where(frame.b > 2, None, frame.d > 0), "boolean"),
        frame["kind"] + " ",
    )
    frame.loc[5, "b"], edges = -200, np.cumsum([0, *SIZES])
    for number in range(len(SIZES)):
        (folder := tmp_path / "rows" / f"site={'AB'[number > 2]}").mkdir(parents=True, exist_ok=True)
        frame[edges[number] : edges[number + 1]].to_parquet(
            folder / f"part-{number + 8}.parquet", row_group_size=99
        )
    (tmp_path / "rows" / "_SUCCESS").touch()
    frame.assign(site=np.where(np.arange(N) < edges[3], "A", "B")).to_parquet(tmp_path / "rows.parquet")


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", "--weight w --offset o --group g --missing -200 --drop d"),
        ("poisson", "--exposure t --category w"),
        ("multinomial", "--cost a:b=3 --metric cost"),
        ("binomial", "--alpha 0.02"),
    ],
)
def test_fit_and_predict(family, options, run, tmp_path, monkeypatch):
    write(family, tmp_path)
    monkeypatch.setattr("taut.cli.partitioned.PIECE_CELLS", 2000)
    options += " --target y --l1-ratio 0.7 --json --tol 1e-8"
    options += "" if "--alpha" in options else " --folds 3 --alphas 4 --alpha-min-ratio 0.05"
    folder = json.loads(run(f"fit rows {options} --out m.taut --report r.html").out)
    file = json.loads(run(f"fit rows.parquet {options} --no-assess").out)
    assert folder["family"] == family
    for name in ("n_rows", "classes", "notes", "family_reason"):
        assert folder[name] == file[name]
    assert (folder["tuning_score"] or 0) == pytest.approx(file["tuning_score"] or 0, rel=1e-6)
    for name, value in file["coefficients"].items():
        assert folder["coefficients"][name] == pytest.approx(value, abs=1e-6)
    run("predict m.taut rows.parquet --keep id --out whole.parquet")
    monkeypatch.setattr("taut.tables.files.pieces.PIECE_CELLS", 2000)
    for source in ("rows", "rows.parquet"):
        run(f"predict m.taut {source} --keep id --out streamed.parquet")
        assert_frame_equal(pl.read_parquet("streamed.parquet"), pl.read_parquet("whole.parquet"))


def test_warnings_add_up_over_batches(run, tmp_path):
    write("gaussian", tmp_path)
    pl.read_parquet("rows.parquet").with_columns(site=pl.int_range(N) % 2 + 7).write_parquet("old.parquet")
    run("fit old.parquet --target y --category site --penalty ridge --alpha 1 --no-assess --out m.taut")
    out, err = run("predict m.taut rows")
    assert len(out.splitlines()) == N + 1
    assert err.count("unseen level") == 1
    assert f"unseen level in {N} rows" in err


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda f: f.drop("b"), "", "part-12.parquet: Only some files have a column 'b'"),
        (lambda f: f.with_columns(w=-1), "--weight w", "part-12.parquet: row 1, column 'w'"),
        (lambda f: f, "--time t --event flag", "risk sets span files"),
        (lambda f: f, "--metric auc", "one place"),
    ],
)
def test_refusals(spoil, options, message, run, tmp_path, monkeypatch):
    write("binomial", tmp_path)
    monkeypatch.setattr("taut.cli.partitioned._SAMPLE_CELLS", 1)
    monkeypatch.setattr("taut.cli.partitioned._FEWEST_SAMPLED", 100)
    last = tmp_path / "rows" / "site=B" / "part-12.parquet"
    spoil(pl.read_parquet(last)).write_parquet(last)
    assert message in run(f"fit rows --target y {options}", status=1).err
