"""Matrices as the solver sees them: dense or sparse, and standardized without being copied."""

from taut.designs.convert import as_design
from taut.designs.design import Design

__all__ = ["Design", "as_design"]
