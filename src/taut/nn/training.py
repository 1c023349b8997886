"""One epoch of Adam, and a pass without gradients."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from taut.nn.inputs import Scaling, chunks
from taut.nn.modules import DROPOUT
from taut.nn.penalty import Penalty
from taut.support.threads import stop_if_cancelled
from taut.support.types import Array

_WARM_UP = 0.1  # the share of steps in which the learning rate rises; then it falls to zero

_generator_lock = threading.RLock()


def resolve_device(name: Any) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(f"device {name!r} cannot be used: {str(error).splitlines()[0]}") from None


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Borrow PyTorch's global generators, which dropout draws from, and hand them back unchanged."""
    gpus = range(torch.cuda.device_count()) if device.type == "cuda" else []
    cudnn = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True)
    with _generator_lock, torch.random.fork_rng(gpus), cudnn:
        (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)
        yield


@dataclass
class Network:
    """A module with all that stands between it and the user's rows."""

    module: nn.Module
    scaling: Scaling
    input_dropout: float
    device: torch.device

    def __call__(self, X: Any, rows: Array, noisy: bool, augment: Any = None) -> Tensor:
        batch = self.scaling.batch(X, rows).to(self.device)
        if augment:
            batch = augment(batch)
        if noisy and self.input_dropout:
            batch = functional.dropout(batch, self.input_dropout)
        return self.module(batch).reshape(len(rows), -1).float()

    @torch.no_grad()
    def outputs(self, X: Any, rows: Array, noisy: bool = False) -> Array:
        """With `noisy`, dropout is on while batch norm still uses what it learned. It stays on."""
        if self.module.training:
            self.module.eval()
        for layer in self.module.modules() if noisy else ():
            layer.training = isinstance(layer, DROPOUT)
        return torch.cat([self(X, part, noisy).cpu() for part in chunks(X, rows)]).double().numpy()


@dataclass
class Trainer:
    network: Network
    penalty: Penalty
    augment: Any
    loss: Callable[[Tensor, Tensor], Tensor]  # of each row
    epochs: int
    batch_size: int
    learning_rate: float
    bfloat16: bool

    def __post_init__(self) -> None:
        self.optimizer = torch.optim.Adam(self.network.module.parameters(), fused=True)

    @torch.enable_grad()
    def epoch(
        self,
        number: int,
        X: Any,
        targets: Tensor,
        weights: Tensor,
        rows: Array,
        advance: Callable[[float], None],
    ) -> tuple[Array, Array]:
        """Train on `rows` once. Returns them in the order seen, and the outputs that they got."""
        device = self.network.device
        self.network.module.train()
        order = rows[torch.randperm(len(rows)).numpy()]
        # Equal batches: a last one of a row or two would upset batch norm.
        batches = np.array_split(order, max(len(rows) // self.batch_size, 1))
        seen = []
        for step, batch in enumerate(batches):
            stop_if_cancelled()
            done = (number + (step + 0.5) / len(batches)) / self.epochs
            rate = self.learning_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            self.optimizer.param_groups[0]["lr"] = rate
            with torch.autocast(device.type, torch.bfloat16, enabled=self.bfloat16):
                outputs = self.network(X, batch, True, self.augment)
            index = torch.from_numpy(batch)
            losses = self.loss(outputs, targets[index].to(device))
            self.optimizer.zero_grad()
            losses.backward(weights[index].to(device) / len(batch))
            self.penalty.step(self.optimizer)
            seen.append(outputs.detach())
            advance(1 / len(batches))
        return order, torch.cat(seen).cpu().double().numpy()
