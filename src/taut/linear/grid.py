"""Which alphas a call solves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from taut.linear.fitter import Fitter
from taut.penalties import Penalty
from taut.solver.problem import Fits
from taut.support.checks import as_numbers, require_count
from taut.support.types import Array

_MOST_ALPHAS = 100_000
_STRIDE = 8  # alphas between looks at how many columns are in use


class Grid(NamedTuple):
    given: Array | None  # strongest first
    length: int
    min_ratio: float | None
    max_columns: int | None

    @classmethod
    def checked(
        cls, alphas: Any, min_ratio: float | None, max_columns: int | None, penalty: Penalty
    ) -> "Grid":
        if min_ratio is not None and not 0 < as_numbers(min_ratio, "alpha_min_ratio") < 1:
            raise ValueError(f"alpha_min_ratio must lie between 0 and 1, not {min_ratio}.")
        if max_columns is not None:
            require_count(max_columns, 0, "max_columns")
        if isinstance(alphas, int | np.integer) and alphas != 0:
            if not 0 < alphas <= _MOST_ALPHAS:
                raise ValueError(f"alphas, as a count, must be from 1 to {_MOST_ALPHAS:,}, not {alphas}.")
            if penalty.name != "none":
                return cls(None, int(alphas), min_ratio, max_columns)
            alphas = 0.0
        given = as_numbers(alphas, "alphas")
        rising = np.sort(given, axis=None)
        if given.ndim > 1 or not len(rising) or not 0 <= rising[0] <= rising[-1] < np.inf:
            raise ValueError(
                f"alphas must be a count, or finite values that are zero or positive, not {alphas!r}."
            )
        if min_ratio is not None:
            raise ValueError(
                "alpha_min_ratio ends an automatic grid, so it cannot go with given alphas or no penalty."
            )
        if penalty.name == "none" and rising[-1]:
            raise ValueError("With penalty='none', alphas can only be 0.")
        return cls(rising[::-1].copy(), len(rising), None, max_columns)

    @property
    def is_open(self) -> bool:
        """Whether the user left its flexible end to taut."""
        return self.given is None and self.min_ratio is None and self.max_columns is None

    @property
    def is_short(self) -> bool:
        """Whether it stops after a few alphas, all positive."""
        return self.given is not None and self.length <= _STRIDE and self.given[-1] > 0

    def fit(self, fitter: Fitter, advance: Callable[[float], None]) -> Fits:
        alphas = fitter.solver.grid(self.length, self.min_ratio) if self.given is None else self.given
        if self.max_columns is None:  # least squares never needs to stop early
            may_stop = self.is_open and not fitter.training.problem.family.is_quadratic
            return fitter.fit(alphas, may_stop=may_stop, advance=advance)
        parts: list[Fits] = []
        for start in range(0, len(alphas), _STRIDE):
            fits = fitter.fit(alphas[start : start + _STRIDE], parts[-1] if parts else None, advance=advance)
            over = fitter.training.in_user_units(fits).coef.any(axis=1).sum(axis=1) > self.max_columns
            if over[0] and not parts:
                raise ValueError(
                    f"Even the strongest alpha uses more than max_columns={self.max_columns} columns."
                )
            parts.append(fits.pick(slice(over.argmax())) if over.any() else fits)
            if over.any():
                break
        return Fits.join(parts)
