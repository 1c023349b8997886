"""`compare`: every kind of model, each tuned inside the same outer folds."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import stdtrit
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import check_array

from taut import tables
from taut.diagnosis.comparison.candidates import (
    BASELINE,
    CANDIDATES,
    RUNNING_ORDER,
    NotApplicable,
    Plan,
    Tuned,
)
from taut.diagnosis.comparison.result import Comparison, Entry
from taut.diagnosis.evidence import DOUBT_OF_GAIN, Evidence
from taut.diagnosis.held_out import Trial, trials
from taut.diagnosis.outliers import named, outlying
from taut.selection import Predictions, TimeOrdered, require_rule, resolve_metric
from taut.support.errors import unknown
from taut.support.matrices import is_lazy
from taut.support.progress import task as progress
from taut.support.threads import threads
from taut.support.types import Array
from taut.tables.targets import is_missing, unboxed
from taut.tuning import Rows, predictions_of, spread_work
from taut.tuning.table_model import fits_in_full

_FEWEST_ROWS = 10
_SMALLEST_TRIAL = 500  # rows; less shows only the fixed costs


def compare(
    X: Any,
    y: Any,
    *,
    task: str | None = None,
    models: Sequence[str] | None = None,
    cv: Any = 5,
    metric: Any = None,
    rule: str = "best",
    time_budget: float | None = 600,
    sample_weight: Any = None,
    groups: Any = None,
    encoding: tables.Encoding | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> Comparison:
    """Tune each kind of model by nested cross-validation, and recommend the simplest that ties with the best.

    `task` is "classification" or "regression", and is by default read from `y`. A model that will not finish
    within `time_budget` seconds of the start is skipped.
    """
    if time_budget is not None and not time_budget > 0:
        raise ValueError(f"time_budget must be a positive number of seconds, not {time_budget!r}.")
    require_rule(rule)
    if is_lazy(X):
        raise ValueError("compare needs the rows in memory, but X is a Dask collection. Compare on a sample.")
    deadline, names = time.time() + (time_budget or np.inf), _names(models)
    rows = _rows(X, y, task, sample_weight, groups)
    notes = rows.notes
    dense, width = _layout(rows, encoding, notes)
    metric = resolve_metric(metric or ("mse" if rows.classes is None else "brier"))
    plan = Plan(
        metric, rule, random_state, isinstance(cv, TimeOrdered), encoding, dense, len(rows), width, deadline
    )
    if dense and sparse.issparse(rows.X):
        rows = rows.with_X(rows.X.toarray())
    folds = trials(rows, cv, metric, random_state)
    with threads(n_jobs), progress("Comparing models", len(names)) as advance:
        results = {BASELINE: _evaluate(BASELINE, replace(plan, deadline=np.inf), rows, folds)}
        attempts = {}
        for name in names[1:]:
            advance(1)
            attempts[name] = _attempt(name, plan, rows, folds, notes)
    results |= {name: found for name in CANDIDATES if isinstance(found := attempts.get(name), tuple)}
    best, beats_baseline = _judge(results)
    if not beats_baseline and rows.classes is None and (wild := outlying(rows.y - np.median(rows.y))).any():
        notes.append(f"An outlying target can hide a signal: check {named(rows.places[wild], rows.y[wild])}.")
    entries = {name: entry for name, (entry, _) in results.items()}
    return Comparison(
        models=entries,
        skipped={name: reason for name, reason in attempts.items() if isinstance(reason, str)},
        best=best,
        recommended=next(name for name, entry in entries.items() if entry.ties),
        beats_baseline=beats_baseline,
        metric=metric,
        task="regression" if rows.classes is None else "classification",
        n_rows=len(rows),
        n_folds=len(folds),
        notes=notes,
    )


def _names(models: Sequence[str] | None) -> list[str]:
    by_key = {name.lower(): name for name in CANDIDATES}
    wanted = {BASELINE}
    for given in CANDIDATES if models is None else [models] if isinstance(models, str) else models:
        if (key := str(given).lower().replace("_", " ").replace("-", " ")) not in by_key:
            raise unknown("model", given, CANDIDATES)
        wanted.add(by_key[key])
    return [name for name in RUNNING_ORDER if name in wanted]


def _rows(X: Any, y: Any, task: str | None, sample_weight: Any, groups: Any) -> Rows:
    """The checked data. As in `fit_path`, a data frame loses the rows that have no target."""
    if task not in (None, "classification", "regression"):
        raise unknown("task", task, ("classification", "regression"))
    # NumPy forgets a column's type: that its numbers are categories, or that they are integers with gaps.
    y, declared = np.asarray(y), str(getattr(y, "dtype", getattr(y, "type", ""))).lower()
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.ndim != 1:
        raise ValueError(f"compare takes one target, but y has shape {y.shape}.")
    if not tables.is_frame(X):
        X = check_array(X, accept_sparse="csr", input_name="X")
    known = unboxed(y[~is_missing(y)])
    if len(known) < _FEWEST_ROWS:
        raise ValueError(
            f"compare needs at least {_FEWEST_ROWS} rows, to tune inside folds, not {len(known)}."
        )
    classes = _looks_like_classes(known, declared) if task is None else task == "classification"
    return Rows.of(DummyClassifier() if classes else DummyRegressor(), X, y, sample_weight, groups)


def _looks_like_classes(y: Array, declared: str) -> bool:
    if y.dtype.kind not in "iuf" or declared.startswith(("categor", "dictionary")):
        return True
    counts = np.unique(y, return_counts=True)[1]
    whole = bool((y == np.round(y)).all())
    is_integer = y.dtype.kind != "f" or "int" in declared
    return whole and (len(counts) == 2 or (is_integer and len(counts) <= 20 and counts.min() >= 10))


def _layout(rows: Rows, encoding: tables.Encoding | None, notes: list[str]) -> tuple[bool, int]:
    """Whether the columns can be held in full, and how many there are."""
    matrix = rows.X
    if tables.is_frame(matrix):
        table = tables.encode(matrix, rows.weights, encoding)
        matrix = table.matrix
        notes += table.schema.notes
    elif encoding is not None:
        raise ValueError("encoding applies to a data frame, but X is a matrix.")
    return fits_in_full(matrix), matrix.shape[1]


def _attempt(
    name: str, plan: Plan, rows: Rows, folds: list[Trial], notes: list[str]
) -> tuple[Entry, Evidence] | str:
    """A model's result, or why it has none."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if (seconds := _too_slow(name, plan, rows, len(folds))) is not None:
                return f"it would take about {seconds:,.0f} s, more than the time budget has left"
            result = _evaluate(name, plan, rows, folds)
    except TimeoutError:
        return "the time budget ran out"
    except NotApplicable as reason:
        return str(reason)
    except Exception as failure:
        return f"it failed ({_first_line(failure).rstrip('.') or type(failure).__name__})"
    notes += [f"Warning from {name}: {_first_line(warning.message)}" for warning in caught[:1]]
    return result


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0]


def _too_slow(name: str, plan: Plan, rows: Rows, n_folds: int) -> float | None:
    """A fit cannot be stopped, so on a large table growing samples show first whether there is time."""
    candidate, before = CANDIDATES[name], None
    shuffled = np.random.default_rng(plan.random_state).permutation(len(rows))
    steps = int(np.log(len(rows) / _SMALLEST_TRIAL) / np.log(4))
    for step in range(steps if steps > 1 and np.isfinite(plan.deadline) else 0, 0, -1):
        plan.check_time()
        start = time.time()
        try:
            spread_work(partial(candidate.tune, plan), [rows.take(np.sort(shuffled[: len(rows) // 4**step]))])
        except ValueError:  # the sample may lack a class
            continue
        seconds, left = time.time() - start, plan.deadline - time.time()
        if seconds * 4 ** (candidate.growth * step) * n_folds < left:
            return None
        growth = 1.0 if before is None else float(np.clip(seconds / before, 1, 4**candidate.growth))
        if (expected := seconds * growth**step * (0.7 * n_folds + 1)) > left:
            return expected
        before = seconds
    return None


def _tune_and_predict(
    name: str, plan: Plan, rows: Rows, trial: Trial | None
) -> tuple[Tuned | None, Predictions]:
    plan.check_time()
    train, test = (rows, rows) if trial is None else (trial.train, trial.test)
    tuned = CANDIDATES[name].tune(plan, train)
    return tuned if trial is None else None, predictions_of(tuned.estimator, test)


def _evaluate(name: str, plan: Plan, rows: Rows, folds: list[Trial]) -> tuple[Entry, Evidence]:
    start = time.time()
    job = partial(_tune_and_predict, name, plan, rows)
    (tuned, fitted), *held_out = spread_work(job, [None, *folds], CANDIDATES[name].releases_gil)
    assert tuned is not None
    predictions = [predicted for _, predicted in held_out]
    # Every model gets the same parts, so that the luck of the rows cancels in a difference.
    scores = [trial.held_out(predicted) for trial, predicted in zip(folds, predictions, strict=True)]
    evidence = Evidence.of(plan.metric, [trial.fold for trial in folds], scores)
    error, se = float(evidence.mean[0]), float(evidence.se[0])
    if not (np.isfinite(error) and all(np.isfinite(one.responses()).all() for one in predictions)):
        raise ValueError(f"The held-out {plan.metric.name} is not finite.")
    train_error = float(plan.metric(rows.truth, fitted, rows.weights)[0])
    seconds, fields = time.time() - start, tuned._asdict()
    return Entry(name=name, train_error=train_error, error=error, se=se, seconds=seconds, **fields), evidence


def _judge(results: dict[str, tuple[Entry, Evidence]]) -> tuple[str, bool]:
    """Mark the ties. Return the best model, and whether any beats the baseline."""
    baseline, constant = results[BASELINE]
    together = replace(constant, table=np.hstack([evidence.table for _, evidence in results.values()]))
    best = together.best()
    gaps = replace(together, table=together.table - together.table[:, [best]])
    freedom = max((len(gaps.table) - gaps.n_folds) / gaps.repeats - 1, 1)
    margins = stdtrit(freedom, 1 - DOUBT_OF_GAIN) * gaps.se
    for (entry, _), gap, margin in zip(results.values(), gaps.mean, margins, strict=True):
        entry.behind, entry.margin, entry.ties = abs(float(gap)), float(margin), not abs(gap) > margin
    # Each model is one more chance to beat the baseline by luck.
    doubt = min(evidence.gain_over(constant).doubt for _, evidence in results.values())
    baseline.ties = doubt * max(len(results) - 1, 1) >= DOUBT_OF_GAIN
    return list(results)[best], not baseline.ties
