"""What the classifier and the regressor share."""

import copy
import math
import warnings
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from taut import tables
from taut.nn import modules
from taut.nn.augment import Augment
from taut.nn.inputs import Scaling, as_rows, hold_out
from taut.nn.penalty import Penalty, Strength, penalized_weights
from taut.nn.settings import amount, count
from taut.nn.stopping import EarlyStopping
from taut.nn.training import Network, Trainer, has_fast_bfloat16, resolve_device, seeded
from taut.support import style
from taut.support.checks import require_length, row_weights
from taut.support.errors import ConvergenceWarning
from taut.support.progress import show_progress, task
from taut.support.types import Array
from taut.tables.targets import keep_rows, rows_with_target

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from taut.tuning import Regularizer

_GRIDS = {
    "weight_decay": (10.0, 3.0, 1.0, 0.3, 0.1, 0.0),
    "l1": (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 0.0),
    "l2": (1.0, 0.1, 1e-2, 1e-3, 1e-4, 0.0),
    "dropout": (0.7, 0.5, 0.3, 0.1, 0.0),
    "input_dropout": (0.5, 0.3, 0.2, 0.1, 0.0),
    "patience": (2, 5, 10, 20, None),
    "epochs": (5, 10, 20, 40, 80),
}
_LINES = ("train", "training", style.ORANGE), ("validation", "validation", style.BLUE)


class Net(BaseEstimator):
    _loss_name: str

    def __init__(
        self,
        module: str | nn.Module = "mlp",
        *,
        hidden: Any = None,
        l1: Strength = 0.0,
        l2: Strength = 0.0,
        weight_decay: Strength = 0.0,
        dropout: float | str = "auto",
        input_dropout: float = 0.0,
        augment: Any = "auto",
        patience: int | None = 10,
        validation_fraction: float = 0.1,
        epochs: int | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        standardize: bool = True,
        encoding: "tables.Encoding | None" = None,
        device: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.module, self.hidden = module, hidden
        self.l1, self.l2, self.weight_decay = l1, l2, weight_decay
        self.dropout, self.input_dropout, self.augment = dropout, input_dropout, augment
        self.patience, self.validation_fraction = patience, validation_fraction
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.standardize, self.encoding = standardize, encoding
        self.device, self.random_state = device, random_state

    def _check_y(self, y: Any, weights: Array) -> Array:
        """`y` as numbers, or as the codes of classes."""
        raise NotImplementedError

    def _targets(self, y: Array, rows: Array, weights: Array) -> tuple[Tensor, int]:
        """What the module is to learn, and its number of outputs."""
        raise NotImplementedError

    def _row_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError

    def _response(self, outputs: Array) -> Array:
        """Probabilities, or predictions in the user's units."""
        raise NotImplementedError

    def _logged_losses(self, outputs: Array, y: Array) -> Array:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on a table, or on images. Rows of one value of `groups` are all trained on, or all held out.

        After Ctrl-C, the estimator is fitted with its best weights so far, and the interrupt goes on.
        """
        fresh = copy.copy(self)  # so that a refused fit leaves the last one whole
        for name in [name for name in vars(fresh) if name.endswith("_")]:
            delattr(fresh, name)
        try:
            fresh._fit(X, y, sample_weight, groups)
        finally:
            if getattr(fresh, "best_epoch_", 0):
                self.__dict__ = dict(vars(fresh))
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X = X if tables.is_frame(X) else as_rows(X)
        kept = rows_with_target(X, y)
        X, y, sample_weight, groups = keep_rows(kept, X=X, y=y, sample_weight=sample_weight, groups=groups)
        if kept is not None:
            warnings.warn(f"Dropped {np.sum(~kept):,} of the rows, which have no target.", stacklevel=3)
        weights = row_weights(sample_weight, X.shape[0])
        y = self._check_y(y, weights)
        seed, device = self._seed(), resolve_device(self.device)
        rows, self.validation_rows_ = self._split(y, weights, groups, seed)
        X = self._learn_inputs(X, rows, weights)
        targets, n_outputs = self._targets(y, rows, weights)
        with seeded(seed, device), show_progress():
            self.module_ = modules.build(self.module, self.input_shape_, n_outputs, self.hidden, self.dropout)
            input_dropout = amount(self.input_dropout, "input_dropout", below=1)
            network = Network(self.module_.to(device), self.scaling_, input_dropout, device)
            self._check_outputs(network, X, rows[:2], n_outputs)
            try:
                self._train(self._trainer(network, len(rows)), X, y, targets, weights, rows)
            finally:
                self.module_.cpu().eval().zero_grad()
                if kept is not None:
                    self.validation_rows_ = np.flatnonzero(kept)[self.validation_rows_]

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            return int(check_random_state(self.random_state).randint(2**31))
        return count(self.random_state, "random_state", least=0)

    def _split(self, y: Array, weights: Array, groups: Any, seed: int) -> tuple[Array, Array]:
        rows = np.flatnonzero(weights)
        if groups is not None:
            require_length(groups := np.asarray(groups), len(y), "groups")
            groups = groups[rows]
        if self.patience is None:
            return rows, rows[:0]
        if not amount(self.validation_fraction, "validation_fraction", below=1):
            raise ValueError("validation_fraction is 0. To train without early stopping, set patience=None.")
        labels = y[rows] if is_classifier(self) else None
        try:
            train, held_out = hold_out(len(rows), self.validation_fraction, labels, groups, seed)
        except ValueError as error:
            raise ValueError(
                f"{error} Early stopping needs that: set patience=None (--patience 0)."
            ) from None
        return rows[train], rows[held_out]

    def _learn_inputs(self, X: Any, rows: Array, weights: Array) -> Any:
        """Learn the encoding and the scaling from the training `rows` alone."""
        self.n_features_in_, self.schema_ = X.shape[1], None
        if tables.is_frame(X):
            self.feature_names_in_ = np.array(tables.column_names(X), object)
            self.schema_ = tables.encode(tables.take_rows(X, rows), weights[rows], self.encoding).schema
            X = self.schema_.transform(X, warn=False)
        elif self.encoding is not None:
            raise ValueError("encoding is for data frames, but X is not one.")
        self.input_shape_ = X.shape[1:]
        self.scaling_ = Scaling.learn(X, rows, weights) if self.standardize else Scaling.none()
        return X

    def _check_outputs(self, network: Network, X: Any, rows: Array, n_outputs: int) -> None:
        try:
            width = network.outputs(X, rows).shape[1]
        except (RuntimeError, AttributeError) as error:
            shape = (len(rows), *self.input_shape_)
            raise ValueError(
                f"module must map a float32 batch of shape {shape} to a tensor: {error}"
            ) from error
        if width != n_outputs and (width, n_outputs, is_classifier(self)) != (1, 2, True):
            raise ValueError(f"module gives {width} outputs for each row, but y needs {n_outputs}.")

    def _augment(self) -> Any:
        augment = self.module == "cnn" if self.augment == "auto" else self.augment
        if augment is None or augment is False:
            return None
        if isinstance(augment, type) or not (augment is True or callable(augment)):
            raise ValueError(f"augment must be True, False, an Augment or a function, not {augment!r}.")
        return Augment() if augment is True else augment

    def _trainer(self, network: Network, n_rows: int) -> Trainer:
        usual_rate = 0.01 if self.module == "mlp" else 0.005
        rate = amount(usual_rate if self.learning_rate == "auto" else self.learning_rate, "learning_rate")
        if not rate:
            raise ValueError("learning_rate must be above 0.")
        images = len(self.input_shape_) > 1
        batch_size = np.clip(n_rows // 16, 8, 64 if images else 256)
        epochs = np.clip(300_000 // n_rows if images else 2_000_000 // n_rows, 10, 40)
        return Trainer(
            network,
            Penalty(network.module, self.l1, self.l2, self.weight_decay),
            self._augment(),
            self._row_losses,
            count(epochs if self.epochs == "auto" else self.epochs, "epochs"),
            count(batch_size if self.batch_size == "auto" else self.batch_size, "batch_size"),
            rate,
            bfloat16=self.module == "cnn" and has_fast_bfloat16(network.device),
        )

    def _train(
        self, trainer: Trainer, X: Any, y: Array, targets: Tensor, weights: Array, rows: Array
    ) -> None:
        def loss(index: Array, outputs: Array) -> float:
            with np.errstate(all="ignore"):
                return float(np.average(self._logged_losses(outputs, y[index]), weights=weights[index]))

        held_out, shares = self.validation_rows_, torch.from_numpy(weights / weights[rows].mean()).float()
        stopper = None if self.patience is None else EarlyStopping(self.module_, self.patience)
        self.history_: dict[str, list[float]] = {"train": [], "validation": []}
        with stopper or nullcontext(), task("Training", trainer.epochs) as advance:
            for epoch in range(trainer.epochs):
                train_loss = loss(*trainer.epoch(epoch, X, targets, shares, rows, advance))
                if not math.isfinite(train_loss):
                    return self._diverged(epoch + 1, stopper)
                self.history_["train"].append(train_loss)
                stop = False
                if stopper:
                    self.history_["validation"].append(loss(held_out, trainer.network.outputs(X, held_out)))
                    stop = stopper.update(self.history_["validation"][-1])
                self.best_epoch_ = stopper.best_epoch if stopper else epoch + 1
                if stop:
                    break
        if not self.best_epoch_:
            self._diverged(1, stopper)

    def _diverged(self, epoch: int, stopper: EarlyStopping | None) -> None:
        message = f"The loss was not finite in epoch {epoch}. Lower learning_rate, or standardize the inputs."
        self.best_epoch_ = stopper.best_epoch if stopper else 0
        if not self.best_epoch_:
            raise ValueError(message)
        warnings.warn(f"{message} Epoch {self.best_epoch_} was kept.", ConvergenceWarning, stacklevel=5)

    def _prepared(self, X: Any) -> tuple[Network, Any]:
        check_is_fitted(self)
        X = as_rows(X) if self.schema_ is None else self.schema_.transform(X)
        if X.shape[1:] != self.input_shape_:
            got, wanted = (" x ".join(map(str, shape)) for shape in (X.shape[1:], self.input_shape_))
            name = type(self).__name__
            raise ValueError(f"X has {got} features, but {name} is expecting {wanted} features as input.")
        device = resolve_device(self.device)
        module = self.module_ if device.type == "cpu" else copy.deepcopy(self.module_).to(device)
        return Network(module, self.scaling_, self.input_dropout, device), X

    def _predict(self, X: Any) -> Array:
        network, X = self._prepared(X)
        return self._response(network.outputs(X, np.arange(X.shape[0])))

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        """As in `fit`, a data frame loses the rows that have no target."""
        return keep_rows(rows_with_target(X, y), X=X, y=y, sample_weight=sample_weight)

    def sample_predictions(self, X: Any, n_draws: int = 30) -> Array:
        """Monte Carlo dropout: `n_draws` probabilities or predictions for each row, along the first axis."""
        network, X = self._prepared(X)
        rates = [layer.p for layer in network.module.modules() if isinstance(layer, modules.DROPOUT)]
        if not any([self.input_dropout, *rates]):
            raise ValueError("sample_predictions needs a network that was trained with dropout.")
        network.module = copy.deepcopy(network.module)  # another thread may be predicting
        with seeded(self._seed(), network.device):
            draws = [
                network.outputs(X, np.arange(X.shape[0]), noisy=True)
                for _ in range(count(n_draws, "n_draws"))
            ]
        return np.stack([self._response(draw) for draw in draws])

    @property
    def sparsity_(self) -> float:
        """The share of penalized weights that are exactly zero."""
        weights = penalized_weights(self.module_).values()
        return sum(int((w == 0).sum()) for w in weights) / max(sum(w.numel() for w in weights), 1)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The loss in each epoch. The training loss is taken with dropout and augmentation on."""
        check_is_fitted(self)
        ax = style.axes(ax)
        for name, label, colour in _LINES:
            if losses := self.history_[name]:
                ax.plot(range(1, len(losses) + 1), losses, color=colour, marker=".", label=label)
        ax.axvline(
            self.best_epoch_, color=style.BLACK, ls="--", lw=1, label=f"kept: epoch {self.best_epoch_}"
        )
        ax.set(xlabel="epoch", ylabel=self._loss_name, ylim=(0, None))
        ax.locator_params(axis="x", integer=True)
        ax.legend(framealpha=0.9, edgecolor="none")
        return ax

    def regularizers(self) -> list["Regularizer"]:
        """What `taut.tune` can choose."""
        from taut.tuning import Regularizer

        return [Regularizer(name, grid, name not in ("patience", "epochs")) for name, grid in _GRIDS.items()]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags
