"""The entry point, and how every failure becomes one line."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from taut import __version__
from taut.cli.compare import compare
from taut.cli.fit import fit
from taut.cli.grouping import SectionedCommand
from taut.cli.output import arguments, say
from taut.cli.predict import predict
from taut.support.progress import show_progress

_INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command, purpose in (
    (fit, "Fit a penalized model to a table, or a net to images."),
    (predict, "Apply a saved model to new rows."),
    (compare, "Tune several kinds of model, and recommend one."),
):
    app.command(cls=SectionedCommand, short_help=purpose)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"taut {__version__}")
        raise typer.Exit


@app.callback()
def _taut(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Which regularizer, how much, and can you trust the answer?"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments.set(list(sys.argv[1:] if argv is None else argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not crash an ASCII terminal
    try:
        status = _run(arguments.get() or ["--help"])
    except typer.TyperException as error:
        say("error", getattr(error, "format_message", error.__str__)())
        return 2
    except OSError as error:
        say("error", f"{error.filename}: {error.strerror}." if error.filename else error)
        return 1
    except MemoryError as error:
        say("error", f"Out of memory. {error}")
        return 1
    except (ValueError, ImportError) as error:
        say("error", error)
        return 1
    if status == _INTERRUPTED:
        say("error", "Interrupted.")
    return status


def _run(argv: list[str]) -> int:
    command = typer.main.get_command(app)
    with warnings.catch_warnings(), show_progress():
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        return command.main(argv, prog_name="taut", standalone_mode=False) or 0
