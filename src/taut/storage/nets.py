"""Built-in networks as their settings and arrays of weights."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from taut import nn
from taut.tables.limits import require_at_most

_CLASSES = "NetClassifier", "NetRegressor"
_SCALINGS = "scaling_", "target_scaling_"
_FITTED = (
    "best_epoch_", "classes_", "feature_names_in_", "history_", "input_shape_", "n_features_in_", "schema_",
    "target_shape_", "validation_rows_", *_SCALINGS,
)  # fmt: skip


def pack(net: Any) -> dict[str, Any]:
    if type(net).__name__ not in _CLASSES or not hasattr(net, "module_"):
        raise ValueError(f"Only a fitted network can be saved, and this {type(net).__name__} is not one.")
    if not isinstance(net.module, str):
        raise ValueError("A model file holds no code, so not your own module. Save `module_.state_dict()`.")
    params = net.get_params(deep=False) | {"device": "auto"}  # it may be loaded on another machine
    if type(net.augment) is nn.Augment:
        params["augment"] = asdict(net.augment)
    return {
        "class": type(net).__name__,
        "params": params,
        "fitted": {name: getattr(net, name) for name in _FITTED if hasattr(net, name)},
        "weights": {name: tensor.numpy() for name, tensor in net.module_.state_dict().items()},
    }


def unpack(state: dict[str, Any]) -> Any:
    net = {name: getattr(nn, name) for name in _CLASSES}[state["class"]](**state["params"])
    import torch  # only now, so that without it `nn` has said how to install it

    from taut.nn.inputs import Scaling
    from taut.nn.modules import build

    if isinstance(net.augment, dict):
        net.augment = nn.Augment(**net.augment)
    for name in state["fitted"].keys() & _FITTED:
        setattr(net, name, Scaling(*state["fitted"][name]) if name in _SCALINGS else state["fitted"][name])
    weights = {name: torch.from_numpy(array) for name, array in state["weights"].items()}
    try:
        with torch.device("meta"):  # allocates nothing, whatever sizes the file claims
            module = build(net.module, net.input_shape_, len(weights["output.bias"]), net.hidden, net.dropout)
        module.load_state_dict(weights, assign=True)
    except RuntimeError:
        raise ValueError("its weights do not fit its network") from None
    net.module_ = module.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    _try_out(net)
    return net


def _try_out(net: Any) -> None:
    """Predict one row, so that parts which do not fit together fail now."""
    schema, net.schema_ = net.schema_, None
    if schema is not None and (len(schema.feature_names),) != net.input_shape_:
        raise ValueError("its table does not fit its network")
    require_at_most(math.prod(net.input_shape_), 2**26, "A row has", "values")
    device, net.device = net.device, "cpu"
    row = np.zeros((1, *net.input_shape_), np.float32)
    if row.ndim == 4 and row.shape[3] < row.shape[1]:  # so narrow that it must have come with channels last
        row = row.transpose(0, 2, 3, 1)
    if hasattr(net, "classes_") and net.predict_proba(row).shape[1:] != net.classes_.shape:
        raise ValueError("its classes do not fit its network")
    net.predict(row)
    net.schema_, net.device = schema, device
