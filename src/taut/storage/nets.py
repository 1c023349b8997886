"""Built-in networks as their settings and arrays of weights."""

from dataclasses import asdict
from typing import Any

from taut import nn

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
    return net
