"""`bias_variance`: refit a model to many training sets, and split its error."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from taut.diagnosis.decomposition import Decomposition, Tally, Targets, decomposed
from taut.diagnosis.simulation import Simulation
from taut.selection import Predictions
from taut.support.checks import require_between, require_count
from taut.support.errors import unknown
from taut.support.progress import task
from taut.support.threads import stop_if_cancelled, threads
from taut.support.types import Array
from taut.tuning import Knob, Rows, find_knob, fit_on, predictions_of, repeatable, spread_work
from taut.tuning.fitting import last_step
from taut.tuning.regularizer import Predict
from taut.tuning.result import as_values
from taut.tuning.table_model import with_encoder

_BATCHES = 40  # of rounds, for the standard errors
_SMALL_TABLE = 50_000  # entries: a fit to fewer is mostly Python, which threads only slow
_MOST_TALLIED = 1 << 25  # numbers in all batches: past it there are fewer, down to 10


def bias_variance(
    estimator: Any,
    source: Any,
    n_rounds: int = 200,
    param: str | None = None,
    values: Any = None,
    metric: str | None = None,
    *,
    noise_sd: float | None = None,
    n_test: int = 1000,
    sample_weight: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> Decomposition:
    """Split the error into bias², variance and noise, for one model or along `param` or `values`.

    Parameters
    ----------
    source : a `Simulation`, or `(X, y)`
        Real rows are resampled with replacement, and each is predicted by the rounds that left it out.
    metric : "mse" for numbers; for classes "error" (the 0-1 loss, and the default) or "brier"
    noise_sd : for real data, if you know it; otherwise `bias2` includes the noise
    n_test : the most rows to predict
    sample_weight, groups : for real data; whole groups are resampled
    random_state : also gives each round its own value of any seed that the estimator leaves at `None`
    """
    require_count(n_rounds, 4, "n_rounds")
    require_count(n_test, 2, "n_test")
    require_count(random_state, 0, "random_state")
    if isinstance(source, tuple | list) and source:
        estimator = with_encoder(estimator, source[0])
    fixed = repeatable(estimator, random_state)
    allowed = ("error", "brier") if is_classifier(estimator) else ("mse",)
    metric = metric or allowed[0]
    if metric not in allowed:
        raise unknown("metric for this estimator", metric, allowed)
    rng = np.random.default_rng(random_state)
    world: _Simulated | _Resampled
    if isinstance(source, Simulation):
        if not (noise_sd is None and sample_weight is None and groups is None):
            raise ValueError("noise_sd, sample_weight and groups are for real data, not for a Simulation.")
        world = _Simulated(source, metric, n_test, rng)
    elif isinstance(source, tuple | list) and len(source) == 2:
        rows = Rows.of(estimator, source[0], source[1], sample_weight, groups)
        world = _Resampled(rows, metric, n_test, rng, _tunes_with_weights(last_step(estimator)))
    else:
        raise ValueError(f"source must be (X, y) or a taut.Simulation, not {type(source).__name__}.")
    noise = _given_noise(noise_sd, metric, world.test.target)
    with threads(n_jobs):
        knob = None if param is None and values is None else find_knob(fixed, param)
        example = world.example(rng)
        if knob is not None:
            values = knob.grid(example) if values is None else knob.ordered(values, example)
        rounds = _Rounds(fixed, _unseeded(estimator), knob, values, world, metric, random_state)
        terms = _run(rounds, n_rounds, getattr(example.X, "size", 0) > _SMALL_TABLE)
    if isinstance(world, _Resampled):
        terms["bias2"] = terms["bias2"] - (noise or 0)
        terms |= {"noise": None, "noise_se": None} if noise is None else {"noise": terms["noise"] + noise}
    if knob is None:
        single = {name: term if term is None else float(term[0]) for name, term in terms.items()}
        return Decomposition(metric=metric, n_rounds=n_rounds, **single)  # type: ignore[arg-type]
    return Decomposition(
        metric=metric, n_rounds=n_rounds, param=knob.label, values=as_values(values), **terms
    )


def _given_noise(noise_sd: float | None, metric: str, target: Array) -> float | None:
    if noise_sd is None:
        return None
    if metric != "mse":
        raise ValueError("noise_sd is for a numeric y. The noise of classes needs a Simulation.")
    require_between(noise_sd, 0, np.finfo(float).max ** 0.5, "noise_sd")
    return noise_sd**2 * target.shape[1]


def _tunes_with_weights(model: Any) -> bool:
    """Its own splits could part the copies of a row, so it gets them as one row of more weight."""
    return "cv" in model.get_params(deep=False) and has_fit_parameter(model, "sample_weight")


def _unseeded(estimator: Any) -> list[str]:
    """The names of the parts of `estimator` whose seed is left open; "" is itself."""
    parts = [name.rpartition("__") for name, value in estimator.get_params().items() if value is None]
    return [owner for owner, _, name in parts if name == "random_state"]


def _columns(probability: Array, metric: str) -> Array:
    """Brier's score of two classes counts only the second."""
    return probability[..., 1:] if metric == "brier" and probability.shape[-1] == 2 else probability


class _Simulated:
    def __init__(self, simulation: Simulation, metric: str, n_test: int, rng: np.random.Generator) -> None:
        X, is_sample = simulation.test_rows(rng, n_test)
        count, self.simulation, self.classes = X.shape[0], simulation, None
        if metric == "mse":
            target = simulation.mean(X).reshape(count, -1)
            noise = np.full(count, simulation.noise_sd**2 * target.shape[1])
        else:
            shares = simulation.probabilities(X)
            target, self.classes = _columns(shares, metric), np.arange(shares.shape[1])
            noise = 1 - shares.max(axis=1) if metric == "error" else (target * (1 - target)).sum(axis=1)
        self.test = Targets(target, noise, np.ones(count), np.arange(count) if is_sample else None)
        self.unseen = self._rows(X, np.zeros(count)).unseen(_as_table(X))

    def _rows(self, X: Any, y: Array) -> Rows:
        return Rows(_as_table(X), y, None, self.classes)

    def example(self, rng: np.random.Generator) -> Rows:
        return self._rows(*self.simulation.draw(rng, self.classes is not None))

    def round(self, rng: np.random.Generator) -> tuple[Rows, Rows, Array | slice]:
        """Rows to fit, rows to predict, and the places of those among the test rows."""
        return self.example(rng), self.unseen, slice(None)


def _as_table(X: Any) -> Any:
    return X[:, None] if isinstance(X, np.ndarray) and X.ndim == 1 else X


class _Resampled:
    def __init__(self, rows: Rows, metric: str, n_test: int, rng: np.random.Generator, weigh: bool) -> None:
        self.weigh = weigh
        rows = rows if rows.weights is None else rows.take(np.flatnonzero(rows.weights))
        self.unit = rows.units
        if len(rows) < 2 or not self.unit.any():
            raise ValueError("Resampling needs at least two rows, and two groups.")
        # As groups, the copies of a row stay together in a model's own cross-validation.
        self.rows = Rows(rows.X, rows.y, rows.weights, rows.classes, self.unit)
        self.tested = np.sort(rng.permutation(len(rows))[:n_test])
        test = self.rows.take(self.tested)
        target = test.y if rows.classes is None else _columns(np.eye(len(rows.classes))[test.truth], metric)
        self.test = Targets(target.reshape(len(test), -1), None, test.row_weights, self.unit[self.tested])
        self.strata = np.zeros(self.unit.max() + 1, np.intp)
        if rows.classes is not None:  # a group counts for its rarest class, so that no round lacks one
            rarity = np.argsort(np.argsort(-np.bincount(rows.truth, minlength=len(rows.classes))))
            np.maximum.at(self.strata, self.unit, rarity[rows.truth])

    def example(self, rng: np.random.Generator) -> Rows:
        return self.rows

    def round(self, rng: np.random.Generator) -> tuple[Rows, Rows, Array | slice]:
        sizes, members = np.bincount(self.strata), np.argsort(self.strata, kind="stable")
        own = self.strata[members]
        drawn = members[(sizes.cumsum() - sizes)[own] + (rng.random(len(own)) * sizes[own]).astype(np.intp)]
        copies = np.bincount(drawn, minlength=len(own))[self.unit]
        places = np.flatnonzero(copies[self.tested] == 0)
        train = self.rows.take(
            np.flatnonzero(copies) if self.weigh else np.repeat(np.arange(len(copies)), copies)
        )
        if self.weigh:
            train.weights = copies[train.index] * train.row_weights
        return train, self.rows.take(self.tested[places]), places


@dataclass(frozen=True)
class _Rounds:
    estimator: Any
    unseeded: list[str]
    knob: Knob | None
    values: Any
    world: _Simulated | _Resampled
    metric: str
    random_state: int

    @property
    def n_models(self) -> int:
        return 1 if self.knob is None else len(self.values)

    def __call__(self, numbers: Array) -> Tally:
        target, estimator = self.world.test.target, clone(self.estimator)
        knob = None if self.knob is None else replace(self.knob, estimator=estimator)
        unseeded = [estimator.get_params().get(name, estimator) for name in self.unseeded]
        tally = Tally.empty(self.n_models, target)
        for number in numbers.tolist():
            stop_if_cancelled()
            rng = np.random.default_rng([self.random_state, number + 1])
            train, test, places = self.world.round(rng)
            for part in unseeded:  # `set_params` takes longer than a small fit
                part.random_state = int(rng.integers(2**31))
            if len(test):
                if knob is None:
                    predict: Predict = partial(predictions_of, fit_on(estimator, train))
                else:
                    predict = knob.path(self.values, train)
                tally.add(self._read(predict(test)), target, places, self.metric == "error")
        return tally

    def _read(self, predictions: Predictions) -> Array:
        if self.metric == "mse":
            if predictions.mean is None:
                raise ValueError("bias_variance needs a model that predicts numbers or classes, not risks.")
            return predictions.mean
        if self.metric == "error":
            return predictions.labels()
        return _columns(predictions.probabilities(), "brier")


def _run(rounds: _Rounds, n_rounds: int, is_large: bool) -> dict[str, Any]:
    test = rounds.world.test
    count = min(n_rounds, np.clip(_MOST_TALLIED // (rounds.n_models * test.target.size), 10, _BATCHES))
    releases_gil = rounds.knob is not None and rounds.knob.regularizer.releases_gil and is_large
    with task("Refitting", count) as advance:
        batches = spread_work(
            rounds, np.array_split(np.arange(n_rounds), count), releases_gil, partial(advance, 1)
        )
    return decomposed(batches, test, rounds.metric == "error")
