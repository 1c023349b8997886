"""Regularized neural networks, on PyTorch."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from taut.support.lazy import lazy_exports

if TYPE_CHECKING:
    from taut.nn.ablation import Ablation as Ablation
    from taut.nn.ablation import ablate as ablate
    from taut.nn.augment import Augment as Augment
    from taut.nn.estimators import NetClassifier as NetClassifier
    from taut.nn.estimators import NetRegressor as NetRegressor
    from taut.nn.images import ImageSet as ImageSet
    from taut.nn.images import read_images as read_images
    from taut.nn.penalty import Penalty as Penalty
    from taut.nn.stopping import EarlyStopping as EarlyStopping

_find, __dir__, __all__ = lazy_exports(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ and not (find_spec("torch") and find_spec("PIL")):
        raise ModuleNotFoundError('Neural networks need PyTorch and Pillow: pip install "taut[torch]"')
    return _find(name)
