"""The smaller trees inside a grown one.

A limit on depth, gain, rows or leaves only stops growth early, and pruning only removes what has grown, so
each value's tree is the top of one large tree.
"""

import itertools
import math
from typing import Any

import numpy as np

from taut.support.types import Array

_LEAF = -1
NESTED = ("max_depth", "min_samples_split", "min_impurity_decrease", "max_leaf_nodes")


def is_nested(model: Any, name: str) -> bool:
    """Whether a refit at any value of `name` would give the top of the largest tree, up to tied splits."""
    if name == "ccp_alpha":
        return True
    # A split that draws random numbers would get other ones after a branch was cut short.
    every_column = model.max_features is None or (
        isinstance(model.max_features, float) and model.max_features == 1
    )
    if not every_column or "Extra" in type(model).__name__ or getattr(model, "splitter", "best") != "best":
        return False
    if model.criterion == "friedman_mse" and name in ("min_impurity_decrease", "max_leaf_nodes"):
        return False  # its gain is not the fall in impurity
    return name in NESTED and (name == "max_leaf_nodes" or not model.max_leaf_nodes)


def overgrown(name: str, values: list[Any], n_rows: int) -> dict[str, Any]:
    """The settings of a tree that contains those of all `values`."""
    limits = _limits(name, values, n_rows)
    return {name: values[int(np.argmin(limits))], "ccp_alpha": 0.0}


def _limits(name: str, values: list[Any], n_rows: int) -> Array:
    """For each value, the least `_room` with which a node is split."""
    if name in ("max_depth", "max_leaf_nodes"):
        return np.array([-np.inf if value is None else -value for value in values], float)
    if name == "min_samples_split":
        return np.array([math.ceil(v * n_rows) if isinstance(v, float) else v for v in values], float)
    return np.array(values, float)


def _room(name: str, tree: Any, risk: Array) -> Array:
    left, right = tree.children_left, tree.children_right
    if name == "max_depth":
        return -tree.compute_node_depths()
    if name == "max_leaf_nodes":  # nodes are numbered in the order of growth, two for each split
        return -(left + 3) // 2
    if name == "min_samples_split":
        return tree.n_node_samples
    return risk - risk[left] - risk[right] + np.finfo(float).eps


def stand_ins(tree: Any, name: str, values: list[Any], ccp_alpha: float, n_rows: int) -> Array:
    """For each value and node of `tree`, the node that predicts in its place: (values, nodes)."""
    left, right = tree.children_left, tree.children_right
    risk = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    limits, depths = _limits(name, values, n_rows), tree.compute_node_depths()
    inner = np.flatnonzero(left != _LEAF)
    inner = inner[np.argsort(depths[inner], kind="stable")]
    edges = [0, *np.flatnonzero(np.diff(depths[inner])) + 1, len(inner)]
    levels = [inner[start:end] for start, end in itertools.pairwise(edges)]
    if name == "ccp_alpha":
        alphas, cut = limits, np.zeros((len(left), len(values)), bool)
    else:
        alphas, cut = np.full(len(values), ccp_alpha), _room(name, tree, risk)[:, None] < limits
    if alphas.any():  # the subtree of least risk + alpha * leaves, from the bottom up
        cost = risk[:, None] + alphas
        for nodes in reversed(levels):
            below = cost[left[nodes]] + cost[right[nodes]]
            cut[nodes] |= (cost[nodes] <= below) & (alphas > 0)
            cost[nodes] = np.where(cut[nodes], cost[nodes], below)
    stand_in = np.repeat(np.arange(len(left), dtype=np.int32)[:, None], len(values), axis=1)
    for nodes in levels:
        for children in (left[nodes], right[nodes]):
            stand_in[children] = np.where(cut[nodes], stand_in[nodes], stand_in[children])
            cut[children] |= cut[nodes]
    return stand_in.T
