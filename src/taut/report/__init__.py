"""What a command found, as text, as JSON and as a self-contained HTML page. Nothing here fits a model."""

from typing import Any

from taut.support.summary import Summarized


class Result(Summarized):
    """Its `summary` is the text."""

    def record(self) -> dict[str, Any]:
        """What `--json` prints."""
        raise NotImplementedError

    def page(self, file: str, command: str) -> str:
        """What `--report` writes. Only this imports Matplotlib."""
        raise NotImplementedError
