import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import torch
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.utils.estimator_checks import check_estimator
from torch import nn

import taut
from taut.nn import Augment, NetClassifier, NetRegressor, ablate

DIGITS = load_digits()
RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 5))
Y = 100 + 10 * X[:, 0] + 5 * RNG.normal(size=120)
LABELS = np.where(Y > 100, "high", "low")
IMAGES, DIGIT = DIGITS.images[:100], DIGITS.target[:100]
FRAME = pl.DataFrame({"a": np.where(X[:, 1] > 1, np.nan, X[:, 0]), "b": np.where(X[:, 2] > 0, "u", "v")})


@pytest.mark.parametrize(
    ("net", "rows", "least"),
    [(NetClassifier(), DIGITS.data, 0.96), (NetClassifier("cnn", epochs=8), DIGITS.images, 0.97)],
)
def test_digits(net, rows, least):
    test = np.arange(len(rows)) % 4 == 0
    assert net.fit(rows[~test], DIGITS.target[~test]).score(rows[test], DIGITS.target[test]) >= least


@pytest.mark.parametrize(
    ("net", "rows", "y"),
    [
        (NetClassifier(input_dropout=0.2, l1=1e-4, patience=3), X, LABELS),
        (NetClassifier("cnn", hidden=(8, 8), augment=Augment(rotate=90), epochs=4), IMAGES, DIGIT),
        (NetRegressor(patience=50, epochs=20), X, Y),
        (NetRegressor(patience=2), FRAME, np.c_[Y, X[:, 1]]),
    ],
)
def test_the_best_logged_loss_is_that_of_predict_and_survives_saving(net, rows, y, tmp_path):
    weights = 1 + np.arange(len(y)) % 3
    net.fit(rows, y, sample_weight=weights)
    taut.save(net, tmp_path / "net.taut")
    loaded, held = taut.load(tmp_path / "net.taut"), net.validation_rows_
    for model in net, loaded:
        if isinstance(net, NetClassifier):
            probability = model.predict_proba(rows[held])
            loss = log_loss(y[held], probability, sample_weight=weights[held], labels=net.classes_)
        else:
            loss = mean_squared_error(y[held], model.predict(rows[held]), sample_weight=weights[held])
        assert loss == pytest.approx(min(net.history_["validation"]), rel=1e-6)
    assert net.best_epoch_ == 1 + np.argmin(net.history_["validation"])
    assert loaded.get_params() == net.get_params()
    assert len(loaded.plot(Figure().subplots()).lines) == 3


def test_ctrl_c_leaves_the_best_epoch_fitted():
    def interrupting(batch, calls=iter(range(100))):  # noqa: B008
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return batch

    net = NetRegressor(augment=interrupting, patience=100, learning_rate=0.1)
    with pytest.raises(KeyboardInterrupt):
        net.fit(X, Y)
    held, logged = net.validation_rows_, net.history_["validation"]
    assert len(logged) == 7
    assert mean_squared_error(Y[held], net.predict(X[held])) == pytest.approx(min(logged), rel=1e-6)


def test_held_out_and_weightless_rows_teach_nothing_and_are_not_augmented():
    seen = []
    groups, weights = np.arange(120) // 10, np.arange(120) % 7 > 0
    net = NetRegressor(epochs=1, augment=lambda batch: seen.append(len(batch)) or batch)
    before, held = net.fit(X, Y, weights, groups).predict(X), net.validation_rows_
    assert sum(seen) == weights.sum() - len(held)
    hidden = np.isin(groups, groups[held])
    assert held.tolist() == np.flatnonzero(hidden & weights).tolist()
    junk = 1e3 * (hidden | ~weights)
    np.testing.assert_array_equal(net.fit(X + junk[:, None], Y + junk, weights, groups).predict(X), before)


@pytest.mark.parametrize("seed", range(5))
def test_every_class_is_trained_on_and_if_possible_validated(seed):
    groups = np.arange(120) // 10
    y = np.where(groups == 0, 2, groups % 2)
    net = NetClassifier(epochs=1, random_state=seed).fit(X, y, groups=groups)
    assert set(y[net.validation_rows_]) == {0, 1}


def test_a_seed_repeats_across_threads_and_spares_the_global_generator():
    def fitted(seed):
        return (
            NetClassifier("cnn", hidden=4, epochs=1, random_state=seed)
            .fit(IMAGES, DIGIT)
            .predict_proba(IMAGES)
        )

    state = torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(fitted, [1, 1, 2])
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_a_linear_module_with_l2_and_weights_is_ridge():
    weights, layer = 1 + 4 * (X[:, 0] * X[:, 1] > 0), nn.Linear(5, 1)
    initial, y = layer.weight.clone(), X[:, 0] + X[:, 0] * X[:, 1] + 1
    net = NetRegressor(layer, l2=0.5, standardize=False, patience=None)
    net.set_params(batch_size=120, epochs=300, learning_rate=0.05).fit(X, y, weights)
    np.testing.assert_allclose(
        net.predict(X), Ridge(0.5 * weights.sum()).fit(X, y, weights).predict(X), atol=1e-4
    )
    assert torch.equal(layer.weight, initial)


def test_l1_removes_weights_of_the_layer_named():
    net = NetRegressor(l1={"hidden1": 0.03}, hidden=16, patience=None, epochs=20).fit(X, Y)
    kept = (net.module_.hidden1.weight != 0).sum(axis=0)
    assert kept[0] > kept[1:].max()
    assert net.sparsity_ > 0.5
    assert net.module_.output.weight.all()


def test_the_form_of_the_input_does_not_matter():
    def predicted(rows, y=Y, **options):
        return NetRegressor(hidden=4, epochs=2, **options).fit(rows, y).predict(rows)

    whole = np.round(X * 4)
    frozen = np.asfortranarray(whole.astype(np.int16))
    frozen.flags.writeable = False
    for rows in sparse.csc_array(whole), frozen, whole.tolist(), whole * 1e-20, whole + 1e12:
        np.testing.assert_allclose(predicted(rows), predicted(whole), rtol=1e-4)
    np.testing.assert_allclose(predicted(whole, np.full(120, 3.0)), 3)
    grey = predicted(IMAGES, DIGIT, module="cnn")
    for rows in IMAGES[:, None], IMAGES[..., None].astype(np.uint8):
        np.testing.assert_allclose(predicted(rows, DIGIT, module="cnn"), grey, rtol=1e-2)


def test_a_column_that_was_constant_has_no_effect():
    net = NetRegressor(epochs=1).fit(np.c_[X, np.full(120, 0.1)], Y)
    np.testing.assert_array_equal(net.predict(np.c_[X, Y]), net.predict(np.c_[X, -Y]))


def test_dropout_is_off_unless_draws_are_asked_for():
    module = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    net = NetRegressor(module, dropout=0.25, input_dropout=0.1, epochs=5).fit(X, Y)
    before, draws = net.predict(X), net.sample_predictions(X, 400)
    assert net.module_[2].p == 0.25
    assert (abs(draws.mean(axis=0) - before) < 5 * draws.std(axis=0) / 20).all()  # the module is linear
    np.testing.assert_array_equal(net.predict(X), before)
    with pytest.raises(ValueError, match="dropout"):
        NetRegressor(dropout=0, epochs=1).fit(X, Y).sample_predictions(X)


def test_a_linear_module_with_one_logit_is_logistic_regression():
    net = NetClassifier(nn.Linear(5, 1), learning_rate=0.2, epochs=300, batch_size=120, patience=None)
    truth = LogisticRegression(C=1e9, tol=1e-10).fit(X, LABELS).predict_proba(X)
    np.testing.assert_allclose(net.fit(X, LABELS).predict_proba(X), truth, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"l1": -1}, {}, "l1 must be"),
        ({"dropout": 1}, {}, "dropout must be"),
        ({"epochs": 0}, {}, "epochs must be"),
        ({"module": "mpl"}, {}, "Did you mean 'mlp'"),
        ({"module": "cnn"}, {}, "needs images"),
        ({"augment": Augment}, {}, "augment must be"),
        ({"augment": True}, {}, "augment needs a batch of images"),
        ({"module": nn.Linear(5, 3)}, {}, "3 outputs"),
        ({"module": nn.Linear(4, 2)}, {}, r"shape \(2, 5\)"),
        ({"module": nn.Linear(5, 2), "dropout": 0.5}, {}, "it has none"),
        ({"device": "abacus"}, {}, "device 'abacus'"),
        ({"learning_rate": 1e30}, {}, "not finite"),
        ({}, {"X": np.where(X[7, 2] == X, np.nan, X)}, "row 7, column 2"),
        ({}, {"y": LABELS[1:]}, "y has 119 rows"),
        ({}, {"groups": np.ones(120)}, "single group.*patience=None"),
        ({}, {"groups": LABELS}, "without losing a class"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_last_fit(options, arguments, message):
    net = NetClassifier(epochs=1).fit(X, LABELS)
    module = net.module_
    with pytest.raises(ValueError, match=message):
        net.set_params(**options).fit(**{"X": X, "y": LABELS} | arguments)
    assert net.module_ is module


@pytest.mark.parametrize("kind", [NetClassifier, NetRegressor])
def test_scikit_learn_checks(kind):
    reason = "Weights equal repeated rows only in expectation over batches."
    noisy = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    net = kind(hidden=16, epochs=4, learning_rate=0.05)
    check_estimator(net, expected_failed_checks=noisy, on_skip=None)


def test_tune_and_ablate_see_the_penalty_help_on_noise():
    rng = np.random.default_rng(1)
    noise, y = rng.normal(size=(80, 30)), rng.integers(2, size=80)
    net = NetClassifier(hidden=32, dropout=0, patience=None, epochs=10)
    curve = taut.tune(net, noise, y, "l2", [0, 1.0], cv=2, metric="deviance", n_jobs=1)
    assert (curve.values.tolist(), curve.best) == ([1, 0], 1)
    result = ablate(net.set_params(l2=1.0, patience=2), noise, y, n_seeds=2)
    assert result.names == ["none", "l2", "early stopping", "all"]
    assert (result.held_out[0] > result.held_out[1:]).all()
    assert (result.train[0] < result.train[1:]).all()
    np.testing.assert_allclose(result.scored_by("error").train[0], 0, atol=0.1)
    assert "early stopping" in repr(result)
    assert len(result.plot(Figure().subplots()).get_yticks()) == 4


def test_your_own_module_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="state_dict"):
        taut.save(NetRegressor(nn.Linear(5, 1), epochs=1).fit(X, Y), tmp_path / "net.taut")


def test_without_torch_the_error_says_how_to_install_it():
    code = "import sys; sys.modules['torch'] = None; import taut.nn; print('ok'); taut.nn.NetClassifier"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout == "ok\n"
    assert 'pip install "taut[torch]"' in run.stderr.splitlines()[-1]


def test_a_frame_loses_the_rows_without_a_target():
    kept = np.arange(120) % 10 > 0
    expected = NetRegressor(epochs=2).fit(FRAME.filter(kept), Y[kept])
    with pytest.warns(UserWarning, match="Dropped 12 of the rows"):
        net = NetRegressor(epochs=2).fit(FRAME, np.where(kept, Y, np.nan))
    np.testing.assert_array_equal(net.predict(FRAME), expected.predict(FRAME))
    np.testing.assert_array_equal(Y[net.validation_rows_], Y[kept][expected.validation_rows_])


@pytest.mark.parametrize("kind", [NetClassifier, NetRegressor])
def test_score_drops_the_rows_of_a_frame_that_have_no_target(kind):
    rng = np.random.default_rng(0)
    frame, weights = pl.DataFrame(rng.normal(size=(60, 3))), rng.uniform(1, 2, 60)
    y = 1.0 * (frame["column_0"].to_numpy() > 0)
    net, gappy = kind(epochs=2).fit(frame, y), np.r_[[np.nan] * 5, y[5:]]
    assert net.score(frame, gappy, weights) == net.score(frame[5:], y[5:], weights[5:])
