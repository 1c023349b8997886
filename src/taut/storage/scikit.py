"""scikit-learn's estimators, through skops, which builds only types that it or this file trusts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import skops.io
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from taut.tables import Schema, TableEncoder
from taut.tuning.table_model import TableModel

# Parts of the models that `compare` and `tune` fit, which skops leaves to its caller to vouch for.
_TRUSTED = (
    "Tree", "TreePredictor", "CalibratedClassifier", "SigmoidCalibration", "BinMapper",
    "QuantityScaler", "OpenCategoricalNB",
)  # fmt: skip


def pack(model: Any) -> dict[str, Any]:
    if isinstance(model, TableModel):
        return pack(model.estimator) | {"schema": model.schema, "dense": model.dense}
    if isinstance(model, TableEncoder):
        check_is_fitted(model)
        return {"encoder": model.get_params(), "schema": model.schema_}
    if type(model) is Pipeline:  # step by step, since some may be taut's own
        return {"steps": model.steps}
    _check_trees(model)
    data = skops.io.dumps(model)
    _vouched_for(data)
    return {"skops": data}


def unpack(state: dict[str, Any]) -> Any:
    if "schema" in state and not isinstance(state["schema"], Schema):
        raise ValueError("its table has no schema")
    if "encoder" in state:
        return TableEncoder.from_schema(state["schema"]).set_params(**state["encoder"])
    if "steps" in state:
        model = Pipeline(state["steps"])
    else:
        model = skops.io.loads(state["skops"], trusted=_vouched_for(state["skops"]))
        _check_trees(model)
    return TableModel(state["schema"], model, bool(state["dense"])) if "schema" in state else model


def _vouched_for(data: bytes) -> list[str]:
    types = skops.io.get_untrusted_types(data=data)
    for name in types:
        if (
            not name.startswith(("sklearn.", "taut.tuning."))
            or name.rpartition(".")[2].strip("_") not in _TRUSTED
        ):
            raise ValueError(f"A model file holds no code, so it cannot hold {name}.")
    return types


def _parts(value: Any, width: int, seen: set[int]) -> Iterator[tuple[Any, int]]:
    """Every object inside `value`, with the number of columns that the nearest estimator around it takes."""
    if id(value) in seen:
        return
    seen.add(id(value))
    inside: Any = value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
    if isinstance(value, dict):
        inside = value.values()
    elif isinstance(value, np.ndarray) and value.dtype == object:
        inside = value.flat
    width = getattr(value, "__dict__", {}).get("n_features_in_", width)
    yield value, width
    for part in inside:
        yield from _parts(part, width, seen)


def _check_trees(model: Any) -> None:
    for part, width in _parts(model, 0, set()):
        _check_tree(part, width)


def _check_tree(part: Any, width: int) -> None:
    """scikit-learn follows a tree's indices without checking them, so a damaged one could crash Python."""
    if type(part).__name__ == "Tree":
        if part.node_count != part.capacity:
            raise ValueError("a tree is damaged")
        left, right, column, leaf = (
            part.children_left,
            part.children_right,
            part.feature,
            part.children_left == -1,
        )
    elif type(part).__name__ == "TreePredictor":
        left, right, column, leaf = (part.nodes[name] for name in ("left", "right", "feature_idx", "is_leaf"))
        if part.nodes["is_categorical"].any():
            raise ValueError("a booster with categorical splits cannot be checked")
    else:
        return
    below = (np.minimum(left, right) > np.arange(len(left))) & (np.maximum(left, right) < len(left))
    if not len(left) or not (leaf.astype(bool) | (below & (column >= 0) & (column < width))).all():
        raise ValueError("a tree is damaged")
