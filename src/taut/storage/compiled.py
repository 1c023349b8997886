"""scikit-learn's compiled code follows indices and sizes unchecked, so a damaged model could crash Python.

Public attributes do not show all that it follows: an SVM predicts from hidden copies of them, and neighbours
and histogram boosters keep their arrays out of sight. So this file, alone in taut, knows private names. It
looks for them among the entries that were stored, and passes over any that is absent. A release that renames
one thus loses that check, which a test reports, but still loads sound files. A file that lacks an entry which
the release does use fails in Python, before any compiled code runs.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import cluster, ensemble, neighbors, svm

_COUNTS = "n_outputs_", "n_classes_", "n_trees_per_iteration_"
_SVMS = svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR, svm.OneClassSVM
_BOOSTERS = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
_NEIGHBOURS = neighbors.KNeighborsClassifier, neighbors.RadiusNeighborsClassifier
_NODE_FIELDS = "left", "right", "feature_idx", "is_leaf", "is_categorical"


def check_indices(model: Any, n_bytes: int) -> None:
    """Refuse a model, stored in `n_bytes`, whose prediction would read or allocate beyond what it holds."""
    for part, width in _parts(model, 0, set()):
        counts = [vars(part).get(name) for name in _COUNTS] if hasattr(part, "__dict__") else []
        if any(np.max(count) > n_bytes for count in counts if count is not None) or not _is_sound(
            part, width
        ):
            raise ValueError(f"a {type(part).__name__} in it is damaged")


def _parts(value: Any, width: int, seen: set[int]) -> Iterator[tuple[Any, int]]:
    """Every object inside `value`, with the number of columns that the nearest estimator around it takes."""
    if id(value) in seen or isinstance(value, str | int | float | None):
        return
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        inside: Any = value.flat if value.dtype == object else ()
    elif isinstance(value, list | tuple | dict):
        inside = value.values() if isinstance(value, dict) else value
    else:
        attributes = getattr(value, "__dict__", {})
        inside, width = attributes.values(), attributes.get("n_features_in_", width)
        yield value, width
    for part in inside:
        yield from _parts(part, width, seen)


def _have_shapes(model: Any, shapes: dict[str, tuple[int, ...]]) -> bool:
    """Whether those of these entries that were stored have these shapes, and hold every cell if sparse."""
    found = [(vars(model)[name], shape) for name, shape in shapes.items() if name in vars(model)]
    return all(entry.shape == shape and entry.size == math.prod(shape) for entry, shape in found)


def _is_sound(part: Any, width: int) -> bool:
    if sparse.issparse(part) and part.format in ("csr", "csc"):
        part.check_format(full_check=True)
        return bool((np.diff(part.indptr) >= 0).all())  # which SciPy skips if the last is negative
    if type(part).__name__ == "Tree":
        left, right, leaf = part.children_left, part.children_right, part.children_left == -1
        return part.node_count == part.capacity and _leads_to_leaves(left, right, part.feature, leaf, width)
    if (nodes := _histogram_nodes(part)) is not None:
        return _nodes_are_sound(nodes, width)
    if not hasattr(part, "n_features_in_"):  # not fitted, so that it refuses to predict
        return not isinstance(part, _SVMS + _BOOSTERS) or not any(name[-1] == "_" for name in vars(part))
    if isinstance(part, _SVMS):
        return _svm_is_sound(part, width)
    if isinstance(part, _BOOSTERS):
        return _booster_is_sound(part, width)
    if isinstance(part, _NEIGHBOURS):
        return _neighbours_are_sound(part, width)
    if isinstance(part, cluster.KMeans | cluster.MiniBatchKMeans):
        return part.cluster_centers_.shape[1:] == (width,) and len(part.cluster_centers_) > 0
    return True


def _leads_to_leaves(left: Any, right: Any, column: Any, leaf: Any, width: int) -> bool:
    below = (np.minimum(left, right) > np.arange(len(left))) & (np.maximum(left, right) < len(left))
    return len(left) > 0 and bool((leaf.astype(bool) | (below & (column >= 0) & (column < width))).all())


def _histogram_nodes(part: Any) -> Any:
    return vars(part).get("nodes") if type(part).__name__ == "TreePredictor" else None


def _nodes_are_sound(nodes: Any, width: int) -> bool:
    if not set(_NODE_FIELDS) <= set(nodes.dtype.names):  # compiled code would read them under any name
        fresh = ensemble.HistGradientBoostingRegressor(max_iter=1).fit([[0], [1]], [0, 1])
        found = (_histogram_nodes(part) for part, _ in _parts(fresh, 0, set()))
        return any(own is not None and own.dtype == nodes.dtype for own in found)
    left, right, column, leaf, is_categorical = (nodes[name] for name in _NODE_FIELDS)
    if is_categorical.any():
        raise ValueError("A model file cannot hold a booster with categorical splits.")
    return _leads_to_leaves(left, right, column, leaf, width)


def _neighbours_are_sound(model: Any, width: int) -> bool:
    codes, rows, count = vars(model).get("_y"), vars(model).get("_fit_X"), model.n_samples_fit_
    has_codes = codes is None or (len(codes) == count and 0 <= codes.min() <= codes.max() < count)
    return has_codes and (rows is None or rows.shape == (count, width))


def _booster_is_sound(model: Any, width: int) -> bool:
    n_classes, trees = getattr(model, "n_classes_", 1), model.estimators_
    return (
        trees.shape[1] == model.n_trees_per_iteration_ == (n_classes if n_classes > 2 else 1)
        and len(getattr(model.init_, "class_prior_", range(n_classes))) == n_classes
        and all(type(tree.tree_).__name__ == "Tree" and tree.n_features_in_ == width for tree in trees.flat)
    )


def _svm_is_sound(model: Any, width: int) -> bool:
    stored, n_vectors = vars(model), len(model.support_)
    n_classes = len(model.classes_) if hasattr(model, "classes_") else 2
    pairs = n_classes * (n_classes - 1) // 2
    asked = stored.get("_effective_probability", stored.get("probability"))
    has_probabilities = asked not in (False, None, "deprecated") or np.size(stored.get("_probA", ())) > 0
    hidden = {"_dual_coef_": (n_classes - 1, n_vectors), "_intercept_": (pairs,), "_n_support": (n_classes,)}
    hidden |= dict.fromkeys(["_probA", "_probB"], (pairs if has_probabilities else 0,))
    if model.kernel == "precomputed":
        has_vectors = bool(((model.support_ >= 0) & (model.support_ < width)).all())
    else:
        has_vectors = model.support_vectors_.shape == (n_vectors, width)
    counts = model.n_support_ if hasattr(model, "classes_") else np.array([n_vectors])
    return has_vectors and _have_shapes(model, hidden) and counts.min() >= 0 and counts.sum() == n_vectors
