"""The built-in networks, and the user's own made ready to train."""

import copy
import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from taut.nn.settings import amount, count
from taut.support.errors import unknown

DROPOUT = nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout, nn.FeatureAlphaDropout


def mlp(shape: tuple[int, ...], n_outputs: int, hidden: Sequence[int], dropout: float) -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict(flatten=nn.Flatten())
    width = math.prod(shape)
    for i, units in enumerate(hidden, 1):
        layers[f"hidden{i}"] = nn.Linear(width, units)
        layers[f"relu{i}"] = nn.ReLU(inplace=True)
        layers[f"dropout{i}"] = nn.Dropout(dropout)
        width = units
    layers["output"] = nn.Linear(width, n_outputs)
    return nn.Sequential(layers)


class GlobalPool(nn.Module):
    """Each channel's maximum, which finds small spots, beside its mean, which measures texture."""

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([maps.amax(dim=(2, 3)), maps.mean(dim=(2, 3))], dim=1)


def cnn(shape: tuple[int, ...], n_outputs: int, hidden: Sequence[int], dropout: float) -> nn.Module:
    """Shrinks the maps early, and pools before normalizing: on a CPU, large maps take most of the time."""
    if len(shape) < 2:
        raise ValueError("module='cnn' needs images: reshape X to (n, height, width[, channels]).")
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    if len(shape) == 2:
        layers["channel"], shape = nn.Unflatten(1, (1, shape[0])), (1, *shape)
    width, side = shape[0], max(shape[1:])
    for i, channels in enumerate(hidden, 1):
        stride = 2 if i == 1 and min(shape[1:]) >= 48 else 1
        layers[f"conv{i}"] = nn.Conv2d(width, channels, 2 + stride, stride, padding=1, bias=False)
        width, side = channels, side // stride
        if side > (4 if i == len(hidden) - 1 else 8):
            layers[f"pool{i}"], side = nn.MaxPool2d(2, ceil_mode=True), math.ceil(side / 2)
        layers[f"norm{i}"] = nn.BatchNorm2d(channels)
        layers[f"relu{i}"] = nn.ReLU(inplace=True)
    layers.update(pool=GlobalPool(), dropout=nn.Dropout(dropout), output=nn.Linear(2 * width, n_outputs))
    return nn.Sequential(layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


# With their default `hidden` and `dropout`.
_BUILT_IN = {"mlp": (mlp, (256,), 0.2), "cnn": (cnn, (32, 32, 64, 64, 64), 0.1)}


def build(module: Any, shape: tuple[int, ...], n_outputs: int, hidden: Any, dropout: Any) -> nn.Module:
    """A network for rows of `shape`: a new built-in one, or a copy of the user's with its weights."""
    rate = None if dropout == "auto" else amount(dropout, "dropout", below=1)
    if isinstance(module, nn.Module):
        if hidden is not None:
            raise ValueError("hidden sizes the built-in networks, and cannot change your module.")
        return _with_dropout(copy.deepcopy(module).float(), rate)
    if not isinstance(module, str):
        raise ValueError(f"module must be 'mlp', 'cnn' or an instance of torch.nn.Module, not {module!r}.")
    if module not in _BUILT_IN:
        raise unknown("module", module, _BUILT_IN)
    make, sizes, usual_rate = _BUILT_IN[module]
    if hidden is not None:
        sizes = tuple(count(size, "hidden") for size in (hidden if np.iterable(hidden) else [hidden]))
    if rate and not sizes:
        raise ValueError("dropout acts on hidden units, and hidden has none. Use input_dropout.")
    return make(shape, n_outputs, sizes, usual_rate if rate is None else rate)


def _with_dropout(module: nn.Module, rate: float | None) -> nn.Module:
    if rate is None:
        return module
    layers = [layer for layer in module.modules() if isinstance(layer, DROPOUT)]
    if rate and not layers:
        raise ValueError("dropout sets the rate of your module's dropout layers, but it has none.")
    for layer in layers:
        layer.p = rate
    return module
