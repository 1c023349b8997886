"""The page of `taut compare`."""

from typing import TYPE_CHECKING

from taut.report.page import figure, render
from taut.tuning.result import described

if TYPE_CHECKING:
    from taut.diagnosis import Comparison


def comparison_page(result: "Comparison", target: str, file: str, command: str) -> str:
    entries = result.models.values()
    return render(
        "compare.html",
        title=f"Which model predicts {target}?",
        subtitle=f"{file}: {result.task} of {result.n_rows:,} rows",
        command=command,
        notes=result.notes,
        result=result,
        overview=figure(result.plot, "Each model's held-out and training score", (5.6, 3.8)),
        rows=[
            (
                e.name,
                result.standing(e.name),
                e.train_error,
                e.error,
                e.se,
                e.behind,
                e.margin,
                described(e.params),
            )
            for e in entries
        ],
        curves=[(e.name, figure(e.curve.plot, f"The tuning scores of {e.name}")) for e in entries if e.curve],
    )
