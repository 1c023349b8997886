"""What a command leaves behind: text, JSON, a model or a page."""

import json
import math
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from taut.cli.interrupts import writing
from taut.cli.options import Outputs
from taut.report import Result
from taut.support.style import printable

arguments: ContextVar[Sequence[str]] = ContextVar("arguments")  # of the running command, which a page shows


def say(kind: str, text: object) -> None:
    """One line on standard error."""
    print(f"{kind}: {printable(' '.join(str(text).splitlines()))}", file=sys.stderr)


def publish(outputs: Outputs, model: Any, metadata: Mapping[str, Any], result: Result, source: Path) -> None:
    """Write the files that were asked for, both or neither, and then print the result."""
    from taut.storage import atomic_write, save

    command = shlex.join(["taut", *arguments.get()])
    page = result.page(source.absolute().name, command) if outputs.report else ""
    with writing, ExitStack() as drafts:
        if outputs.report:
            drafts.enter_context(atomic_write(outputs.report)).write(page.encode(errors="backslashreplace"))
        if outputs.out:
            save(model, outputs.out, metadata)
    if outputs.json:
        print(json.dumps(_plain(result.record()), indent=2))
        return
    print(result)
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
