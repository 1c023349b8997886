"""Scores as sums over partitions."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from taut.distributed.blocks import Block
from taut.distributed.passes import Passes, Request
from taut.distributed.problem import View
from taut.linear.scoring import score_rows
from taut.selection import Metric, Score
from taut.selection.metrics import HOLD_OUT_PARTS, mean_and_se
from taut.solver.problem import Fits
from taut.support.types import Array


@dataclass
class _Sums:
    """Rows take turns among some parts. Each part has a line: its weight, then each model's total loss."""

    count: int
    lines: Array

    def __add__(self, later: "_Sums") -> "_Sums":
        return _Sums(self.count + later.count, self.lines + np.roll(later.lines, self.count, axis=0))


def _sums(view: View, fits: Fits, metric: Metric, n_parts: int, block: Block) -> _Sums:
    chosen = np.flatnonzero(block.within(view.rows) & (block.rows.weights > 0))
    design = block.near_zero(view.schema).standardized(view.scaling)
    lines = np.zeros((n_parts, len(fits.alphas) + 1))
    for part, line in enumerate(lines[: len(chosen)]):
        rows = block.rows.take(some := chosen[part::n_parts])
        rows = rows._replace(y=rows.y - view.y_shift) if view.family.is_location else rows
        taken = design if len(some) == design.n_rows else design.take_rows(some)
        value, weight, _ = score_rows(taken, rows, view.family, fits, view.y_shift, metric, False)
        line[0], line[1:] = weight, weight * value
    return _Sums(len(chosen), lines)


def score_by_pass(passes: Passes, view: View, fits: Fits, metric: Metric, only_fold: bool) -> Score:
    """On the rows of `view`, some of which have weight. The `only_fold` finds an SE within itself."""
    request = Request(partial(_sums, view, fits, metric, HOLD_OUT_PARTS if only_fold else 1))
    lines = passes.ask(request).lines
    weights, totals = lines[lines[:, 0] > 0, 0], lines[lines[:, 0] > 0, 1:]
    value, se = mean_and_se(totals / weights[:, None], weights)
    return Score(value, float(weights.sum()), se if only_fold else None)
