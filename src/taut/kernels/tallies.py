"""Sums over the entries of a CSR matrix, by class."""

from taut.kernels.compile import kernel
from taut.support.types import Array


@kernel
def add_by_class(
    starts: Array, columns: Array, data: Array, rows: Array, classes: Array, weights: Array, out: Array
) -> None:
    """Add each of `rows`, times its weight, to its class's row of `out`."""
    for i in range(len(rows)):
        for entry in range(starts[rows[i]], starts[rows[i] + 1]):
            out[classes[i], columns[entry]] += weights[i] * data[entry]


@kernel
def add_looked_up(
    starts: Array, columns: Array, data: Array, rows: Array, codes: Array, table: Array, out: Array
) -> None:
    """`out[i, k] += sum(X[rows[i], j] * table[codes[j, k]] for j in columns)`, each a vector."""
    for i in range(len(rows)):
        for k in range(codes.shape[1]):
            total = out[i, k]
            for entry in range(starts[rows[i]], starts[rows[i] + 1]):
                terms, x = table[codes[columns[entry], k]], data[entry]
                for a in range(len(total)):
                    total[a] += x * terms[a]
