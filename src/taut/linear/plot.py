"""The picture of a path."""

from typing import TYPE_CHECKING

import numpy as np

from taut.support import style
from taut.support.errors import unknown
from taut.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from taut.linear.path import Path

_MOST_NAMED, _MOST_DRAWN = 12, 300
_AXES = {
    "alpha": "alpha (simpler ← → more flexible)",
    "l1": "L1 norm of the coefficients",
    "deviance": "share of the deviance explained",
}


def plot_path(path: "Path", ax: "Axes | None", x: str, standardized: bool, output: int) -> "Axes":
    if x not in _AXES:
        raise unknown("x", x, _AXES)
    columns, coef, _ = path.models
    if output not in range(coef.shape[1]):
        raise ValueError(f"output must be from 0 to {coef.shape[1] - 1}, not {output!r}.")
    ax = style.axes(ax)
    scaled = coef[:, output] * path.fitter.training.scaling.sd[columns]
    lines = scaled if standardized else coef[:, output]
    norms, n_drawn = np.abs(lines).sum(axis=1), min(scaled.any(axis=0).sum(), _MOST_DRAWN)
    positions = {"alpha": path.alphas, "l1": norms, "deviance": path.deviance_explained}[x]
    # Summed over the path, size favours the columns that enter early and stay.
    ranked = np.argsort(-np.abs(scaled).sum(axis=0), kind="stable")[:n_drawn]
    named, marker = ranked[:_MOST_NAMED], "o" if len(path) == 1 else ""
    if len(ranked) > len(named):
        ax.plot(positions, lines[:, ranked[_MOST_NAMED:]], color=style.GREY, alpha=0.3, lw=0.7, marker=marker)
    ax.axhline(0, color=style.BLACK, lw=0.8, zorder=3)
    colours = [style.COLOURS[rank % len(style.COLOURS)] for rank in range(len(named))]
    names = [style.literal(name, 24) for name in np.array(path.feature_names, object)[columns[named]]]
    for rank, j in enumerate(named):
        dashes = "-" if rank < len(style.COLOURS) else "--"
        ax.plot(
            positions, lines[:, j], color=colours[rank], ls=dashes, lw=1.6, marker=marker, label=names[rank]
        )
    if x == "alpha":
        style.log_x(ax, positions)
        ax.xaxis.set_inverted(True)
    ax.margins(x=0)
    ax.set(
        xlabel=_AXES[x],
        ylabel="coefficient \N{MULTIPLICATION SIGN} column SD" if standardized else "coefficient",
    )
    if coef.shape[1] > 1:
        ax.set_title(
            f"response {output}" if path.classes is None else f"class {style.literal(path.classes[output])}"
        )
    _name_line_ends(ax, lines[-1, named], names, colours)
    return ax


def _name_line_ends(ax: "Axes", ends: Array, names: list[str], colours: list[str]) -> None:
    """Write each name beside the axes, as near to its line's end as the others allow."""
    from scipy.optimize import isotonic_regression

    if not names:
        return
    low, high = ax.get_ylim()
    order, gaps = np.argsort(ends), 0.055 * np.arange(len(ends))
    heights = (
        np.clip(isotonic_regression((ends[order] - low) / (high - low) - gaps).x, 0.02, 0.98 - gaps[-1])
        + gaps
    )
    for k, height in zip(order, heights, strict=True):
        leader = {
            "arrowstyle": "-",
            "color": colours[k],
            "lw": 0.6,
            "shrinkA": 0,
            "shrinkB": 0,
            "relpos": (0, 0.5),
        }
        ax.annotate(
            names[k], (1, ends[k]), (1.04, height), ("axes fraction", "data"), "axes fraction",
            color=colours[k], va="center", fontsize="small", arrowprops=leader,
        )  # fmt: skip
