"""The one boundary where a user's matrix gets the type and layout that kernels expect."""

from typing import Any

import numpy as np

from taut.designs.dense import Dense
from taut.designs.design import Design
from taut.designs.mapped import Blockwise, InPlace, is_mapped
from taut.designs.sparse import Sparse


def as_design(matrix: Any) -> Design:
    """A design on a matrix from `as_matrix`. Contiguous floats and CSR are not copied."""
    if not isinstance(matrix, np.ndarray):
        return Sparse.of(matrix)
    dtype = np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64
    order: Any = "F" if matrix.flags.f_contiguous else "C"
    if is_mapped(matrix):
        is_ready = matrix.dtype == dtype and matrix.flags.forc and matrix.flags.aligned
        return InPlace(matrix) if is_ready else Blockwise(matrix, np.zeros(matrix.shape[1]))
    return Dense(np.require(matrix, dtype, [order, "A"]))
