"""`collinearity`: the groups of columns that stand in for one another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from taut import tables
from taut.designs import as_design
from taut.linear.memory import Columns
from taut.linear.solution import names_of
from taut.solver.training import Scaling
from taut.support import style
from taut.support.checks import row_weights
from taut.support.matrices import as_matrix, require_finite
from taut.support.summary import Summarized, Summary
from taut.support.threads import stop_if_cancelled, threads
from taut.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_COLUMNS = 100_000
_MOST_INVERTED = 3000
_BLOCK_ENTRIES = 1 << 22
_EXACT = 1e-12  # a smaller share of a column's variance is rounding
_MINOR = 0.25  # of the main stand-in's part: weaker links would chain all groups into one
_MOST_SHOWN, _MOST_NAMED = 25, 6


@dataclass(repr=False, eq=False, kw_only=True)
class Collinearity(Summarized):
    """Within each of `groups`, some columns explain at least `threshold` of another's variance."""

    groups: list[list[str]]  # the tightest first
    r2: dict[str, float]  # for each column, the share of its variance that the others explain
    threshold: float
    pairs_only: bool  # with too few rows for more, `r2` is from the one closest column

    @property
    def vif(self) -> dict[str, float]:
        """Variance inflation factors: by how much collinearity multiplies each coefficient's variance."""
        return {name: 1 / (1 - r2) if r2 < 1 else np.inf for name, r2 in self.r2.items()}

    def summary(self) -> Summary:
        count, others = len(self.groups), "another" if self.pairs_only else "the others"
        if not count:
            return Summary([f"No column has {self.threshold:.0%} of its variance explained by {others}."])
        lines = [
            f"In {count:,} {'group' if count == 1 else 'groups'}, columns can stand in for one another.",
            "Trust no single coefficient there: ridge shares the effect, and the lasso picks one by luck.",
        ]
        rows = [(_listed(names), max(self.r2[n] for n in names)) for names in self.groups[:_MOST_SHOWN]]
        return Summary(lines, ("columns", f"most explained by {others}"), rows)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The share of each column that the others explain, coloured by group."""
        ax = style.axes(ax)
        group_of = {name: number for number, names in enumerate(self.groups) for name in names}
        names = sorted(self.r2, key=lambda n: (group_of.get(n, np.inf), -self.r2[n], n))[:_MOST_SHOWN]
        colours = [
            style.COLOURS[group_of[n] % len(style.COLOURS)] if n in group_of else style.GREY for n in names
        ]
        ax.barh(range(len(names)), [self.r2[n] for n in names], color=colours)
        ax.axvline(self.threshold, color=style.BLACK, ls="--", lw=1)
        ax.set_yticks(range(len(names)), map(style.literal, names), fontsize="small")
        ax.set(
            xlim=(0, 1), ylim=(len(names) - 0.4, -0.6), xlabel="share of variance that other columns explain"
        )
        ax.grid(False, axis="y")
        return ax


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def collinearity(
    X: Any,
    threshold: float = 0.9,
    *,
    sample_weight: Any = None,
    encoding: "tables.Encoding | None" = None,
    n_jobs: int | None = None,
) -> Collinearity:
    """Group each column with the few that explain `threshold` of its variance, as a total with its parts.

    That needs twice as many rows as columns, and at most 3,000 columns. Otherwise only pairs are compared.
    """
    if not 0 < threshold < 1:
        raise ValueError(f"threshold must lie between 0 and 1, not {threshold!r}.")
    matrix, schema = _matrix(X, sample_weight, encoding)
    weights = row_weights(sample_weight, matrix.shape[0])
    with threads(n_jobs):
        columns = Columns.measure(as_design(matrix), 0.0, weights)
        if not np.isfinite(columns.sd).all():
            require_finite(matrix, None if schema is None else schema.feature_names)
            raise ValueError("X has a column that is too large to square. Rescale it.")
        design = columns.standardized(Scaling.of(columns.mean + columns.origin, columns.sd, True))
        live, shares = np.flatnonzero(columns.sd), weights / weights.sum()
        if not len(live):
            raise ValueError("X has no column that varies.")
        pairs_only = len(live) > min(np.count_nonzero(weights) / 2, _MOST_INVERTED)
        if pairs_only:
            r2, links = _closest(lambda some: design.gram(shares, live[some], live), len(live))
        else:
            r2, links = _explained(design.gram(shares, live), threshold)
    links = links[r2[links[:, 0]] >= threshold]
    if schema is not None:  # the levels of one category always nearly fix one another
        variable = schema.variables[live]
        by_own_levels = links[variable[links[:, 0]] == variable[links[:, 1]], 0]
        links = links[~np.isin(links[:, 0], by_own_levels)]
    names = np.array(names_of(schema, matrix.shape[1]), object)[live]
    return Collinearity(
        groups=[
            names[members].tolist()
            for members in sorted(_components(links, len(live)), key=lambda m: -r2[m].max())
        ],
        r2=dict(zip(names, np.where(r2 > 1 - 1e3 * _EXACT, 1.0, r2).tolist(), strict=True)),
        threshold=threshold,
        pairs_only=bool(pairs_only),
    )


def _matrix(X: Any, sample_weight: Any, encoding: "tables.Encoding | None") -> tuple[Any, Any]:
    if tables.is_frame(X):
        table = tables.encode(X, sample_weight, replace(encoding or tables.Encoding(), reference=True))
        matrix, schema = table.matrix, table.schema
    elif encoding is not None:
        raise ValueError("encoding applies only when X is a data frame.")
    else:
        matrix, schema = as_matrix(X), None
    if matrix.shape[1] > MOST_COLUMNS:
        raise ValueError(f"X has {matrix.shape[1]:,} columns; collinearity's limit is {MOST_COLUMNS:,}.")
    return matrix, schema


def _closest(correlations: Callable[[Array], Array], count: int) -> tuple[Array, Array]:
    """Each column's largest squared correlation, and its link to that column."""
    r2, partner = np.empty(count), np.empty(count, np.intp)
    for some in np.array_split(np.arange(count), -(-(count**2) // _BLOCK_ENTRIES)):
        stop_if_cancelled()
        block = np.square(correlations(some))
        block[np.arange(len(some)), some] = 0
        r2[some], partner[some] = block.max(axis=1), block.argmax(axis=1)
    return r2, np.column_stack([np.arange(count), partner])


def _explained(correlation: Array, threshold: float) -> tuple[Array, Array]:
    """Each column's R² on all others, and links from those over `threshold` to the few that suffice."""
    sizes, basis = np.linalg.eigh(correlation)
    r2 = np.maximum(1 - 1 / (np.square(basis) @ (1 / np.maximum(sizes, _EXACT * 1e-2))), 0)
    links = [
        (j, k)
        for j in np.flatnonzero(r2 >= threshold).tolist()
        for k in _stand_ins(correlation, j, threshold)
    ]
    return r2, np.array(links, np.intp).reshape(-1, 2)


def _stand_ins(correlation: Array, column: int, threshold: float) -> list[int]:
    """The main ones among the columns that forward selection takes. Its Cholesky factor grows row by row."""
    stop_if_cancelled()
    covariance, variance = correlation[column].copy(), correlation.diagonal().copy()
    factor = np.empty((min(len(variance) - 1, 50), len(variance)))
    taken = {}
    for step in range(len(factor)):
        gains = np.where(variance > 1e3 * _EXACT, covariance**2 / np.maximum(variance, _EXACT), 0)
        gains[column] = 0
        if not gains[best := int(gains.argmax())]:
            break
        taken[best] = gains[best]
        unexplained = correlation[best] - factor[:step, best] @ factor[:step]
        line = factor[step] = unexplained / np.sqrt(variance[best])
        covariance -= line[column] * line
        variance -= line**2
        if variance[column] <= 1 - threshold:
            break
    return [other for other, gain in taken.items() if gain >= _MINOR * max(taken.values())]


def _components(links: Array, count: int) -> list[Array]:
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), shape=(count, count))
    labels = connected_components(graph, directed=False)[1]
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    return [group for group in members if len(group) > 1]
