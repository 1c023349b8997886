"""scikit-learn's compiled code follows indices and sizes unchecked, so a damaged model could crash Python."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import cluster, ensemble, neighbors, svm

_COUNTS = "n_outputs_", "n_classes_", "n_trees_per_iteration_"
_SVMS = svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR, svm.OneClassSVM
_BOOSTERS = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
_NEIGHBOURS = neighbors.KNeighborsClassifier, neighbors.RadiusNeighborsClassifier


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


def _state(part: Any) -> dict[str, Any]:
    """What was stored of `part`, by name without underscores. Of two twins, the hidden one predicts."""
    stored = getattr(part, "__dict__", {})
    return {
        name.strip("_"): stored[name] for name in sorted(stored, reverse=True) if stored[name] is not None
    }


def _is_sound(part: Any, width: int) -> bool:
    if sparse.issparse(part) and part.format in ("csr", "csc"):
        part.check_format(full_check=True)
        return bool((np.diff(part.indptr) >= 0).all())  # which SciPy skips if the last is negative
    if type(part).__name__ == "Tree":
        left, right, leaf = part.children_left, part.children_right, part.children_left == -1
        return part.node_count == part.capacity and _leads_to_leaves(left, right, part.feature, leaf, width)
    if type(part).__name__ == "TreePredictor":
        if part.nodes["is_categorical"].any():
            raise ValueError("A model file cannot hold a booster with categorical splits.")
        nodes = part.nodes
        return _leads_to_leaves(nodes["left"], nodes["right"], nodes["feature_idx"], nodes["is_leaf"], width)
    if not hasattr(part, "n_features_in_"):  # not fitted, so that it refuses to predict
        return not isinstance(part, _SVMS + _BOOSTERS) or not any(name[-1] == "_" for name in vars(part))
    if isinstance(part, _SVMS):
        return _svm_is_sound(part, width)
    if isinstance(part, _BOOSTERS):
        return _booster_is_sound(part, width)
    if isinstance(part, _NEIGHBOURS):
        codes, rows = _state(part)["y"], _state(part)["fit_X"]
        return rows.shape == (len(codes), width) and 0 <= codes.min() <= codes.max() < len(codes)
    if isinstance(part, cluster.KMeans | cluster.MiniBatchKMeans):
        return part.cluster_centers_.shape[1:] == (width,) and len(part.cluster_centers_) > 0
    return True


def _leads_to_leaves(left: Any, right: Any, column: Any, leaf: Any, width: int) -> bool:
    below = (np.minimum(left, right) > np.arange(len(left))) & (np.maximum(left, right) < len(left))
    return len(left) > 0 and bool((leaf.astype(bool) | (below & (column >= 0) & (column < width))).all())


def _booster_is_sound(model: Any, width: int) -> bool:
    n_classes, trees = getattr(model, "n_classes_", 1), model.estimators_
    return (
        trees.shape[1] == model.n_trees_per_iteration_ == (n_classes if n_classes > 2 else 1)
        and len(getattr(model.init_, "class_prior_", range(n_classes))) == n_classes
        and all(type(tree.tree_).__name__ == "Tree" and tree.n_features_in_ == width for tree in trees.flat)
    )


def _svm_is_sound(model: Any, width: int) -> bool:
    state, n_vectors = _state(model), len(model.support_)
    n_classes = len(model.classes_) if hasattr(model, "classes_") else 2
    pairs, counts = n_classes * (n_classes - 1) // 2, state["n_support"]
    has_probabilities = state.get("effective_probability", model.probability)
    if model.kernel == "precomputed":
        has_vectors = bool(((model.support_ >= 0) & (model.support_ < width)).all())
    else:
        has_vectors = model.support_vectors_.shape == (n_vectors, width)
    return (
        has_vectors
        and state["dual_coef"].shape == (n_classes - 1, n_vectors)
        and state["dual_coef"].size == (n_classes - 1) * n_vectors  # if sparse, it must store every entry
        and state["intercept"].shape == (pairs,)
        and state["probA"].shape == state["probB"].shape == (pairs if has_probabilities else 0,)
        and counts.shape == (n_classes,)
        and (not hasattr(model, "classes_") or (counts.min() >= 0 and counts.sum() == n_vectors))
    )
