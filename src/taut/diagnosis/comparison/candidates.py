"""The kinds of model that `compare` tries, and how each is tuned on the rows that it is given."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import dummy, ensemble, naive_bayes, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import Pipeline

from taut import estimators, tables
from taut.selection import Curve, Fold, Metric, Predictions, TimeOrdered, resolve_metric
from taut.support.types import Array
from taut.tuning import Rows, fit_on, seeded, tune
from taut.tuning.regularizer import log_grid
from taut.tuning.table_model import QuantityScaler, TableModel

_MOST_KERNEL_ROWS = 8000


class Tuned(NamedTuple):
    estimator: Any
    params: dict[str, Any]
    curve: Curve | None


class NotApplicable(Exception):
    """This kind of model does not suit the data. The message says why."""


@dataclass(frozen=True)
class Plan:
    """What all candidates share."""

    metric: Metric
    rule: str
    random_state: int
    time_ordered: bool
    encoding: tables.Encoding | None
    dense: bool  # if not, the columns are too many to be held in full
    n_rows: int
    n_columns: int
    deadline: float

    def check_time(self) -> None:
        if time.time() > self.deadline:
            raise TimeoutError

    def folds(self, rows: Rows, count: int | None = None) -> list[Fold]:
        """Inner folds, without those that hold out all of a rare class."""
        folds = self.all_folds(rows, count or (5 if self.n_rows <= 1000 else 3))
        if rows.classes is None:
            return folds
        n_classes = len(np.unique(rows.y))
        return [fold for fold in folds if len(np.unique(rows.y[fold.train])) == n_classes] or folds

    def all_folds(self, rows: Rows, count: int) -> list[Fold]:
        units = int(rows.units.max()) + 1
        cv = TimeOrdered(min(count, units - 1)) if self.time_ordered else min(count, units)
        return rows.folds(cv, random_state=self.random_state)

    def pipeline(self, rows: Rows, model: Any, scale: bool = False) -> Pipeline:
        steps = [("encode", tables.TableEncoder(self.encoding, self.dense))] * tables.is_frame(rows.X)
        steps += [("scale", QuantityScaler())] * (scale and self.dense)
        return seeded(Pipeline([*steps, ("model", model)]), self.random_state)

    def finished(self, fitted: Pipeline) -> Any:
        if "encode" not in fitted.named_steps:
            return fitted if len(fitted) > 1 else fitted[-1]
        return TableModel(fitted[0].schema_, self.finished(fitted[1:]), self.dense)

    def tuned(
        self,
        rows: Rows,
        pipeline: Pipeline,
        values: Any = None,
        metric: Metric | None = None,
        refit: bool = True,
    ) -> Tuned:
        metric = metric or self.metric
        # Scoring follows each fit, also in a worker process, so that is where the clock is read.
        of_rows, of_all = (
            score and partial(_in_time, self, score) for score in (metric.of_rows, metric.of_all)
        )
        timed = replace(metric, of_rows=of_rows, of_all=of_all)
        curve = tune(
            pipeline, rows.X, rows.y, None, values, self.folds(rows), timed,
            sample_weight=rows.weights, groups=rows.groups, rule=self.rule, refit=refit,
        )  # fmt: skip
        curve.metric = metric
        curve.remove_prefix("model__")
        return Tuned(self.finished(curve.estimator) if refit else None, curve.params, curve)


def _in_time(
    plan: Plan, score: Callable[..., Array], y: Array, predictions: Predictions, *more: Any
) -> Array:
    plan.check_time()
    return score(y, predictions, *more)


def _baseline(plan: Plan, rows: Rows) -> Tuned:
    centre = "median" if plan.metric.name == "mae" else "mean"
    model = dummy.DummyRegressor(strategy=centre) if rows.classes is None else dummy.DummyClassifier()
    return Tuned(plan.finished(fit_on(plan.pipeline(rows, model), rows)), {}, None)


def _linear(penalty: str, plan: Plan, rows: Rows) -> Tuned:
    kind = estimators.PenalizedRegressor if rows.classes is None else estimators.PenalizedClassifier
    encoding = plan.encoding if tables.is_frame(rows.X) else None
    model = kind(
        penalty=penalty, cv=plan.folds(rows, 5), metric=plan.metric, rule=plan.rule, encoding=encoding
    )
    fitted = fit_on(model, rows).set_params(cv=5)  # the folds were row numbers of these rows only
    return Tuned(fitted, {"alpha": float(fitted.alpha_)}, fitted.curve_)


def _naive_bayes(plan: Plan, rows: Rows) -> Tuned:
    if rows.classes is None:
        raise NotApplicable("it predicts classes only")
    model = naive_bayes.GaussianNB() if plan.dense else naive_bayes.BernoulliNB()
    return plan.tuned(rows, plan.pipeline(rows, model, scale=True))


def _tree(plan: Plan, rows: Rows) -> Tuned:
    kind = tree.DecisionTreeRegressor if rows.classes is None else tree.DecisionTreeClassifier
    return plan.tuned(rows, plan.pipeline(rows, kind(min_samples_leaf=3)))


def _svm(plan: Plan, rows: Rows) -> Tuned:
    has_kernel = plan.dense and plan.n_rows <= _MOST_KERNEL_ROWS
    spread = 1.0 if rows.classes is not None else float(np.std(rows.y)) or 1.0
    if rows.classes is not None:
        model = svm.SVC() if has_kernel else svm.LinearSVC()
    elif has_kernel:
        model = svm.SVR(epsilon=0.1 * spread, tol=1e-3 * spread)
    else:
        raise NotApplicable(f"for numbers it needs dense columns and at most {_MOST_KERNEL_ROWS:,} rows")
    pipeline, values = plan.pipeline(rows, model, scale=True), None
    if has_kernel:
        X = pipeline[:-1].fit_transform(rows.X)
        gamma = 1 / (X.var(axis=0).sum() or 1.0)
        values = {"C": log_grid(0.1 * spread, 30 * spread, 6), "gamma": log_grid(0.04 * gamma, gamma, 3)}
    if rows.classes is None:
        return plan.tuned(rows, pipeline, values)
    # A margin is no probability: it is tuned by how it ranks the rows, and then calibrated.
    metric = plan.metric if plan.metric.name == "error" else resolve_metric("auc")
    _, params, curve = plan.tuned(rows, pipeline, values, metric, refit=False)
    folds = replace(plan, time_ordered=False).all_folds(rows, 3)
    calibrated = CalibratedClassifierCV(model.set_params(**params), cv=folds, ensemble=False)
    fitted = fit_on(plan.pipeline(rows, calibrated, scale=True), rows).set_params(model__cv=3)
    return Tuned(plan.finished(fitted), params, curve)


def _forest(plan: Plan, rows: Rows) -> Tuned:
    model = ensemble.RandomForestClassifier()
    if rows.classes is None:
        model = ensemble.RandomForestRegressor(max_features=1 / 3 if plan.dense else "sqrt")
    # Leaf sizes rank alike in a small forest, at a third of the cost.
    sizes = [size for size in (64, 16, 4, 1) if size <= max(len(rows) / 4, 1)]
    pipeline = plan.pipeline(rows, model.set_params(n_estimators=30))
    _, params, curve = plan.tuned(rows, pipeline, {"min_samples_leaf": sizes}, refit=False)
    fitted = fit_on(plan.pipeline(rows, model.set_params(n_estimators=150, **params)), rows)
    return Tuned(plan.finished(fitted), params, curve)


def _booster(plan: Plan, rows: Rows) -> Tuned:
    task = "Regressor" if rows.classes is None else "Classifier"
    if plan.dense:
        small = {
            "max_features": 0.3 if plan.n_columns > 50 else 1.0,
            "max_leaf_nodes": min(max(plan.n_rows // 200, 4), 31),
            "min_samples_leaf": min(plan.n_rows // 20 + 1, 20),
        }
        model = getattr(ensemble, f"HistGradientBoosting{task}")(early_stopping=False, **small)
    else:
        model = getattr(ensemble, f"GradientBoosting{task}")(learning_rate=0.3, max_features="sqrt")
    return plan.tuned(rows, plan.pipeline(rows, model))


class Candidate(NamedTuple):
    tune: Callable[[Plan, Rows], Tuned]
    releases_gil: bool = True
    growth: float = 1.2  # its time grows at most as this power of the rows


BASELINE = "baseline"
CANDIDATES = {  # simplest first
    BASELINE: Candidate(_baseline),
    "lasso": Candidate(partial(_linear, "lasso")),
    "elastic net": Candidate(partial(_linear, "elastic_net")),
    "ridge": Candidate(partial(_linear, "ridge")),
    "naive Bayes": Candidate(_naive_bayes),
    "tree": Candidate(_tree),
    "SVM": Candidate(_svm, growth=2.0),
    "forest": Candidate(_forest, releases_gil=False),
    "boosting": Candidate(_booster, releases_gil=False),
}
# Under a budget, the quick ones run first, and then those that most often win.
RUNNING_ORDER = (
    BASELINE,
    "lasso",
    "ridge",
    "naive Bayes",
    "tree",
    "boosting",
    "forest",
    "SVM",
    "elastic net",
)
