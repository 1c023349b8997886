"""Models as JSON, with their arrays and other bytes kept beside it."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from taut.storage.kinds import KINDS
from taut.storage.records import check_record, record_class

_ARRAY_KINDS = "biufUSMm"  # never objects, whose bytes would be pointers
_RESULTS = dict.fromkeys(["Path", "PathCurve"], "one of its solutions")
_RESULTS |= dict.fromkeys(["TunedCurve", "Surface", "Comparison"], "its .estimator")


class UnknownTypeError(ValueError):
    """The file names a type that this version of taut lacks."""


def to_json(value: Any, store: Callable[[bytes], str]) -> Any:
    """`value` as JSON, in which every object has a `type`. `store` keeps bytes and returns their name."""

    def each(values: Any) -> list[Any]:
        return [item if type(item) is str else to_json(item, store) for item in values]

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | range):
        return {"type": "tuple", "items": each(value)}
    if isinstance(value, Mapping):
        return {"type": "dict", "keys": each(value), "values": each(value.values())}
    if isinstance(value, bytes):
        return {"type": "bytes", "member": store(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        return {
            "type": "array",
            "dtype": value.dtype.str,
            "shape": value.shape,
            "member": store(value.tobytes()),
        }
    if isinstance(value, np.ndarray):
        return {"type": "objects", "shape": value.shape, "items": each(value.flat)}
    return _instance_to_json(value, store)


def _instance_to_json(value: Any, store: Callable[[bytes], str]) -> dict[str, Any]:
    cls = type(value)
    if dataclasses.is_dataclass(value) and record_class(cls.__name__) is cls:
        fields = {f.name: to_json(getattr(value, f.name), store) for f in dataclasses.fields(value) if f.init}
        return {"type": cls.__name__, "fields": fields}
    for name, kind in KINDS.items():
        if f"{cls.__module__}.{cls.__name__}".startswith(kind.prefix):
            return {"type": name, "state": to_json(import_module(kind.module).pack(value), store)}
    if cls.__name__ in _RESULTS:
        raise ValueError(f"A {cls.__name__} is not one model. Save {_RESULTS[cls.__name__]}.")
    raise ValueError(f"A model file holds no code, so it cannot hold a {cls.__name__}.")


def from_json(node: Any, fetch: Callable[[str], bytes]) -> Any:
    """The inverse of `to_json`."""
    if isinstance(node, list):
        return [item if type(item) is str else from_json(item, fetch) for item in node]
    if not isinstance(node, dict):
        return node
    match node["type"]:
        case "float":
            return float(node["value"])
        case "tuple":
            return tuple(from_json(node["items"], fetch))
        case "dict":
            return dict(zip(from_json(node["keys"], fetch), from_json(node["values"], fetch), strict=True))
        case "bytes":
            return fetch(node["member"])
        case "array":
            if (dtype := np.dtype(node["dtype"])).kind not in _ARRAY_KINDS:
                raise ValueError(f"an array cannot have dtype {dtype}")
            return np.frombuffer(bytearray(fetch(node["member"])), dtype).reshape(node["shape"])
        case "objects":
            return np.fromiter(from_json(node["items"], fetch), object).reshape(node["shape"])
        case name if name in KINDS:
            return import_module(KINDS[name].module).unpack(from_json(node["state"], fetch))
    if (cls := record_class(node["type"])) is None:
        raise UnknownTypeError(node["type"])
    check_record(record := cls(**{name: from_json(field, fetch) for name, field in node["fields"].items()}))
    return record
