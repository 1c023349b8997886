"""Progress bars. Work reports through `task`; nothing is drawn outside `show_progress`."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_QUIET_SECONDS = 0.7  # shorter work shows no bar

_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a bar for long work inside the block, when standard error is a terminal."""
    if _display.get() is not None or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    display = Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True)
    delay = threading.Timer(_QUIET_SECONDS, display.start)
    token = _display.set(display)
    delay.start()
    try:
        yield
    finally:
        delay.cancel()
        delay.join()
        display.stop()
        _display.reset(token)


@contextmanager
def task(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield `advance(steps)`, which any thread may call. Only the outermost task is shown."""
    display = _display.get()
    if display is None or display.tasks:
        yield lambda steps: None
        return
    bar = display.add_task(description, total=total)
    try:
        yield lambda steps: display.advance(bar, steps)
    finally:
        display.remove_task(bar)
