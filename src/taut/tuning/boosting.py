"""Gradient boosting: every number of rounds from one fit, and other settings each with its best number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from taut.selection import Predictions
from taut.support.threads import free_threads
from taut.support.types import Array
from taut.tuning.fitting import fit_on, weight_arguments
from taut.tuning.regularizer import Regularizer, count_grid, is_count, is_positive, log_grid
from taut.tuning.rows import Rows

# Rounds times the learning rate: where the search first stops to look, and where it gives up.
_FIRST_LOOK, _LAST_LOOK = 6, 400
_MOST_ROUNDS = 20_000
_STEP = 1.1  # between the counts that are scored

Stages = Callable[[Any, Any, list[int]], Iterator[Array]]


def regularizers(model: Any) -> list[Regularizer]:
    kind, params = _kind(model), model.get_params()
    rounds = "max_iter" if kind == "Hist" else "n_estimators"
    rate = params["learning_rate"] if is_positive(params["learning_rate"]) else 0.3  # XGBoost's default
    # Dropout rescales earlier trees, and a linear booster has none.
    boosts = params.get("boosting_type") or params.get("booster")
    staged = boosts in (None, "gbdt", "goss", "gbtree")
    resumes = kind == "Hist" or (kind == "Gradient" and model.n_iter_no_change is None)
    describe = partial(Regularizer, partner=rounds, releases_gil=kind != "Hist")
    leaves = [0.0, *log_grid(0.1, 1000, 5)]
    bagging = {"subsample_freq": 1} if params.get("subsample_freq") == 0 else {}  # LightGBM's is off
    others = [
        describe("learning_rate", [0.01, 0.03, 0.1, 0.3, 1.0], False),
        describe("max_depth", [1, 2, 3, 4, 6, 8], False, extend=_deeper, amount=_depth),
        describe("subsample", [0.3, 0.5, 0.75, 1.0], False, needs=bagging),
        describe("max_features", [0.1, 0.3, 0.6, 1.0], False),
        describe("colsample_bytree", [0.1, 0.3, 0.6, 1.0], False),
        *(
            describe(name, [2, 4, 8, 16, 32, 64], False, extend=_wider)
            for name in ("max_leaf_nodes", "num_leaves")
        ),
        *(describe(name, _leaf_sizes, True) for name in ("min_samples_leaf", "min_child_samples")),
        *(describe(name, leaves, True) for name in ("l2_regularization", "reg_lambda")),
        describe("reg_alpha", partial(_l1_grid, leaves), True),
    ]
    main = Regularizer(
        rounds,
        count_grid(1, min(max(_FIRST_LOOK / rate, 20), _MOST_ROUNDS), 30),
        False,
        partial(_rounds_path, kind, resumes) if staged else None,
        partial(_more_rounds, min(_LAST_LOOK / rate, _MOST_ROUNDS), 4 if resumes else 9),
        releases_gil=kind != "Hist",
        accepts=is_count,
        stretch=4,
        least_gain=0.1,
        fit_ahead=True,
        resume=_resume if resumes else None,
    )
    return [main, *(regularizer for regularizer in others if regularizer.name in params)]


def _kind(model: Any) -> str:
    names = [kind.__name__ for kind in type(model).__mro__]
    return next(
        kind for kind in ("Hist", "Gradient", "LGBM", "XGB") if any(n.startswith(kind) for n in names)
    )


def _more_rounds(limit: float, count: int, values: list[int]) -> list[int]:
    more = np.ceil(values[-1] * _STEP ** np.arange(1, count + 1)).astype(int)
    return more[more <= limit].tolist()


def _deeper(values: list[int]) -> list[int]:
    return [values[-1] + 4] if values[-1] < 16 else []


def _wider(values: list[int]) -> list[int]:
    return [values[-1] * 2] if values[-1] < 1024 else []


def _depth(value: Any, rows: Rows) -> Any:
    return None if value in (0, -1) else value  # how XGBoost and LightGBM say "no limit"


def _leaf_sizes(rows: Rows) -> list[int]:
    return count_grid(1, min(len(rows) / 8, 1000), 6)


def _l1_grid(grid: list[float], rows: Rows) -> list[float]:
    """The L1 term is set against a sum of residuals, so it has the units of y."""
    scale = 0.1 * (1.0 if rows.classes is not None else float(np.std(rows.y)) or 1.0)
    return [scale * value for value in grid]


def _scikit_stages(booster: Any, X: Any, counts: list[int]) -> Iterator[Array]:
    stages = booster.staged_predict_proba(X) if hasattr(booster, "classes_") else booster.staged_predict(X)
    done, stage = 0, np.empty(0)
    for count in counts:
        for _ in range(count - done):
            stage = next(stages, stage)  # a booster that stopped early stays as it is
        done = count
        yield stage.copy()


def _lightgbm_stages(booster: Any, X: Any, counts: list[int]) -> Iterator[Array]:
    predict = booster.predict_proba if hasattr(booster, "classes_") else booster.predict
    links: dict[str, Callable[[Array], Array]] = {
        "regression": np.copy,
        "binary": lambda margin: expit(np.column_stack([-margin, margin])),
        "multiclass": partial(softmax, axis=1),
    }
    link = None if {"sigmoid", "reg_sqrt"} & booster.get_params().keys() else links.get(booster.objective_)
    done, margin = 0, np.zeros(1)
    for count in np.minimum(counts, max(booster.n_iter_, 1)).tolist():
        if link is None:
            yield predict(X, num_iteration=count)
            continue
        if count > done:
            margin = margin + booster.predict(
                X, raw_score=True, start_iteration=done, num_iteration=count - done
            )
        done = count
        yield link(margin)


def _xgboost_stages(booster: Any, X: Any, counts: list[int]) -> Iterator[Array]:
    predict = booster.predict_proba if hasattr(booster, "classes_") else booster.predict
    done, margin = 0, None
    for count in counts:
        rounds = {"iteration_range": (done, count), "base_margin": margin}
        yield predict(X, **rounds)
        done, margin = count, booster.predict(X, output_margin=True, **rounds)


_STAGES: dict[str, Stages] = {"LGBM": _lightgbm_stages, "XGB": _xgboost_stages}


@dataclass
class _Rounds:
    fitted: Any
    stages: Stages
    values: list[int]
    resume: Any

    def __call__(self, rows: Rows) -> Predictions:
        counts, position = np.unique(self.values, return_inverse=True)
        outputs = np.array(list(self.stages(self.fitted, rows.X, counts.tolist())), float)[position]
        if rows.classes is None:
            return Predictions(mean=outputs)
        return Predictions(probability=rows.aligned(outputs, self.fitted.classes_))


def _rounds_path(kind: str, resumes: bool, model: Any, name: str, values: list[int], train: Rows) -> _Rounds:
    if kind in _STAGES:
        # LightGBM and XGBoost would take every core for each fold.
        fitted = fit_on(model, train, n_jobs=free_threads(), **{name: max(values)})
        return _Rounds(fitted, _STAGES[kind], values, None)
    if hasattr(model, "train_score_"):  # this fold's model from the last look
        model = _resume(model, name, max(values), train)
    else:
        model = fit_on(model, train, **{name: max(values)})
    return _Rounds(model, _scikit_stages, values, model if resumes else None)


def _resume(booster: Any, name: str, count: int, rows: Rows) -> Any:
    warm_start = booster.warm_start
    booster.set_params(warm_start=True, **{name: count})
    if not _has_stopped(booster):
        booster.fit(rows.X, rows.y, **weight_arguments(booster, rows.weights))
    return booster.set_params(warm_start=warm_start)


def _has_stopped(booster: Any) -> bool:
    """Whether a histogram booster's own early stopping has ended it, perhaps on its very last round."""
    if not getattr(booster, "do_early_stopping_", False):
        return False
    scores = booster.validation_score_ if len(booster.validation_score_) else booster.train_score_
    recent = scores[-booster.n_iter_no_change - 1 :]
    return len(recent) > booster.n_iter_no_change and recent[1:].max() <= recent[0] + booster.tol
