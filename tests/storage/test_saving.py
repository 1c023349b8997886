import json
import os
import pickle
import subprocess
import sys
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import taut
from taut.families import FAMILIES, Gaussian
from taut.penalties import PENALTIES, GroupLasso
from taut.storage import archive, atomic_write, read

rng = np.random.default_rng(0)
X = pd.DataFrame({
    "name": [f"secret {i}" for i in range(60)],
    "x": np.where(np.arange(60) % 9, rng.normal(size=60), np.nan),
    "c": rng.choice(["<b>", "é", "=1"], 60),
    "t": rng.choice(["red wine", "white wine", "red rose"], 60),
})  # fmt: skip
y = X.x.fillna(0).to_numpy() + (X.c == "é").to_numpy() + rng.normal(size=60)
ENCODING = taut.Encoding(text="t", degree={"x": 2}, interactions=[("x", "c")])


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.taut"


@pytest.fixture(scope="module")
def solution():
    return taut.fit_path(X, y, alphas=[0.05], encoding=ENCODING)[0]


def estimator_for(family):
    if family == "cox":
        return taut.PenalizedCox, np.column_stack([np.exp(-y), np.arange(60) % 3 > 0])
    if FAMILIES[family].has_classes:
        return taut.PenalizedClassifier, pd.Series(np.where(y > 0, "yes", "no"))
    return taut.PenalizedRegressor, np.exp(y)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_predicts_exactly_as_before(family, file):
    kind, target = estimator_for(family)
    model = kind(family, "ridge", alphas=[1, 0.1], cv=taut.HoldOut(), encoding=ENCODING).fit(X, target)
    taut.save(model, file)
    loaded = taut.load(file)
    assert type(loaded) is kind
    assert loaded.get_params() == model.get_params()
    assert repr(loaded.solution_) == repr(model.solution_)
    assert (loaded.curve_.best, loaded.notes_) == (model.alpha_, model.notes_)
    for method in ("predict", "predict_proba", "survival"):
        if hasattr(model, method):
            np.testing.assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X), strict=True)


@pytest.mark.parametrize("penalty", [*PENALTIES, GroupLasso([0, 1, 0])], ids=str)
def test_every_penalty(penalty, file):
    before = taut.fit_path(X[["c"]], y, penalty=penalty, alphas=3)[-1]
    taut.save(before, file)
    np.testing.assert_equal(asdict(taut.load(file)), asdict(before))


@pytest.mark.parametrize("alpha", ["bic", "loo", "evidence"])
def test_a_criterions_curve_and_the_intervals(alpha, file):
    model = taut.PenalizedRegressor(penalty="ridge", alpha=alpha).fit(X, y)
    taut.save(model, file)
    loaded = taut.load(file)
    assert repr(loaded.curve_) == repr(model.curve_)
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


def test_metadata_and_equal_bytes(solution, file, tmp_path):
    metadata = {"type": "array", "missing": ("-200", np.inf), 3: [None, True, np.float32(0.5)]}
    taut.save(solution, file, metadata)
    assert read(file).metadata == metadata
    taut.save(read(file).model, tmp_path / "again", metadata)
    assert (tmp_path / "again").read_bytes() == file.read_bytes()


def test_a_file_holds_no_rows(file):
    sizes = []
    for copies in (1, 20):
        table = pd.concat([X] * copies).assign(name=[f"secret {i}" for i in range(60 * copies)])
        taut.save(taut.PenalizedRegressor(alphas=[1, 0.1], cv=3).fit(table, np.tile(y, copies)), file)
        members = members_of(file)
        assert b"secret" not in members.pop("taut-model.json")
        sizes.append(sum(map(len, members.values())))
    assert sizes[0] == sizes[1]


def test_a_splitter_and_a_metric_of_ones_own_are_described(file):
    model = taut.PenalizedRegressor(alphas=3, cv=KFold(2), metric=lambda y, p: np.abs(y - p).max()).fit(X, y)
    taut.save(model, file)
    loaded = taut.load(file)
    np.testing.assert_array_equal(loaded.curve_.mean, model.curve_.mean)
    with pytest.raises(ValueError, match="KFold that was not saved"):
        loaded.set_params(metric="mae").fit(X, y)


def test_what_cannot_be_saved_leaves_the_old_file(solution, file):
    @dataclass(frozen=True)
    class Mine(Gaussian):
        pass

    taut.save(solution, file)
    before, path = file.read_bytes(), taut.fit_path(X, y, family=Mine(), alphas=2)
    for model, message in (
        (path[0], "Mine"),
        (path, "one of its solutions"),
        (taut.PenalizedCox(), "not fitted"),
    ):
        with pytest.raises(ValueError, match=message):
            taut.save(model, file)
    assert file.read_bytes() == before


def members_of(file):
    with zipfile.ZipFile(file) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


def rewrite(file, **changes):
    members = members_of(file)
    members["taut-model.json"] = json.dumps(json.loads(members["taut-model.json"]) | changes)
    with zipfile.ZipFile(file, "w") as zipped:
        for name, data in members.items():
            zipped.writestr(name, data)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "format version 2.*Upgrade"),
        ({"version": "one"}, "damaged"),
        ({"model": {"type": "os.getcwd", "fields": {}}}, "holds a 'os.getcwd'"),
        ({"model": {"type": "Solution", "fields": {}}}, "damaged"),
        ({"model": {"type": "array", "dtype": "O", "shape": [1], "member": "data/0"}}, "dtype object"),
        ({"model": {"type": "array", "dtype": "<f8", "shape": [10**12], "member": "data/0"}}, "damaged"),
        ({"model": [{"type": "bytes", "member": "data/0"}] * 2}, "damaged"),
    ],
)
def test_an_edited_file_is_refused(solution, file, changes, message):
    taut.save(solution, file)
    rewrite(file, **changes)
    with pytest.raises(ValueError, match=message):
        taut.load(file)


def test_a_foreign_file_is_refused(solution, file):
    with zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr("other", "")
    for content in (file.read_bytes(), b"", b"a,b\n1,2\n", pickle.dumps(solution)):
        file.write_bytes(content)
        with pytest.raises(ValueError, match="is not a taut model file"):
            taut.load(file)


def test_damage_anywhere_is_refused_or_harmless(solution, file):
    taut.save(solution, file)
    whole, refused = file.read_bytes(), 0
    for at in range(0, len(whole), 9):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            file.write_bytes(content)
            try:
                loaded = taut.load(file)
            except ValueError as error:
                refused += "model.taut" in str(error)
            else:
                np.testing.assert_equal(asdict(loaded), asdict(solution))
    assert refused > len(whole) // 6


def test_the_size_limit(solution, file, monkeypatch):
    taut.save(solution, file, {"padding": bytes(10**6)})
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 10**6)
    with pytest.raises(ValueError, match="the limit is 1,000,000"):
        taut.load(file)
    with pytest.raises(ValueError, match="the limit is 1,000,000"):
        taut.save(solution, file, {"padding": bytes(10**6)})


def test_a_solution_needs_no_scikit_learn(solution, file):
    taut.save(solution, file)
    code = (
        "import sys, taut, polars as pl; model = taut.load(sys.argv[1]); taut.save(model, sys.argv[1]);"
        "model.predict(pl.DataFrame({'x': [1], 'c': ['=1'], 't': ['red']}));"
        "assert not {'sklearn', 'pandas'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code, file], check=True)


def test_format_version_1_stays_readable():
    model, metadata = read(Path(__file__).with_name("version-1.taut"))
    rows = pd.DataFrame(metadata["rows"])
    np.testing.assert_allclose(model.predict_proba(rows), metadata["probabilities"], rtol=1e-12)
    assert model.curve_.best == model.alpha_


def test_an_interrupted_write_leaves_nothing_behind(file):
    def write():
        with atomic_write(file) as stream:
            stream.write(b"new")
            raise KeyboardInterrupt

    file.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        write()
    assert [path.read_bytes() for path in file.parent.iterdir()] == [b"old"]


def test_a_write_keeps_links_and_permissions_and_spares_the_input(solution, file, tmp_path):
    file.write_bytes(b"old")
    file.chmod(0o600)
    (tmp_path / "soft").symlink_to(file)
    os.link(file, tmp_path / "hard")
    for name in ("model.taut", "soft", "hard"):
        with pytest.raises(ValueError, match="is an input"):
            taut.save(solution, tmp_path / name, protect=[file])
    taut.save(solution, tmp_path / "soft")
    assert taut.load(file).alpha == solution.alpha
    assert file.stat().st_mode & 0o777 == 0o600
    with pytest.raises(FileNotFoundError, match=r"nowhere.m'"):
        taut.save(solution, tmp_path / "nowhere" / "m")
