"""Sums over the entries of a CSR matrix, by class."""

from taut.kernels.compile import kernel
from taut.kernels.lanes import LANES, add_scaled, load, store, zero
from taut.support.types import Array

WIDTH = 4 * LANES  # four running sums hide the latency of each addition


@kernel
def add_by_class(
    starts: Array, columns: Array, data: Array, rows: Array, classes: Array, weights: Array, out: Array
) -> None:
    """Add each of `rows`, times its weight, to its class's column of `out`."""
    for i in range(len(rows)):
        for entry in range(starts[rows[i]], starts[rows[i] + 1]):
            out[columns[entry], classes[i]] += weights[i] * data[entry]


@kernel
def sum_looked_up(
    starts: Array, columns: Array, data: Array, rows: Array, codes: Array, table: Array, out: Array
) -> None:
    """`out[i, k] = sum(X[rows[i], j] * table[codes[j, k]] for j in columns)`, each a vector of `WIDTH`.

    `table` and `out` come reshaped to `LANES` columns.
    """
    n_classes = codes.shape[1]
    for i in range(len(rows)):
        for k in range(n_classes):
            a = b = c = d = zero()
            for entry in range(starts[rows[i]], starts[rows[i] + 1]):
                at, x = 4 * codes[columns[entry], k], data[entry]
                a, b = add_scaled(a, x, load(table, at)), add_scaled(b, x, load(table, at + 1))
                c, d = add_scaled(c, x, load(table, at + 2)), add_scaled(d, x, load(table, at + 3))
            at = 4 * (i * n_classes + k)
            store(out, at, a)
            store(out, at + 1, b)
            store(out, at + 2, c)
            store(out, at + 3, d)
