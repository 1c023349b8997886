"""Results that print as a few sentences and a table, in a terminal or a notebook."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from taut.support.style import printable


class Summary(NamedTuple):
    lines: Sequence[str]
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()


def _cell(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else printable(value)


class Summarized:
    """Gives `repr` and notebook display to a class that defines `summary`."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        lines, header, rows = self.summary()
        table = [[_cell(value) for value in row] for row in (header, *rows)] if rows else []
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        align = [str.ljust if isinstance(value, str) else str.rjust for value in (rows[0] if rows else ())]
        body = [
            "  ".join(pad(text, width) for pad, text, width in zip(align, row, widths, strict=True))
            for row in table
        ]
        return "\n".join([*map(printable, lines), *(f"  {row}".rstrip() for row in body)])

    def _repr_html_(self) -> str:
        lines, header, rows = self.summary()

        def cells(tag: str, row: Sequence[object]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(_cell(value))}</{tag}>" for value in row) + "</tr>"

        table = f"<table>{cells('th', header)}{''.join(cells('td', row) for row in rows)}</table>"
        text = "<br>".join(map(escape, lines))
        # The classes keep a notebook from typesetting names such as $x_1$.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{text}</p>{table if rows else ""}</div>'


def spread(count: int, most: int = 12) -> list[int]:
    """At most `most` evenly spaced positions among `count`, with both ends."""
    shown = min(count, most)
    return [round(i * (count - 1) / max(shown - 1, 1)) for i in range(shown)]
