"""Data whose truth is known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from taut import tables
from taut.support.checks import finite_rows, require, require_between, require_count
from taut.support.types import Array


@dataclass(frozen=True)
class Simulation:
    """Training sets of `n` rows: `X = draw_x(rng, n)`, and y is `truth(X)` plus normal noise.

    For a fixed design, let `draw_x` return the same X each time. For a classifier, `truth` gives the
    probability of class 1, or a column for each class; the classes are drawn from it, and `noise_sd` is 0.
    """

    draw_x: Callable[[np.random.Generator, int], Any]
    truth: Callable[[Any], Any]
    noise_sd: float
    n: int

    def __post_init__(self) -> None:
        if not (callable(self.draw_x) and callable(self.truth)):
            raise ValueError("draw_x and truth must be functions: draw_x(rng, n) and truth(X).")
        require_between(self.noise_sd, 0, np.finfo(float).max ** 0.5, "noise_sd")
        require_count(self.n, 1, "n")

    def draw(self, random_state: Any = 0, classes: bool = False) -> tuple[Any, Array]:
        """One training set. `random_state` is a seed or a generator."""
        rng = np.random.default_rng(random_state)
        X = self._x(rng)
        if classes:
            return X, (self.probabilities(X).cumsum(axis=1)[:, :-1] < rng.random((self.n, 1))).sum(axis=1)
        mean = self.mean(X)
        return X, mean + self.noise_sd * rng.standard_normal(mean.shape)

    def _x(self, rng: np.random.Generator) -> Any:
        X = self.draw_x(rng, self.n)
        X = X if sparse.issparse(X) or tables.is_frame(X) else np.asarray(X)
        if X.shape[:1] != (self.n,):
            raise ValueError(f"draw_x must return n={self.n} rows, but its result has shape {X.shape}.")
        return X

    def mean(self, X: Any) -> Array:
        mean = finite_rows(self.truth(X), X.shape[0], "truth(X)")
        return mean[:, 0] if mean.shape[1:] == (1,) else mean

    def probabilities(self, X: Any) -> Array:
        """A column for each class."""
        if self.noise_sd:
            raise ValueError("For a classifier, truth(X) gives probabilities, and noise_sd must be 0.")
        shares = self.mean(X)
        require((shares >= 0) & (shares <= 1), shares, "truth(X), for a classifier,", "a probability")
        if shares.ndim == 1:
            return np.column_stack([1 - shares, shares])
        require(np.isclose(shares.sum(axis=1), 1), shares.sum(axis=1), "The sum of truth(X)'s columns", "1")
        return shares

    def test_rows(self, rng: np.random.Generator, count: int) -> tuple[Any, bool]:
        """`count` rows drawn as for training, or a fixed design's own; and whether they are a sample."""
        draws = [self._x(rng), self._x(rng)]
        if _same(*draws):
            return draws[0], False
        draws += [self._x(rng) for _ in range(-(-count // self.n) - 2)]
        chosen = np.sort(rng.choice(len(draws) * self.n, count, replace=False))
        if tables.is_frame(draws[0]):
            import narwhals

            stacked = narwhals.concat([narwhals.from_native(draw) for draw in draws]).to_native()
            return tables.take_rows(stacked, chosen), True
        stacked = sparse.vstack(draws, "csr") if sparse.issparse(draws[0]) else np.concatenate(draws)
        return stacked[chosen], True


def _same(one: Any, other: Any) -> bool:
    if one is other or sparse.issparse(one):
        return one is other or not (one != other).nnz
    return bool(one.equals(other)) if tables.is_frame(one) else np.array_equal(one, other)
