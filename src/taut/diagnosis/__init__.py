"""Which model, is it overfitting, and why."""

from typing import TYPE_CHECKING

from taut.support.lazy import lazy_exports

if TYPE_CHECKING:
    from taut.diagnosis.compare_models import compare as compare
    from taut.diagnosis.compare_result import Comparison as Comparison
    from taut.diagnosis.nested import assess_path as assess_path
    from taut.diagnosis.verdict import Assessment as Assessment

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
