"""The look that every plot shares."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from taut.support.types import Array

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, BLACK = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#B8A900", "#222222",
)  # fmt: skip
GREY = "#8A8A8A"


def axes(ax: "Axes | None" = None) -> "Axes":
    """`ax`, or new axes, in taut's style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.4, 4.0), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#E8E8E8", linewidth=0.8)
    ax.set_axisbelow(True)
    return ax


def log_x(ax: "Axes", values: "Array") -> None:
    """A logarithmic x axis, if `values` span enough. Where some are not positive, its low end is linear."""
    positive = values[values > 0]
    if not len(positive) or positive.max() <= 30 * positive.min():
        return
    if len(positive) == len(values):
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(positive.min())))


def literal(text: object, width: int = 32) -> str:
    """A user's text as Matplotlib must get it to draw it as written, cut to `width` characters."""
    shown = printable(text)
    if len(shown) > width:
        shown = shown[: width - 1] + "…"
    return shown.replace("$", r"\$")


def printable(text: object) -> str:
    """A user's text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
