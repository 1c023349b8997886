"""Pictures of what regularization does. Each takes Matplotlib axes, or makes them, and returns them."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from taut import tables
from taut.diagnosis.simulation import Simulation
from taut.linear import fit_path
from taut.penalties import MCP, SCAD, ElasticNet, Lasso, Lq, Penalty, Ridge, resolve_penalty
from taut.support import style
from taut.support.checks import as_numbers, finite_rows, require_count
from taut.support.errors import unknown
from taut.support.style import COLOURS, axes
from taut.support.types import Array
from taut.tuning.result import shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "COLOURS",
    "axes",
    "bullseye",
    "contours",
    "decision_boundaries",
    "penalty_shapes",
    "ridge_trace",
    "thresholds",
]

_SHAPED = (Lasso, Ridge, ElasticNet, Lq, MCP, SCAD)
_USUAL = ("ridge", "lasso", "elastic_net", Lq(0.5), "mcp")
_DASHES = ("-", "--", "-.", ":")
_BESIDE: dict[str, Any] = {
    "loc": "upper left",
    "bbox_to_anchor": (1, 1),
    "frameon": False,
    "fontsize": "small",
}
_BELOW = _BESIDE | {"loc": "upper center", "bbox_to_anchor": (0.5, -0.18), "ncols": 2}


def ridge_trace(
    X: Any, y: Any, ax: "Axes | None" = None, *, standardized: bool = True, **options: Any
) -> "Axes":
    """Ridge's coefficients from a strong penalty down to nearly none. `options` go to `fit_path`."""
    return fit_path(X, y, penalty="ridge", **options).plot(ax, standardized=standardized)


def _shaped(penalty: str | Penalty) -> Penalty:
    found = resolve_penalty(penalty)
    if not isinstance(found, _SHAPED):
        raise ValueError(f"The {found.name} penalty has no fixed shape to draw.")
    return found


def _name(penalty: Penalty) -> str:
    options: list[str] = (
        [f"{f.name}={getattr(penalty, f.name):g}" for f in fields(penalty)] if is_dataclass(penalty) else []
    )
    return ", ".join([type(penalty).__name__, *options])


def _penalty_lines(ax: "Axes", method: str, penalties: Any, alpha: float) -> None:
    if not 0 < alpha < np.inf:
        raise ValueError(f"alpha must be a positive number, not {alpha!r}.")
    x = np.linspace(-4 * alpha, 4 * alpha, 801)
    for k, penalty in enumerate(
        map(_shaped, [penalties] if isinstance(penalties, str | Penalty) else penalties)
    ):
        colour = COLOURS[k % len(COLOURS)]
        ax.plot(x, getattr(penalty, method)(x, alpha), color=colour, ls=_DASHES[k % 4], label=_name(penalty))
    ax.margins(x=0)
    ax.legend(**_BELOW)


def penalty_shapes(penalties: Any = _USUAL, ax: "Axes | None" = None, *, alpha: float = 1.0) -> "Axes":
    """What each penalty charges for a coefficient. A corner at zero is what gives exact zeros."""
    ax = axes(ax)
    _penalty_lines(ax, "value", penalties, alpha)
    ax.set(xlabel="coefficient", ylabel=f"penalty at alpha = {alpha:g}")
    return ax


def thresholds(penalties: Any = _USUAL, ax: "Axes | None" = None, *, alpha: float = 1.0) -> "Axes":
    """What each penalty makes of a least-squares coefficient when the columns are orthonormal."""
    ax = axes(ax)
    ax.axline((0, 0), slope=1, color=style.GREY, lw=0.8, label="no penalty")
    _penalty_lines(ax, "threshold", penalties, alpha)
    ax.set(xlabel="least-squares coefficient", ylabel=f"penalized, at alpha = {alpha:g}")
    return ax


def _two_columns(X: Any, columns: Sequence[Any]) -> tuple[Array, list[str]]:
    is_frame = tables.is_frame(X)
    X = X if is_frame else X.tocsr() if hasattr(X, "tocsr") else as_numbers(X, "X")
    if len(X.shape) != 2 or len(columns) != 2:
        raise ValueError("X must have rows and columns, and columns must name two of them.")
    names = tables.column_names(X) if is_frame else [f"x{j}" for j in range(X.shape[1])]
    for column in columns:
        if column not in names and column not in range(len(names)):
            raise unknown("column", column, names)
    places = [names.index(column) if column in names else column for column in columns]
    pair = np.column_stack([X[list(X.columns)[j]] for j in places]) if is_frame else X[:, places]
    pair = finite_rows(pair.toarray() if hasattr(pair, "toarray") else pair, X.shape[0], "X")
    if not np.ptp(pair, axis=0).all():
        raise ValueError(f"Column {names[places[np.ptp(pair, axis=0).argmin()]]!r} is constant.")
    return pair, [style.literal(names[j]) for j in places]


def contours(
    X: Any, y: Any, columns: Sequence[Any] = (0, 1), penalty: str | Penalty = "lasso",
    ax: "Axes | None" = None, *, alpha: float | None = None, budget: float | None = None,
) -> "Axes":  # fmt: skip
    """Contours of the squared error of a model of two `columns`, out to where they touch the ball.

    Give `alpha` or `budget`, as for `Path.at`; by default the fit is half the size of least squares.
    """
    (pair, names), shape = _two_columns(X, columns), _shaped(penalty)
    scaled = (pair - pair.mean(axis=0)) / pair.std(axis=0)
    path = fit_path(scaled, y, penalty=shape)
    if path.coef.ndim != 2:
        raise ValueError("y must be one column.")
    free, gram = path.at(0.0).coef, scaled.T @ scaled / len(scaled)
    if alpha is None and budget is None:
        alpha = path.alphas[np.argmin(np.abs(np.hypot(*path.coef.T) - np.hypot(*free) / 2))]
    solution = path.at(alpha, budget=budget)
    reach = 1.8 * (np.abs(free).max() or 1.0)
    grid = np.stack(np.meshgrid(*[np.linspace(-reach, reach, 401)] * 2), axis=2)

    def loss(coef: Array) -> Array:
        return np.sqrt(np.maximum((((coef - free) @ gram) * (coef - free)).sum(axis=-1), 0))

    def size(coef: Array) -> Array:
        return shape.value(coef, solution.alpha or 1.0).sum(axis=-1)

    ax, plane = axes(ax), (grid[..., 0], grid[..., 1])
    if size(solution.coef) > 0:
        ax.contourf(*plane, size(grid), [-1, size(solution.coef)], colors=[style.SKY], alpha=0.5)
    if loss(solution.coef) > 0:
        levels = loss(solution.coef) * np.array([1 / 3, 2 / 3, 1])
        ax.contour(*plane, loss(grid), levels, colors=[style.ORANGE], linewidths=[0.7, 0.7, 1.6])
    ax.axhline(0, color=style.BLACK, lw=0.6)
    ax.axvline(0, color=style.BLACK, lw=0.6)
    ax.plot(*free, "x", color=style.RED, mew=2, label="least squares")
    ax.plot(*solution.coef, "o", color=style.BLUE, label="penalized")
    labels = [f"{name}'s coefficient \N{MULTIPLICATION SIGN} SD" for name in names]
    ax.set(aspect="equal", xlabel=labels[0], ylabel=labels[1], title=_name(shape))
    ax.legend(**_BELOW | {"bbox_to_anchor": (0.5, -0.22)})
    return ax


def bullseye(
    estimator: Any, simulation: Simulation, at: Any = None, ax: "Axes | None" = None, *, n_rounds: int = 50,
    random_state: int = 0,
) -> "Axes":  # fmt: skip
    """Repeated fits as shots at a target: each is one fit's error at the two rows `at`, by default drawn.

    Their centre's offset is bias, and their scatter is variance. The rings are one noise SD apart.
    """
    from matplotlib.patches import Circle
    from sklearn.base import is_classifier

    from taut.tuning import repeatable

    require_count(n_rounds, 1, "n_rounds")
    rng = np.random.default_rng(random_state)
    at = simulation.test_rows(rng, 2)[0][:2] if at is None else at if tables.is_frame(at) else np.asarray(at)
    if (truth := simulation.mean(at)).shape != (2,) or is_classifier(estimator):
        raise ValueError("bullseye needs a model of one numeric y, and two rows in at.")
    fits = (repeatable(estimator, seed).fit(*simulation.draw(rng)) for seed in range(n_rounds))
    errors = np.array([np.ravel(fit.predict(at)) - truth for fit in fits])
    ax, ring = axes(ax), simulation.noise_sd or np.abs(errors).max() / 3
    for k in (3, 2, 1):
        ax.add_patch(Circle((0, 0), k * ring, fc=(style.GREY, 0.1), ec=style.GREY, lw=0.6))
    ax.plot(0, 0, "+", color=style.BLACK, ms=12, zorder=4, label="truth")
    ax.plot(*errors.T, ".", color=style.BLUE, alpha=0.7, label="one fit")
    ax.plot(*errors.mean(axis=0), "D", color=style.ORANGE, mec="white", ms=8, label="their mean")
    reach = 1.08 * max(3 * ring, np.abs(errors).max()) or 1.0
    ax.set(aspect="equal", xlim=(-reach, reach), ylim=(-reach, reach))
    ax.set(xlabel="error at the first row", ylabel="error at the second row")
    ax.grid(False)
    ax.legend(
        **_BELOW | {"bbox_to_anchor": (0.5, -0.22), "ncols": 3, "columnspacing": 0.5, "handletextpad": 0}
    )
    return ax


def decision_boundaries(
    estimator: Any, X: Any, y: Any, param: str | None = None, values: Any = None, ax: "Axes | None" = None,
    *, columns: Sequence[Any] = (0, 1), random_state: int = 0,
) -> "Axes":  # fmt: skip
    """Where a classifier of two `columns` changes its mind, at each of `values`: by default three."""
    from taut.tuning import Rows, find_knob, repeatable

    (pair, names), knob = _two_columns(X, columns), find_knob(repeatable(estimator, random_state), param)
    rows = Rows.of(estimator, pair, y)
    if rows.classes is None:
        raise ValueError(f"decision_boundaries needs a classifier, not {type(estimator).__name__}.")
    if values is None:
        grid = knob.grid(rows)
        values = dict.fromkeys(grid[int(share * len(grid))] for share in (0.25, 0.55, 0.9))
    values, margin = knob.ordered(values, rows), 0.05 * np.ptp(pair, axis=0)
    plane = np.meshgrid(*np.linspace(pair.min(axis=0) - margin, pair.max(axis=0) + margin, 250).T)
    labels = knob.path(values, rows)(rows.unseen(np.column_stack([side.ravel() for side in plane]))).labels()
    ax = axes(ax)
    for code, name in enumerate(rows.classes):
        look: dict[str, Any] = {
            "color": style.BLACK if code % 2 else style.GREY,
            "ms": 3.5,
            "mew": 0.8,
            "mfc": "none",
        }
        ax.plot(
            *pair[rows.truth == code].T, "ox^s+vD*"[code % 8], label=f"class {style.literal(name)}", **look
        )
    for k, (value, regions) in enumerate(zip(values, labels.reshape(-1, *plane[0].shape), strict=True)):
        colour = COLOURS[k % len(COLOURS)]
        width = np.interp(k, [0, max(len(values) - 1, 1)], [3.2, 1.1])  # so that shared stretches show both
        for code in np.unique(regions)[1:]:
            ax.contour(*plane, regions == code, [0.5], colors=[colour], linewidths=width)
        ax.plot(
            [], [], color=colour, lw=width, label=style.literal(f"{knob.regularizer.name}={shown(value)}")
        )
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.grid(False)
    ax.legend(**_BESIDE)
    return ax
