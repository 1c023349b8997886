"""What the estimators share: their parameters, choosing alpha, and scikit-learn's conventions."""

import warnings
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from taut import linear, tables
from taut.estimators.rules import default_folds
from taut.families import Family
from taut.linear.criteria import Criterion
from taut.linear.cv import with_l1_ratio
from taut.penalties import Penalty, resolve_penalty
from taut.selection import Curve, require_rule
from taut.support.checks import require_between
from taut.support.errors import unknown
from taut.support.matrices import as_matrix, is_lazy
from taut.support.types import Array
from taut.tables.targets import keep_rows, rows_with_target

CRITERIA = ("aic", "bic", "gcv", "loo", "evidence")
GRID_OPTIONS = ("alphas", "alpha_min_ratio", "max_columns")
_PATH_OPTIONS = ("penalty_factor", "bounds", "standardize", "fit_intercept", "tol", "encoding", "n_jobs")

PARAMETERS = """
    Parameters
    ----------
    alpha : a strength; "cv" to cross-validate; or without refits "aic", "bic", "gcv", "loo", "evidence"
    rule : "best", or "one_se" for the simplest model within one standard error of it
    l1_ratio : the elastic net's mix; given several, cross-validation chooses one
    cv : as for `cv_path`; by default 10 folds, or one for each row or group if there are fewer
    metric, random_state : as for `cv_path`; `metric` also serves "loo"

    The others are those of `fit_path`. `rule`, `alphas`, `alpha_min_ratio` and `max_columns` say how alpha is
    chosen, and `cv`, `metric` and `random_state` how it is cross-validated. Setting one that `alpha` has no
    use for gives a warning, and no error, so that a search can try `alpha=["cv", 0.1]`.

    Attributes
    ----------
    solution_ : the chosen `Solution`, with its certificate, names, schema and any standard errors
    coef_, intercept_, alpha_ : the solution's
    curve_ : the scores that alpha was chosen by, or `None`. Pickling keeps them, but not their path and folds
    notes_ : sentences on rows and columns that were left out or filled in
    """


@dataclass(repr=False, eq=False)
class Penalized(BaseEstimator):
    family: str | Family = "gaussian"
    penalty: str | Penalty | None = "lasso"
    alpha: float | str = "cv"
    rule: str = "best"
    _: KW_ONLY
    l1_ratio: Any = None
    alphas: Any = 100
    alpha_min_ratio: float | None = None
    max_columns: int | None = None
    cv: Any = None
    metric: Any = "deviance"
    penalty_factor: Any = None
    bounds: Any = None
    standardize: bool = True
    fit_intercept: bool = True
    tol: float = 1e-6
    encoding: "tables.Encoding | None" = None
    n_jobs: int | None = None
    random_state: int = 0

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = (cls.__doc__ or "") + "\n" + PARAMETERS

    def _fit(self, X: Any, y: Any, family: Family, metric: Any, groups: Any, **rows: Any) -> Self:
        X = _checked(X)
        is_column = not is_lazy(y) and getattr(y, "shape", ())[1:] == (1,)
        if is_column and not get_tags(self).target_tags.multi_output:
            y = column_or_1d(y, warn=True)
        penalty = with_l1_ratio(resolve_penalty(self.penalty), self.l1_ratio)
        options = {name: getattr(self, name) for name in _PATH_OPTIONS} | rows
        options |= {"family": family, "penalty": penalty}
        path, curve = self._search(X, y, metric, groups, options)
        if idle := ", ".join(self.idle_options()):
            message = (
                f"With alpha={self.alpha!r}, these have no effect: {idle}. Use alpha='cv', or drop them."
            )
            warnings.warn(message, stacklevel=3)
        self.solution_ = path[0 if curve is None else curve.index(self.rule)]
        self.curve_, self.notes_ = curve, (*path.notes, *(path.schema.notes if path.schema else ()))
        return self

    def idle_options(self) -> dict[str, Any]:
        """The default of each option that was set, but that this `alpha` has no use for."""
        names = ["cv"] if isinstance(self.alpha, str) else ["rule", *GRID_OPTIONS, "cv", "metric"]
        defaults = {name: getattr(Penalized, name) for name in ([] if self.alpha == "cv" else names)}
        return {name: d for name, d in defaults.items() if repr(vars(self)[name]) != repr(d)}

    def _search(
        self, X: Any, y: Any, metric: Any, groups: Any, options: dict[str, Any]
    ) -> "tuple[linear.Path, Curve | None]":
        require_rule(self.rule)
        if not isinstance(self.alpha, Real | str):
            raise ValueError(
                f"alpha must be one number or a name, not {self.alpha!r}. A grid goes in alphas."
            )
        grid: dict[str, Any] = {name: getattr(self, name) for name in GRID_OPTIONS}
        if self.alpha == "cv":
            cv = default_folds(X, groups) if self.cv is None else self.cv
            curve = linear.cv_path(
                X, y, cv, groups, metric, random_state=self.random_state, **grid, **options
            )
            return curve.path, curve
        if groups is not None:
            raise ValueError(
                f"groups shapes the folds of alpha='cv', so it cannot go with alpha={self.alpha!r}."
            )
        if not isinstance(self.alpha, str):
            require_between(self.alpha, 0, np.finfo(float).max, "alpha")
            return linear.fit_path(X, y, alphas=[self.alpha], **options), None
        if self.alpha not in CRITERIA:
            raise unknown("alpha", self.alpha, ("cv", *CRITERIA))
        path = linear.fit_path(X, y, **grid, **options)
        scores = path.criterion(self.alpha, None if metric == "deviance" else metric)
        if self.rule == "one_se" and not np.any(scores.se > 0):
            raise ValueError(
                f"rule='one_se' needs standard errors, which alpha={self.alpha!r} does not give."
            )
        return path, scores

    def _rows(self, X: Any) -> Any:
        """New rows as the solution takes them."""
        if not hasattr(self, "solution_"):  # the check takes longer than predicting a row
            check_is_fitted(self)
        if self.solution_.schema is not None:
            return X
        X = _checked(X)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X

    def _scored(self, X: Any, y: Any, offset: Any, **per_row: Any) -> list[Any]:
        """`y`, the predictions and `per_row`. As in `fit`, a data frame loses rows with no target."""
        predicted = self.predict(X, offset)
        return keep_rows(rows_with_target(X, y), y=y, predicted=predicted, **per_row)

    @property
    def coef_(self) -> Array:
        return self.solution_.coef

    @property
    def intercept_(self) -> Any:
        return self.solution_.intercept

    @property
    def alpha_(self) -> float:
        return self.solution_.alpha

    @property
    def n_features_in_(self) -> int:
        schema = self.solution_.schema
        return self.solution_.coef.shape[-1] if schema is None else len(schema.names)

    @property
    def feature_names_in_(self) -> Array:
        """The training frame's columns. `solution_.feature_names` names the coefficients."""
        if self.solution_.schema is None:
            raise AttributeError("feature_names_in_ exists only after a fit to a data frame.")
        return np.array(self.solution_.schema.names, dtype=object)

    def __getstate__(self) -> dict[str, Any]:
        """Without the curve's path, which holds the training rows."""
        state = dict(super().__getstate__())
        if isinstance(state.get("curve_"), Criterion):
            state["curve_"] = replace(state["curve_"])
        elif state.get("curve_") is not None:
            state["curve_"] = Curve(
                **{field.name: getattr(self.curve_, field.name) for field in fields(Curve)}
            )
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def _checked(X: Any) -> Any:
    """With scikit-learn's errors for malformed arrays. The engine finds NaN without an extra pass."""
    is_matrix = type(X) is np.ndarray or issparse(X)
    if is_matrix and X.ndim == 2 and X.dtype.kind == "f" and 0 not in X.shape:  # nothing for it to find
        return X
    if tables.is_frame(X) or is_lazy(X):
        return X
    X = as_matrix(X) if np.ma.isMaskedArray(X) else X  # check_array would drop the mask
    return check_array(X, accept_sparse=True, ensure_all_finite=False, input_name="X")
