"""A fitted path, in the user's units."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.families import Cox, Hinge
from taut.families.risk_sets import Risks
from taut.linear.covariance import uncertainty_of
from taut.linear.data import Data
from taut.linear.fitter import Fitter, fitting, warn_if_missed
from taut.linear.prediction import Predictor
from taut.linear.solution import Solution, names_of, notes_of
from taut.penalties import Garrote
from taut.penalties.scaled import ScaledPenalty
from taut.solver.problem import Fits, embed
from taut.solver.training import Coefficients
from taut.support.checks import require_between
from taut.support.summary import Summarized, Summary, spread
from taut.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from taut.linear.criteria import Criterion


class Path(Summarized):
    """Certified solutions along a grid of alphas, strongest first. `path[i]` is the i-th as a `Solution`."""

    def __init__(self, data: Data, fitter: Fitter, fits: Fits, n_jobs: int | None) -> None:
        self.data, self.fitter, self.fits, self.n_jobs = data, fitter, fits, n_jobs
        self.alphas, self.kkt = fits.alphas, fits.kkt
        self.family, self.penalty = fitter.training.problem.family, fitter.settings.penalty
        self.classes, self.schema, self.n_rows, self.notes = (
            data.classes,
            data.schema,
            data.n_rows,
            data.notes,
        )
        self.models = self._in_user_units(fits)

    def _in_user_units(self, fits: Fits) -> Coefficients:
        training, bounds = self.fitter.training, self.fitter.settings.bounds
        if self.classes is not None and training.problem.n_outputs > 1:
            fits = _centred_over_classes(fits, self.fitter.solver.penalty, len(self.classes))
        models = training.in_user_units(fits)
        if bounds is not None:  # unscaling can round past a bound
            np.clip(models.coef, *(limit[models.columns] for limit in bounds), out=models.coef)
        return models

    def __len__(self) -> int:
        return len(self.alphas)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return names_of(self.schema, self.data.n_columns)

    @property
    def intercept(self) -> Array:
        intercept = self.models.intercept
        return intercept[:, 0] if intercept.shape[1] == 1 else intercept

    @cached_property
    def coef(self) -> Array:
        """(alphas, columns), or (alphas, outputs, columns). Made dense on first use; see `sparse_coef`."""
        coef = np.zeros((*self.models.intercept.shape, self.data.n_columns))
        coef[:, :, self.models.columns] = self.models.coef
        return coef[:, 0] if coef.shape[1] == 1 else coef

    @property
    def sparse_coef(self) -> Any:
        """`coef` as a CSR array, with a row for each alpha, or for each alpha and output."""
        from scipy.sparse import csr_array

        columns, coef, intercept = self.models
        lines = coef.reshape(intercept.size, -1)
        line, at = np.nonzero(lines)
        return csr_array((lines[line, at], (line, columns[at])), shape=(len(lines), self.data.n_columns))

    @property
    def n_nonzero(self) -> Array:
        """How many columns each solution uses."""
        return np.count_nonzero(self.models.coef.any(axis=1), axis=1)

    @cached_property
    def df(self) -> Array:
        """Effective degrees of freedom, without the intercept."""
        from taut.solver.freedom import degrees_of_freedom

        if isinstance(self.family, Hinge):
            return self.n_nonzero.astype(float)
        with self.solving():
            solver, fits = self.fitter.solver, self.fits
            # The rows' inner products repay their cost over a path, or when there are few.
            if len(self) > 1 or self.n_rows < 500:
                solver, fits = solver.narrowed(fits)
            return degrees_of_freedom(solver, fits)

    @property
    def deviance_explained(self) -> Array:
        """The share of the intercept-only model's training deviance that each solution removes."""
        null = self.fitter.solver.null_loss
        return np.minimum(1 - self.fits.loss / null, 1.0) if null > 0 else np.zeros(len(self))

    @property
    def budgets(self) -> Array:
        """The size of each solution on the penalty's scale: sum|b| for the lasso, sum b**2 for ridge."""
        from taut.linear.budget import budgets

        return budgets(self.fitter, self.fits)

    @property
    def factors(self) -> Array:
        """The garrote's factors, shaped like `coef`: each coefficient over its first estimate."""
        first = self.fitter.first_estimate
        if first is None or not isinstance(self.penalty, Garrote):
            raise ValueError(f"Only the garrote has factors, not the {self.penalty.name} penalty.")
        first = first.reshape(self.data.n_columns + 1, -1)[:-1].T * self.fitter.training.scaling.multiplier
        return self.coef / np.where(first == 0, np.inf, first).reshape(self.coef.shape[1:])

    def solving(self) -> Any:
        """The context in which to call on this path's solver."""
        return fitting(self.n_jobs, lambda: self.data)

    def __getitem__(self, index: int) -> Solution:
        lane = range(len(self))[index]
        return self._solution(self.fits.pick(slice(lane, lane + 1)))

    def at(
        self, alpha: float | None = None, *, budget: float | None = None, covariance: bool = False
    ) -> Solution:
        """The solution at any `alpha`, or the best one within a `budget`. Solved there, never interpolated.

        With `covariance`, a ridge or unpenalized solution keeps its covariance matrix even if that is large.
        """
        if (alpha is None) == (budget is None):
            raise ValueError("Give one of alpha and budget.")
        with self.solving():
            if alpha is not None:
                require_between(alpha, 0, np.finfo(float).max, "alpha")
                if alpha and self.penalty.name == "none":
                    raise ValueError("With penalty='none', alpha can only be 0.")
                fits = self.solve_at(float(alpha))
            else:
                from taut.linear.budget import within_budget

                fits = within_budget(self, budget)
        warn_if_missed(fits.alphas, fits.kkt, self.fitter.settings.tol)
        solution = self._solution(fits, covariance)
        if covariance:
            solution.covariance()  # refuses where there is none
        return solution

    def criterion(self, name: str, metric: Any = None) -> "Criterion":
        """Score every alpha without refits, by "aic", "bic", "gcv", "loo" or, for ridge, "evidence".

        "loo" is leave-one-out, exact for least-squares ridge, and takes any `metric` that `cv_path` does.
        """
        from taut.linear.criteria import criterion

        with self.solving():
            return criterion(self, name, metric)

    def solve_at(self, alpha: float) -> Fits:
        """From the nearest stronger solution."""
        above = np.count_nonzero(self.alphas >= alpha)
        start = self.fits.pick(slice(above - 1, above)) if above else None
        return (
            start
            if start is not None and start.alphas[0] == alpha
            else self.fitter.fit(np.array([alpha]), start)
        )

    def _solution(self, fits: Fits, covariance: bool = False) -> Solution:
        one = Path(self.data, self.fitter, fits, self.n_jobs)
        with self.solving():
            uncertainty = uncertainty_of(one, covariance)
        return Solution(
            alpha=float(one.alphas[0]),
            coef=one.coef[0],
            intercept=one.intercept[0] if one.intercept.ndim > 1 else float(one.intercept[0]),
            kkt=float(one.kkt[0]),
            df=float(one.df[0]),
            deviance_explained=float(one.deviance_explained[0]),
            budget=float(one.budgets[0]),
            column_sd=self.fitter.training.scaling.sd,
            family=self.family,
            penalty=self.penalty,
            n_rows=self.n_rows,
            has_offset=self.data.has_offset,
            classes=self.classes,
            schema=self.schema,
            factors=one.factors[0] if isinstance(self.penalty, Garrote) else None,
            baseline=one._baseline() if isinstance(self.family, Cox) else None,
            strata=self.data.strata,
            uncertainty=uncertainty,
        )

    def _baseline(self) -> Array:
        problem, scaling, _ = self.fitter.training
        rows = problem.rows()
        assert rows is not None
        with self.solving():
            eta = rows.predictor(self.fits.coordinates, self.fits.coef)
            return Risks(rows.target, eta + self.coef[0] @ scaling.centre, rows.weights).baseline()

    def predict(self, X: Any, kind: str = "response", offset: Any = None) -> Array:
        """(rows, alphas), or (rows, alphas, outputs). `kind="link"` gives the linear predictor."""
        predictor = Predictor(
            *self.models, self.data.n_columns, self.family, self.schema, self.data.has_offset
        )
        return predictor.predict(X, kind, offset)

    def plot(
        self, ax: "Axes | None" = None, *, x: str = "alpha", standardized: bool = True, output: int = 0
    ) -> "Axes":
        """Coefficients against `x`: "alpha", "l1" (their norm) or "deviance" (the share explained).

        `standardized` multiplies each by its column's SD. `output` picks a class or a response by position.
        """
        from taut.linear.plot import plot_path

        return plot_path(self, ax, x, standardized, output)

    def summary(self) -> Summary:
        lines = [
            f"{self.family.name} {self.penalty.name} path: {len(self)} alphas, {self.n_rows:,} rows, "
            f"{self.data.n_columns:,} columns, worst certificate {self.kkt.max():.1e}",
            *self.notes,
            *notes_of(self.schema),
        ]
        counts, explained = self.n_nonzero, self.deviance_explained
        rows = [(self.alphas[i], int(counts[i]), round(explained[i], 4) + 0.0) for i in spread(len(self))]
        return Summary(lines, ("alpha", "columns used", "deviance explained"), rows)


def _centred_over_classes(fits: Fits, penalty: ScaledPenalty, n_classes: int) -> Fits:
    """Only differences between classes matter, so a free column's coefficients are made to sum to zero."""
    is_free = (penalty.factor == 0) & (penalty.lower == -np.inf) & (penalty.upper == np.inf)
    coordinates = np.union1d(fits.coordinates, np.flatnonzero(is_free))
    coef, free = embed(fits.coef, fits.coordinates, coordinates), is_free[coordinates]
    coef[:, free] -= (
        coef[:, free]
        .reshape(len(coef), free.sum() // n_classes, n_classes)
        .mean(axis=2)
        .repeat(n_classes, axis=1)
    )
    return fits._replace(coordinates=coordinates, coef=coef)
