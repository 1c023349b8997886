"""What `taut compare` found."""

from dataclasses import dataclass
from typing import Any

from taut.diagnosis import Comparison
from taut.report import Result
from taut.support.summary import Summary
from taut.tuning.result import described


@dataclass(repr=False)
class ComparisonResult(Result):
    found: Comparison
    target: str

    def summary(self) -> Summary:
        return self.found.summary()

    def record(self) -> dict[str, Any]:
        found = self.found
        models = [
            {key: value for key, value in vars(entry).items() if key not in ("estimator", "curve")}
            for entry in found.models.values()
        ]
        return {"verdict": found.verdict, **vars(found), "metric": found.metric.name, "models": models}

    def page(self, file: str, command: str) -> str:
        from taut.report.page import figure, render

        found, entries = self.found, self.found.models.values()
        return render(
            "compare.html",
            title=f"Which model predicts {self.target}?",
            subtitle=f"{file}: {found.task} of {found.n_rows:,} rows",
            command=command,
            notes=found.notes,
            result=found,
            overview=figure(found.plot, "Each model's held-out and training score", (5.6, 3.8)),
            rows=list(map(self._row, entries)),
            curves=[(e.name, figure(e.curve.plot, f"Tuning scores of {e.name}")) for e in entries if e.curve],
        )

    def _row(self, entry: Any) -> tuple[Any, ...]:
        scores = entry.train_error, entry.error, entry.se, entry.behind, entry.margin
        return entry.name, self.found.standing(entry.name), *scores, described(entry.params)
