"""Harrell's concordance in O(n log n)."""

import numpy as np

from taut.kernels.compile import kernel
from taut.support.types import Array


@kernel
def concordance(time: Array, event: Array, rank: Array, weight: Array) -> tuple[float, float]:
    """The weight of comparable pairs in which the earlier event has the higher risk, and of all of them.

    Rows come latest first, with censored rows ahead of events at the same time. `rank` numbers the
    distinct risks from 1. A Fenwick tree holds the weight, by rank, of the rows that outlived an event.
    """
    n = len(time)
    tree = np.zeros(n + 1)
    agreeing = pairs = outlived = 0.0
    stored = 0
    for i in range(n):
        if event[i] == 0:
            continue
        while stored < i and (time[stored] > time[i] or event[stored] == 0):
            node = rank[stored]
            while node <= n:
                tree[node] += weight[stored]
                node += node & -node
            outlived += weight[stored]
            stored += 1
        for node in (rank[i] - 1, rank[i]):  # averaging the two prefixes counts ties as half
            while node > 0:
                agreeing += weight[i] * tree[node] / 2
                node -= node & -node
        pairs += weight[i] * outlived
    return agreeing, pairs
