"""The result of cross-validating a path."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from taut.linear.path import Path
from taut.linear.solution import Solution, notes_of
from taut.penalties import Penalty
from taut.selection import Curve, Fold
from taut.support.summary import Summary


@dataclass(repr=False, eq=False, kw_only=True)
class PathCurve(Curve):
    """Cross-validated scores along alpha, with the path fitted to all rows. `train` is that path's score."""

    path: Path
    folds: Sequence[Fold] | None
    candidates: "dict[Penalty, PathCurve]" = field(default_factory=dict)  # where several penalties were tried

    @property
    def penalty(self) -> Penalty:
        """Among several, the one with the best score."""
        return self.path.penalty

    @property
    def l1_ratio(self) -> float:
        return self.penalty.shape.l1

    def solution(self, rule: str = "best") -> Solution:
        """The model that `rule`, "best" or "one_se", chooses."""
        return self.path[self.index(rule)]

    def summary(self) -> Summary:
        lines, header, rows = super().summary()
        lines = [f"{self.path.family.name} {self.penalty.name}. {lines[0]}"]
        if self.candidates:
            lines.append(f"The best of {len(self.candidates)} penalties is {self.penalty}.")
        return Summary([*lines, *self.path.notes, *notes_of(self.path.schema)], header, rows)
