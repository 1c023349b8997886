"""L1, L2 and weight decay, applied around an optimizer's step."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn, optim

from taut.nn.settings import amount
from taut.support.errors import unknown

Strength = float | Mapping[str, float]


def penalized_weights(module: nn.Module) -> dict[str, Tensor]:
    """Trainable matrices and kernels by name: not biases, nor what norm layers learn."""
    return {
        name: weight
        for name, weight in module.named_parameters()
        if weight.requires_grad
        and weight.ndim > 1
        and not name.rpartition(".")[2].startswith("bias")
        # Only these norm layers can have parameters with several axes.
        and not isinstance(module.get_submodule(name.rpartition(".")[0]), nn.LayerNorm | nn.RMSNorm)
    }


def _by_weight(strength: Strength, weights: dict[str, Tensor], name: str) -> dict[Tensor, float]:
    """The weights with a positive strength. A layer's own entry overrides that of a block around it."""
    if not isinstance(strength, Mapping):
        if amount(strength, name) and not weights:
            raise ValueError(f"{name} was given, but the module has no trainable weights to penalize.")
        return dict.fromkeys(weights.values(), float(strength)) if strength else {}
    found: dict[Tensor, float] = {}
    for layer in sorted(strength, key=lambda layer: len(str(layer))):
        inside = [weight for path, weight in weights.items() if f"{path}.".startswith(f"{layer}.")]
        if not inside:
            layers = dict.fromkeys(path.rpartition(".")[0] or path for path in weights)
            raise unknown(f"layer in {name}", layer, layers)
        found |= dict.fromkeys(inside, amount(strength[layer], f"{name}[{layer!r}]"))
    return {weight: value for weight, value in found.items() if value}


class Penalty:
    """Adds `l1 * |w| + l2 * w**2 / 2` to the loss, and decays weights by `lr * weight_decay` a step.

    Each strength is one number, or a dict from names in `module.named_modules()` to numbers.
    Call `penalty.step(optimizer)` in place of `optimizer.step()`.
    """

    def __init__(
        self, module: nn.Module, l1: Strength = 0.0, l2: Strength = 0.0, weight_decay: Strength = 0.0
    ) -> None:
        weights = penalized_weights(module)
        self._l1 = _by_weight(l1, weights, "l1")
        self._l2 = _by_weight(l2, weights, "l2")
        self._decay = _by_weight(weight_decay, weights, "weight_decay")

    @torch.no_grad()
    def step(self, optimizer: optim.Optimizer) -> None:
        if self._l1 and not isinstance(optimizer, optim.Adam | optim.SGD):
            raise ValueError(f"l1 needs Adam, AdamW or SGD as the optimizer, not {type(optimizer).__name__}.")
        group_of = {weight: group for group in optimizer.param_groups for weight in group["params"]}
        for weight in (self._l1.keys() | self._l2.keys()) & group_of.keys():
            if weight.grad is None:  # the optimizer would skip it
                weight.grad = torch.zeros_like(weight)
            if weight in self._l2:
                weight.grad = (weight * self._l2[weight]).add_(weight.grad)
        for weight in self._decay.keys() & group_of.keys():
            weight.mul_(max(1 - group_of[weight]["lr"] * self._decay[weight], 0))
        optimizer.step()
        for weight in self._l1.keys() & group_of.keys():
            threshold = self._l1[weight] * _step_size(optimizer, group_of[weight], weight)
            weight.sub_(weight.clamp(-threshold, threshold))


def _step_size(optimizer: optim.Optimizer, group: dict[str, Any], weight: Tensor) -> Any:
    """How far a steady unit gradient moves each weight in one step.

    Soft thresholding by this much stops where |gradient| = l1, the lasso's condition. With the plain
    learning rate, Adam's rescaling would change the strength from weight to weight.
    """
    if isinstance(optimizer, optim.SGD):
        momentum = group["momentum"]
        return group["lr"] * ((1 - group["dampening"]) / (1 - momentum) if momentum else 1)
    state = optimizer.state[weight]
    squares = state["max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"]
    unbiased = squares / (1 - group["betas"][1] ** state["step"])
    return group["lr"] / unbiased.sqrt_().add_(group["eps"])
