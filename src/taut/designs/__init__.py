"""Matrices as the solver sees them: dense or sparse, and standardized without being copied."""

from taut.designs.convert import as_design
from taut.designs.design import Design
from taut.support.matrices import as_matrix, require_finite

__all__ = ["Design", "as_design", "as_matrix", "require_finite"]
