"""Penalized linear models as users meet them: paths, solutions and cross-validation, in their own units."""

from typing import TYPE_CHECKING

from taut.support.lazy import lazy_exports

if TYPE_CHECKING:
    from taut.linear.curve import PathCurve as PathCurve
    from taut.linear.cv import cv_path as cv_path
    from taut.linear.fit import fit_path as fit_path
    from taut.linear.path import Path as Path
    from taut.linear.solution import Solution as Solution
    from taut.linear.stein import james_stein as james_stein

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
