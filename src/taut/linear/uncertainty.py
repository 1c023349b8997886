"""How sure a solution is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.support.types import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Uncertainty:
    """What a `Solution` keeps for its standard errors and intervals. Arrays have the outputs first."""

    lack: str = ""  # why there is no covariance
    dispersion: Array | None = None  # for least squares, the noise's variance
    residual_df: float = np.inf
    added_variance: float = 0.0  # of a prediction, as a share of the noise's, beyond what `covariance` gives
    standard_errors: Array | None = None  # each column's, then the intercept's
    covariance: Array | None = None  # (outputs, columns, columns)
    centre: Array | None = None  # the row at which the slopes add no variance

    def half_width(self, matrix: Any, level: float) -> Array:
        """Of the predictive interval of each row and output."""
        from scipy.special import stdtrit

        assert self.dispersion is not None
        variance = np.tile(self.dispersion * (1 + self.added_variance), (matrix.shape[0], 1))
        if self.covariance is not None:
            step = max((1 << 18) // matrix.shape[1], 1)
            for start in range(0, len(variance), step):
                block = matrix[start : start + step]
                gaps = (block if isinstance(block, np.ndarray) else block.toarray()) - self.centre
                variance[start : start + step] += np.vecdot(gaps @ self.covariance, gaps).T
        return stdtrit(self.residual_df, (1 + level) / 2) * np.sqrt(variance)
