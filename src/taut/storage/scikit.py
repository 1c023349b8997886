"""scikit-learn's estimators, through skops, which builds only types that it or this file trusts."""

import io
import warnings
import zipfile
from typing import Any

import numpy as np
import skops.io
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from skops.io.exceptions import UnsupportedTypeException

from taut.storage.compiled import check_indices
from taut.tables import Schema, TableEncoder
from taut.tables.limits import MAX_FEATURES
from taut.tuning.table_model import TableModel

# Parts of the models that `compare` and `tune` fit, which skops leaves to its caller to vouch for.
_TRUSTED = (
    "Tree", "TreePredictor", "CalibratedClassifier", "SigmoidCalibration", "BinMapper",
    "QuantityScaler", "OpenCategoricalNB", "csr_matrix", "csr_array", "dtype", "AdamOptimizer",
    "SGDOptimizer",
)  # fmt: skip
_HOMES = "sklearn.", "taut.tuning.", "scipy.sparse.", "numpy.dtype"


def pack(model: Any) -> dict[str, Any]:
    if isinstance(model, TableModel):
        return pack(model.estimator) | {"schema": model.schema, "dense": model.dense}
    if isinstance(model, TableEncoder):
        check_is_fitted(model)
        return {"encoder": model.get_params(), "schema": model.schema_}
    if type(model) is Pipeline:  # step by step, since some may be taut's own
        return {"steps": model.steps}
    try:
        data = skops.io.dumps(model)
    except UnsupportedTypeException as error:
        raise ValueError(f"A model file cannot hold this {type(model).__name__}: {error}") from None
    types = _vouched_for(skops.io.get_untrusted_types(data=data))
    check_indices(model, len(data))
    return {"skops": data, "types": types, "answers": _answers(model)}


def unpack(state: dict[str, Any]) -> Any:
    if "schema" in state and not isinstance(state["schema"], Schema):
        raise ValueError("its table has no schema")
    if "encoder" in state:
        return TableEncoder.from_schema(state["schema"]).set_params(**state["encoder"])
    model = _pipeline(state["steps"]) if "steps" in state else _estimator(state)
    return TableModel(state["schema"], model, bool(state["dense"])) if "schema" in state else model


def _pipeline(steps: list[tuple[str, Any]]) -> Pipeline:
    are_steps = (type(name) is str and (hasattr(s, "fit") or s in (None, "passthrough")) for name, s in steps)
    if not steps or not all(are_steps):
        raise ValueError("a step of its pipeline is no estimator")
    return Pipeline(steps)


def _estimator(state: dict[str, Any]) -> Any:
    data, answers = state["skops"], state.get("answers")
    with zipfile.ZipFile(io.BytesIO(data)) as inner:  # skops does not compress, and has no limit of its own
        if sum(member.file_size for member in inner.infolist()) > len(data):
            raise ValueError("its estimator unpacks to more than was stored")
    types = state["types"] if "types" in state else skops.io.get_untrusted_types(data=data)
    model = skops.io.loads(data, trusted=_vouched_for(types))  # it refuses any type that is not listed
    check_indices(model, len(data))
    if hasattr(model, "get_params"):
        model.get_params()  # fails if one was lost
    if answers and _answers(model) != answers:
        raise ValueError(f"its {type(model).__name__} no longer predicts")
    return model


def _answers(model: Any) -> list[str]:
    """The methods that work on a row of zeros. Those that did before saving must do so after loading."""
    width = getattr(model, "n_features_in_", 0)
    methods = [name for name in ("predict", "predict_proba", "transform") if hasattr(model, name)]
    return [name for name in methods if 0 < width <= MAX_FEATURES and _works(getattr(model, name), width)]


def _works(method: Any, width: int) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            result = method(np.zeros((1, width)))
        return not (isinstance(result, np.ndarray) and result.dtype.kind == "f" and np.isnan(result).any())
    except Exception:
        return False


def _vouched_for(types: list[str]) -> list[str]:
    for name in types:
        if not name.startswith(_HOMES) or name.rpartition(".")[2].strip("_") not in _TRUSTED:
            raise ValueError(f"A model file holds no code, so it cannot hold {name}.")
    return types
