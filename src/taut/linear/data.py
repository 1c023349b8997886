"""What fitting and cross-validation need of the user's data, wherever its rows are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from taut.families import Family
from taut.solver.problem import Fits
from taut.solver.training import Training
from taut.support.threads import parallel_map
from taut.support.types import Array

if TYPE_CHECKING:
    from taut.linear.settings import Settings
    from taut.selection import Fold, Metric, Score
    from taut.tables import Schema

Result = TypeVar("Result")


class Validation(ABC):
    """The data, split into folds."""

    n_folds: int
    is_brief = False  # whether a fold takes too little time to be worth a thread
    folds: "Sequence[Fold] | None"  # row numbers, where they are in memory

    @abstractmethod
    def whole(self) -> Training:
        """All rows."""

    @abstractmethod
    def training(self, fold: int) -> Training:
        """One fold's training rows, with everything learned from them alone."""

    @abstractmethod
    def score(self, fold: int | None, training: Training, fits: Fits, metric: "Metric") -> "Score":
        """Score `fits` of `training` on the fold's held-out rows, or for `None` on all rows."""

    def map(self, function: Callable[[int], Result]) -> list[Result]:
        """Call `function` for each fold."""
        folds = range(self.n_folds)
        return list(map(function, folds)) if self.is_brief else parallel_map(function, folds)


class Data(ABC):
    family: Family
    fit_intercept: bool
    n_rows: int
    n_columns: int
    classes: Array | None = None
    strata: Array | None = None  # the labels of Cox's strata
    has_offset: bool = False
    schema: "Schema | None" = None
    notes: tuple[str, ...] = ()

    def column_name(self, column: int) -> str:
        """As an error message shows it."""
        return str(column) if self.schema is None else repr(self.schema.feature_names[column])

    @property
    def weight_total(self) -> tuple[float, bool]:
        """The sum of the weights, and whether each is a whole number."""
        raise NotImplementedError

    def require_feasible(self, settings: "Settings", metric: "Metric | None" = None) -> None:  # noqa: B027
        """Refuse, before any long work, what cannot be done where these rows are."""

    @abstractmethod
    def training(self, few_columns: bool = False) -> Training:
        """All rows. With `few_columns`, the fit will probably use only a few of them."""

    @abstractmethod
    def validation(self, cv: Any, groups: Any, random_state: int) -> Validation: ...
