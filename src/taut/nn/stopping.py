"""Early stopping that always leaves the best weights in place."""

import copy
import math
from typing import Any, Self, SupportsFloat

from torch import nn

from taut.nn.settings import count


class EarlyStopping:
    """Wrap the epochs in `with EarlyStopping(module) as stopper`, and break when `stopper.update(loss)`.

    However the block ends, `module` gets back the weights and buffers of its best epoch.
    """

    def __init__(self, module: nn.Module, patience: int = 10) -> None:
        self.module, self.patience = module, count(patience, "patience")
        self.epoch = self.best_epoch = 0  # counted from 1
        self.best_loss = math.inf
        self._best_state: dict[str, Any] | None = None

    def update(self, loss: SupportsFloat) -> bool:
        """Record an epoch's validation loss. True once `patience` epochs in a row were no better."""
        self.epoch += 1
        if (loss := float(loss)) < self.best_loss:
            state = copy.deepcopy(self.module.state_dict())
            self._best_state, self.best_loss, self.best_epoch = state, loss, self.epoch
        return self.epoch - self.best_epoch >= self.patience

    def restore(self) -> None:
        if self._best_state is not None:
            self.module.load_state_dict(self._best_state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()
