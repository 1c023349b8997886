"""The entry point, and how every failure becomes one line."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence

import click

from taut import __version__
from taut.cli.compare import compare
from taut.cli.fit import fit
from taut.cli.interrupts import INTERRUPTED, interrupted, watch_for_interrupts
from taut.cli.output import arguments, say
from taut.cli.parsing import Command
from taut.cli.predict import predict
from taut.support.progress import show_progress

_COMMANDS = [
    Command(fit, "Fit a penalized model to a table, or a net to images."),
    Command(predict, "Apply a saved model to new rows."),
    Command(compare, "Tune several kinds of model, and recommend one."),
]


@click.group(
    commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, message="taut %(version)s")
def taut() -> None:
    """Which regularizer, how much, and can you trust the answer?"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `argv`, the process is the command's own."""
    if argv is None:
        argv = sys.argv[1:]
        _spare_the_collector()
        watch_for_interrupts()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not crash an ASCII terminal
    arguments.set(argv)
    try:
        with warnings.catch_warnings(), show_progress():
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            return taut.main(argv or ["--help"], prog_name="taut", standalone_mode=False) or 0
    except (Exception, KeyboardInterrupt) as error:
        cause, status = _explained(error)
        say("error", cause)
        return status


def _spare_the_collector() -> None:
    """Imports make many objects and no garbage. Searching them, above all at exit, slows a short run."""
    gc.set_threshold(100_000)

    @atexit.register
    def skip_the_last_search() -> None:
        if "torch" not in sys.modules:  # its Triton would list what is left as leaks
            gc.freeze()


def _explained(error: BaseException) -> tuple[object, int]:
    """What to say, and the exit status. Any other error is a fault of taut's, and keeps its traceback."""
    if isinstance(error, click.Abort | KeyboardInterrupt) or interrupted.is_set():  # or what Ctrl-C broke
        return "Interrupted.", INTERRUPTED
    if isinstance(error, click.ClickException):
        return error.format_message(), 2
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}.", 1
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}", 1
    if isinstance(error, OSError | ValueError | ImportError):
        return error, 1
    raise error
