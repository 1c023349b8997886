"""The `taut` command. Modules that define options import nothing heavy, so that --help answers at once."""

from taut.cli.app import main

__all__ = ["main"]
