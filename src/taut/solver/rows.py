"""A problem whose rows are in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from taut.designs import Design
from taut.families import Family
from taut.families.family import Hessian
from taut.kernels.dense import scattered
from taut.solver.problem import Costs, Curvature, Evaluation, Problem, by_column
from taut.support.types import Array

_BLOCK_PREDICTIONS = 40_000  # a block of rows keeps its predictors in the core's own cache
_BLOCK_ENTRIES = 1 << 19  # and its columns in the shared one, for their second use
_SMALL_BYTES = 1 << 22
_ROWS_EACH = 4  # for each coordinate; with fewer, how a loss couples its rows matters to its Hessian
_LOSS_COST = 30  # of one row's loss for a lane vector, in multiplications by one


class _Part:
    """The columns that some coordinates touch: a compact copy while that is small, else the whole design."""

    def __init__(self, whole: Design, n_outputs: int, coordinates: Array, recent: "_Part | None") -> None:
        self.coordinates, self.n_outputs = coordinates, n_outputs
        column, self.output = np.divmod(coordinates, n_outputs)
        columns = column[column < whole.n_columns]
        columns = columns if n_outputs == 1 else columns[np.diff(columns, prepend=-1) > 0]
        share = len(columns) / whole.n_columns
        self.copied: tuple[Array, Design] | None = None
        if share < (0.25 if whole.nbytes * share > _SMALL_BYTES and not whole.is_sparse else 0.7):
            self.design = whole.take_columns(columns, recent.copied if recent else None)
            self.copied, self.column = (columns, self.design), columns.searchsorted(column)
        else:
            self.design, self.column = whole, column
        self.width = self.design.n_columns + 1
        self.places = (
            None if n_outputs == 1 and len(column) == self.width else self.output * self.width + self.column
        )

    def spread(self, coef: Array) -> Array:
        """One coefficient vector of the design for each lane and output."""
        if self.places is None:
            return np.ascontiguousarray(coef)
        return scattered(coef, self.places, self.n_outputs * self.width).reshape(-1, self.width)

    def gather(self, vectors: Array) -> Array:
        if self.places is None:
            return vectors
        return vectors.reshape(-1, self.n_outputs * self.width).take(self.places, axis=1)


class RowProblem(Problem):
    """`y` and `offset` have rows first. Rows of zero weight, such as held-out ones, have no effect."""

    def __init__(
        self,
        design: Design,
        family: Family,
        y: Array,
        weights: Array,
        offset: Array | None,
        n_outputs: int = 1,
    ) -> None:
        self.design, self.family, self.n_outputs = design, family, n_outputs
        self.n_rows, self.n_columns = int(np.count_nonzero(weights)), design.n_columns
        self.target: Any = family.target(y, weights, n_outputs)
        self.weights = weights / weights.sum()
        self.offset = None if offset is None else np.ascontiguousarray(offset.T)
        self._live = None if self.n_rows == len(weights) else (weights > 0).astype(float)
        self._recent: _Part | None = None
        if design.n_rows * n_outputs <= 2000 and design.entries < 600_000:
            self.lanes = 16  # Python's share of each pass is then the larger

    def rows(self) -> "RowProblem":
        return self

    def release(self) -> None:
        self._recent = None

    def part(self, coordinates: Array) -> _Part:
        part = self._recent
        if part is None or not (
            part.coordinates is coordinates or np.array_equal(part.coordinates, coordinates)
        ):
            part = self._recent = _Part(self.design, self.n_outputs, coordinates, part)
        return part

    def sees_all_columns(self, coordinates: Array) -> bool:
        return self.part(coordinates).copied is None

    def first_intercept(self) -> Array:
        return self.family.first_intercept(self.target, self.weights, self.offset)

    def _predict(self, part: _Part, vectors: Array, rows: slice, offset: bool = True) -> Array:
        eta = part.design.predict(vectors, rows)
        if self.n_outputs > 1:
            eta = eta.reshape(-1, self.n_outputs, eta.shape[1])
        if offset and self.offset is not None:
            eta += self.offset[..., rows]
        if self._live is not None:  # a row that does not count must not overflow
            eta *= self._live[rows]
        return eta

    def predictor(self, coordinates: Array, coef: Array, offset: bool = True) -> Array:
        """Each lane's linear predictor on all rows; 0 where the weight is."""
        part = self.part(coordinates)
        vectors, n = part.spread(coef), self.design.n_rows
        eta = np.empty((len(coef), self.n_outputs, n) if self.n_outputs > 1 else (len(coef), n))

        def fill(rows: slice) -> Array:
            eta[..., rows] = self._predict(part, vectors, rows, offset)
            return np.zeros(0)

        self._sweep(part.design, len(vectors), fill)
        return eta

    def there_and_back(
        self, coordinates: Array, coef: Array, of_predictor: Callable[[Array, slice], Array],
        everywhere: bool = False, offset: bool = True,
    ) -> Array:  # fmt: skip
        """The columns' products with a function of each lane's predictor on some rows."""
        part = self.part(coordinates)
        design, vectors = self.design if everywhere else part.design, part.spread(coef)
        whole = None
        if self.family.couples_rows:
            whole = of_predictor(self.predictor(coordinates, coef, offset), slice(0, design.n_rows))

        def of_block(rows: slice) -> Array:
            values = (
                of_predictor(self._predict(part, vectors, rows, offset), rows)
                if whole is None
                else whole[:, rows]
            )
            return design.correlate(values.reshape(len(vectors), -1), rows)

        products = self._sweep(design, len(vectors), of_block)
        return by_column(products, self.n_outputs) if everywhere else part.gather(products)

    def _sweep(self, design: Design, n_vectors: int, function: Callable[[slice], Array]) -> Array:
        """Add up `function` over blocks of rows, each small enough to be read from memory only once."""
        if design.is_wide:
            return function(slice(0, design.n_rows))
        most = max(_BLOCK_PREDICTIONS // max(n_vectors, 8), 2048)
        if design.is_sparse:  # each block also pays for every column, so it needs many rows
            per_entry = design.n_rows * design.n_columns // max(design.entries, 1)
            most = max(most, (100 if n_vectors > 1 else 12) * per_entry)
        else:
            most = min(most, max(_BLOCK_ENTRIES // (design.n_columns + 1), 512))
        cost = (design.entries + _LOSS_COST * design.n_rows) * -(-n_vectors // 8)
        return design.sum_over_rows(function, cost, most)

    def evaluate(
        self, coordinates: Array, coef: Array, *, everywhere: bool = False, loss: bool = False
    ) -> Evaluation:
        losses: list[tuple[int, Array]] = []

        def slopes(eta: Array, rows: slice) -> Array:
            target = self.target if self.family.couples_rows else self.target[..., rows]
            if loss:
                losses.append((rows.start, self.family.total_loss(target, eta, self.weights[rows])))
            return self.family.total_gradient(target, eta, self.weights[rows])

        gradient = self.there_and_back(coordinates, coef, slopes, everywhere)
        losses.sort(key=lambda block: block[0])  # threads finish in any order
        return Evaluation(gradient, np.add.reduce([value for _, value in losses]) if loss else None)

    def curvature(self, coordinates: Array, coef: Array) -> "RowCurvature":
        if self.family.is_quadratic:
            shape = (1, self.n_outputs, len(self.weights)) if self.n_outputs > 1 else (1, len(self.weights))
            return RowCurvature(self, Hessian(np.broadcast_to(self.weights, shape)))
        eta = self.predictor(coordinates, coef)
        return RowCurvature(self, self.family.hessian(self.target, eta, self.weights))

    def costs(self, coordinates: Array) -> Costs:
        design, k = self.part(coordinates).design, self.n_outputs
        pairs = k if self.family.is_quadratic else k * (k + 1) / 2
        fill = len(coordinates) / (k * (design.n_columns + 1))
        scans = 3 * design.entries * (design.is_sparse and k > 1)  # each pair of outputs reads all entries
        evaluation = k * (2 * design.entries + _LOSS_COST * design.n_rows)
        return Costs(evaluation, pairs * (design.gram_cost() * fill + scans) + evaluation / 2)


class RowCurvature(Curvature):
    def __init__(self, problem: RowProblem, hessian: Hessian) -> None:
        self.problem, self.hessian = problem, hessian

    def gram(self, coordinates: Array, some: Array | None = None, rough: bool = False) -> Array:
        problem, part = self.problem, self.problem.part(coordinates)
        if problem.family.couples_rows:
            return self._coupled_gram(part, some, rough)
        if problem.n_outputs == 1:
            return self._diagonal_gram(part, some, rough)
        lines = np.arange(len(coordinates)) if some is None else some
        gram = np.zeros((len(lines), len(coordinates)))
        for output in range(problem.n_outputs):
            a = np.flatnonzero(part.output[lines] == output)
            for other in range(output if some is None else 0, problem.n_outputs):
                b, coupling = np.flatnonzero(part.output == other), self.hessian.between(output, other)
                if coupling is None or not len(a) or not len(b):
                    continue
                left, right = part.column[lines[a]], part.column[b]
                block = part.design.gram(
                    coupling[1], left, None if np.array_equal(left, right) else right, rough
                )
                gram[a[:, None], b] = coupling[0] * block
                if some is None:
                    gram[b[:, None], a] = coupling[0] * block.T
        return gram

    def _diagonal_gram(self, part: _Part, some: Array | None, rough: bool) -> Array:
        left, right = (part.column, None) if some is None else (part.column[some], part.column)
        return part.design.gram(self.hessian.diagonal[0], left, right, rough)

    def _coupled_gram(self, part: _Part, some: Array | None, rough: bool) -> Array:
        design, size = part.design, len(part.column)
        lines, n = np.arange(size) if some is None else some, design.n_rows
        if (
            rough and n > _ROWS_EACH * size
        ):  # the diagonal's, made blind to a shift of the predictor as the loss is
            sums = design.correlate(self.hessian.diagonal[:1])[0]
            means = sums[part.column] / np.sqrt(sums[-1])
            return self._diagonal_gram(part, some, rough) - np.outer(means[lines], means)
        step, blocks = max(_BLOCK_PREDICTIONS // n, 8), []
        for start in range(0, len(lines), step):
            columns = design.tile(slice(0, n), np.ones(n), part.column[lines[start : start + step]])
            blocks.append(design.correlate(self.hessian.times(np.ascontiguousarray(columns.T), slice(0, n))))
        return part.gather(np.concatenate(blocks))

    def times(self, coordinates: Array, directions: Array) -> Array:
        return self.problem.there_and_back(coordinates, directions, self.hessian.times, offset=False)

    def diagonal(self, coordinates: Array) -> Array:
        part = self.problem.part(coordinates)
        design, lines = part.design, []
        for weights in np.atleast_2d(self.hessian.diagonal[0]):
            weights = weights + 1e-300 * self.problem.weights
            mean, sd = design.moments(weights)
            lines.append(
                weights.sum() * np.append((sd**2 + (mean - design.centre) ** 2) * design.multiplier**2, 1.0)
            )
        return part.gather(np.array(lines))[0]
