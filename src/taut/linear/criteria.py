"""Choosing alpha from one path, without refits."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.linear.fitter import Fitter
from taut.linear.likelihood import (
    count_candidates,
    count_parameters,
    dispersion,
    has_free_dispersion,
    sample_of,
    undercounts,
)
from taut.linear.memory import InMemory
from taut.linear.path import Path
from taut.linear.solution import Solution
from taut.penalties import Lasso, NoPenalty, Ridge
from taut.penalties.reweighted import Reweighted
from taut.selection import Curve, Metric
from taut.solver.leave_one_out import is_redundant
from taut.solver.narrow import LARGEST_MATRIX
from taut.solver.problem import embed
from taut.support.errors import unknown
from taut.support.summary import Summary, spread
from taut.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NEARLY_SATURATED = 0.9  # parameters for each observation


@dataclass(repr=False, eq=False, kw_only=True)
class Criterion(Curve):
    """A criterion along alpha. Only leave-one-out has `se` and `train`: the others hold NaN there."""

    name: str
    path: Path | None = field(default=None, init=False)  # it holds the rows, so copies and files leave it out

    def solution(self, rule: str = "best") -> Solution:
        """The model that `rule` chooses."""
        if self.path is None:
            raise ValueError("This curve was saved without its path, so it has no solutions.")
        if rule == "one_se" and self.name != "loo":
            raise ValueError(f"rule='one_se' needs standard errors, which {self.name} does not give.")
        return self.path[self.index(rule)]

    def summary(self) -> Summary:
        if self.name == "loo":
            line = f"Leave-one-out {self.metric.name} for {len(self.values)} values of alpha"
            return super().summary()._replace(lines=[line])
        best = self.index()
        shown = sorted({*spread(len(self.values), 8), best})
        rows = [(self.values[i], self.mean[i], "best" * (i == best)) for i in shown]
        line = f"{self.metric.name} for {len(self.values)} values of alpha"
        return Summary([line], ("alpha", self.metric.name, ""), rows)

    def plot(self, ax: "Axes | None" = None, *, train: bool = True) -> "Axes":
        if self.name == "loo":
            return super().plot(ax, train=train)
        ax = super().plot(ax, train=False)
        scores, _, one_se = ax.lines[-3:]
        scores.set_label(self.metric.name)
        one_se.remove()
        ax.legend(framealpha=0.9, edgecolor="none")
        return ax


def criterion(path: Path, name: str, metric: Any) -> Criterion:
    if name not in (*_CRITERIA, "loo"):
        raise unknown("criterion", name, (*_CRITERIA, "loo"))
    if name == "loo":
        from taut.linear.leave_one_out import leave_one_out

        metric, mean, se, train = leave_one_out(path, metric)
    else:
        if metric is not None:
            raise ValueError(f"metric goes with the criterion 'loo', not with {name!r}.")
        _require_meaning(path, name)
        metric, function = _CRITERIA[name]
        mean, se, train = function(path), *np.full((2, len(path)), np.nan)
    if np.isnan(mean).all():
        raise ValueError(f"{name} has no value at these alphas, where the fit is saturated or unpenalized.")
    curve = Criterion(
        param="alpha", values=path.alphas, mean=mean, se=se, train=train, metric=metric,
        fold_scores=np.empty((0, len(path))), fold_weights=np.empty(0), name=name,
    )  # fmt: skip
    curve.path = path
    return curve


def _require_meaning(path: Path, name: str) -> None:
    family, penalty = path.family, path.penalty
    if not has_free_dispersion(family) and not family.is_likelihood:
        raise ValueError(f"{name} needs a likelihood, which the {family.name} loss is not. Cross-validate.")
    if name == "gcv" and family.is_likelihood:
        raise ValueError(f"gcv is for an unknown noise level, which {family.name} does not have. Use aic.")
    if name == "evidence" and (penalty.shape != Ridge().shape or isinstance(penalty, Reweighted)):
        raise ValueError(f"evidence needs the ridge penalty, which is a Gaussian prior, not {penalty.name}.")
    if undercounts(path) and count_candidates(path) >= path.fitter.training.problem.n_rows:
        raise ValueError(
            f"With no more rows than columns, {name} would overfit under the {penalty.name} penalty: its "
            "degrees of freedom leave out the search for columns. Cross-validate."
        )


def is_saturated(path: Path) -> Array:
    """Where a sparse fit leaves so few residuals that a ratio of them is mostly noise."""
    problem = path.fitter.training.problem
    is_full = count_parameters(path) > _NEARLY_SATURATED * problem.n_rows * problem.n_outputs
    return is_full & path.fitter.solver.penalty.gives_zeros


def _gcv(path: Path) -> Array:
    outputs = path.fitter.training.problem.n_outputs
    left = 1 - count_parameters(path) / (sample_of(path).size * outputs)
    return np.where(is_saturated(path) | (left < 1e-9), np.nan, 2 * path.fits.loss / left**2)


def _penalized_deviance(path: Path, price: float) -> Array:
    noise = 1.0 if path.family.is_likelihood else _noise(path)
    return 2 * sample_of(path).weight * np.maximum(path.fits.loss, 0.0) / noise + price * count_parameters(
        path
    )


def _bic(path: Path) -> Array:
    size = sample_of(path).size
    if path.family.couples_rows:  # a partial likelihood has a term for each event
        assert isinstance(path.data, InMemory)
        y, weights, *_ = path.data.rows
        size = float(y[:, 1] @ (weights if path.data.weight_total[1] else weights > 0))
    return _penalized_deviance(path, np.log(size))


def _noise(path: Path) -> float:
    """One dispersion for the whole path, from a fit that leaves at least half the observations over.

    That fit scores N + k in AIC, with k at most N / 2, and a saturated one scores 2N, so it never wins.
    """
    problem, columns = path.fitter.training.problem, count_candidates(path)
    is_roomy = columns + 1 <= problem.n_rows / 2 and columns * problem.n_outputs <= LARGEST_MATRIX
    is_roomy &= not path.family.may_diverge
    settings = replace(path.fitter.settings, penalty=NoPenalty() if is_roomy else Lasso(), groups=None)
    fitter = Fitter(path.fitter.training, settings)
    fits = fitter.fit(np.zeros(1) if is_roomy else fitter.solver.grid(40, None))
    pilot = Path(path.data, fitter, fits, path.n_jobs)
    is_small = count_parameters(pilot) <= problem.n_rows * problem.n_outputs / 2
    scores = np.where(is_small, np.nan_to_num(_gcv(pilot), nan=np.inf), np.inf)
    if (noise := dispersion(pilot, int(scores.argmin()))) is None:
        raise ValueError("aic and bic need an estimate of the noise, which these data do not allow. Use gcv.")
    return max(noise.mean(), 1e-15 * fitter.solver.null_loss, 1e-300)  # above rounding, for exact data


def _evidence(path: Path) -> Array:
    """The log marginal likelihood, less a constant. Free columns have a flat prior."""
    solver, fits, sample = path.fitter.solver, path.fits, sample_of(path)
    if solver.penalty.has_bounds:
        raise ValueError("evidence needs a Gaussian prior, which bounds would cut off.")
    if not path.family.is_quadratic and not path.family.is_likelihood:
        raise ValueError(f"evidence needs a full likelihood, which {path.family.name} lacks. Use gcv or loo.")
    objective = fits.loss + solver.penalty.take(fits.coordinates).value(fits.alphas, fits.coef)
    if solver.spectrum is not None:
        occam = np.log1p(solver.spectrum.values / fits.alphas[:, None]).sum(axis=1) * solver.problem.n_outputs
    else:
        occam = _log_determinants(path)
    if not path.family.is_quadratic:
        return np.where(fits.alphas > 0, -sample.weight * objective - occam / 2, np.nan)
    left = sample.size * solver.problem.n_outputs - np.count_nonzero(solver.penalty.factor == 0)
    noise = np.maximum(2 * sample.weight * objective / left, 1e-300)  # the variance of highest evidence
    return np.where(fits.alphas > 0, -(left * (np.log(2 * np.pi * noise) + 1) + occam) / 2, np.nan)


def _log_determinants(path: Path) -> Array:
    """Of the posterior's precision over the prior's, by Laplace's approximation."""
    solver, fits = path.fitter.solver.narrowed(path.fits)
    problem, allowed = solver.problem, solver.allowed
    require_room(len(allowed), "evidence")
    prior = (solver.penalty.factor * solver.penalty.unit**2)[allowed]
    kept = ~is_redundant(solver, allowed)
    logs = []
    for alpha, coef in zip(path.alphas, embed(fits.coef, fits.coordinates, allowed), strict=True):
        precision = problem.curvature(allowed, coef[None]).gram(allowed[kept]) + np.diag(alpha * prior[kept])
        logs.append(np.linalg.slogdet(precision)[1] - np.log(alpha * prior[prior > 0]).sum())
    problem.release()
    return np.array(logs)


def require_room(count: int, name: str) -> None:
    if count > LARGEST_MATRIX:
        raise ValueError(
            f"{name} would factor a matrix of {count:,} coefficients at each alpha; the limit is "
            f"{LARGEST_MATRIX:,}. Cross-validation is quicker there."
        )


_CRITERIA: dict[str, tuple[Metric, Callable[[Path], Array]]] = {
    "aic": (Metric("AIC"), lambda path: _penalized_deviance(path, 2.0)),
    "bic": (Metric("BIC"), _bic),
    "gcv": (Metric("GCV"), _gcv),
    "evidence": (Metric("log evidence", higher_is_better=True), _evidence),
}
