"""Templates and figures, joined into one file that needs no network and runs no script."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from taut import __version__
from taut.report.wording import number
from taut.support.style import printable

_INK = "#3b4350"
_LOOK = {
    "svg.fonttype": "none",  # the browser draws the text, and has glyphs for every script
    "svg.hashsalt": "taut",
    "font.size": 10,
    "legend.fontsize": 9,
    "axes.edgecolor": "#aab1bb",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
}


def _visible(value: Any) -> Any:
    return printable(value) if type(value) is str else value


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("taut.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = number
    return templates


def render(template: str, *, title: str, command: str, **context: Any) -> str:
    """The page from `template`. Every value is escaped, but for the result of `figure`."""
    context = {"notes": (), "subtitle": ""} | context
    return (
        _templates()
        .get_template(template)
        .render(title=title, command=command, version=__version__, **context)
    )


def figure(draw: Callable[[Axes], object], alt: str, size: tuple[float, float] = (4.8, 3.5)) -> Markup:
    """An <img> of what `draw` plots on fresh axes."""
    svg = io.BytesIO()
    with matplotlib.rc_context(_LOOK), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = Figure(figsize=size, layout="constrained")
        draw(canvas.subplots())
        canvas.savefig(svg, format="svg", metadata={"Date": None})
    data = base64.b64encode(svg.getvalue()).decode()
    return Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">').format(alt, data)
