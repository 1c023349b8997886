"""What a command leaves behind: text, JSON, a model, a page or predictions."""

import json
import math
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from taut.cli.options import Outputs
from taut.support.style import printable
from taut.support.summary import Summarized, Summary

if TYPE_CHECKING:
    import polars as pl

arguments: ContextVar[list[str]] = ContextVar("arguments")


def command_line() -> str:
    """The running command, as a shell would take it."""
    return shlex.join(["taut", *arguments.get([])])


def say(kind: str, text: object) -> None:
    """One line on standard error."""
    print(f"{kind}: {printable(' '.join(str(text).splitlines()))}", file=sys.stderr)


@dataclass(repr=False)
class _Printed(Summarized):
    content: Summary

    def summary(self) -> Summary:
        return self.content


def publish(
    outputs: Outputs,
    *,
    model: Any,
    metadata: Mapping[str, Any],
    page: Callable[[], str],
    record: Mapping[str, Any],
    summary: Summary,
) -> None:
    """Write the files that were asked for, both or neither, and then print the result."""
    with ExitStack() as writing:
        if outputs.report or outputs.out:
            from taut.storage import atomic_write, save
        if outputs.report:
            html = page().encode(errors="backslashreplace")
            writing.enter_context(atomic_write(outputs.report)).write(html)
        if outputs.out:
            save(model, outputs.out, metadata)
    if outputs.json:
        print(json.dumps(_plain(record), indent=2))
        return
    print(_Printed(summary))
    for what, path in ("model", outputs.out), ("report", outputs.report):
        if path:
            print(f"Wrote the {what} to {printable(path)}.")


def _plain(value: Any) -> Any:
    """JSON has no NaN, and knows nothing of NumPy."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_predictions(frames: Iterable["pl.DataFrame"], out: Path | None) -> None:
    """Write CSV to `out` or to standard output; Parquet if `out` is so named."""
    from taut.storage import atomic_write

    if out is not None and out.suffix.lower() == ".parquet":
        import polars as pl

        with atomic_write(out) as stream, TemporaryDirectory() as folder:  # so that memory stays flat
            parts = []
            for number, frame in enumerate(frames):
                frame.write_ipc(part := Path(folder, str(number)))
                parts.append(pl.scan_ipc(part))
            pl.concat(parts, how="vertical_relaxed").sink_parquet(stream)
        return
    with ExitStack() as writing:
        stream = writing.enter_context(atomic_write(out)) if out else sys.stdout.buffer
        for number, frame in enumerate(frames):
            text = _inert(frame, stream.isatty()).write_csv(include_header=number == 0)
            stream.write(text.encode())
        stream.flush()


def _inert(frame: "pl.DataFrame", terminal: bool) -> "pl.DataFrame":
    """With an apostrophe before text that a spreadsheet would run, and no codes that steer a terminal."""
    import polars as pl

    def inert(cells: pl.Series) -> pl.Series:
        cells = cells.cast(pl.String)
        formula = cells.str.contains(r"^(\s*[-=+@]|[\t\r])") & cells.cast(pl.Float64, strict=False).is_null()
        cells = ("'" + cells).zip_with(formula.fill_null(False), cells)
        return cells.str.replace_all(r"\p{Cc}", "\ufffd") if terminal else cells

    text = pl.String, pl.Categorical, pl.Enum
    columns = [inert(column) if column.dtype in text else column for column in frame]
    return pl.DataFrame(
        [column.alias(name) for column, name in zip(columns, inert(pl.Series(frame.columns)), strict=True)]
    )
