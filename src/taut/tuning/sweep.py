"""Cross-validating a table of settings: one line along the path for each setting of the others."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from taut.selection import Curve, Fold, Metric, Score
from taut.support.progress import task
from taut.support.threads import free_threads
from taut.support.types import Array
from taut.tuning.ahead import Ahead
from taut.tuning.knob import Knob
from taut.tuning.scoring import FoldScorer, Outcome, Stretch
from taut.tuning.workers import spread_work


class Cell(NamedTuple):
    """One full setting's result on every fold."""

    settings: dict[str, Any]
    held_out: list[Score]
    train: Array
    failure: Exception | None


@dataclass
class Line:
    """The path along `knob`, with the other regularizers at `settings`."""

    settings: dict[str, Any]
    knob: Knob
    values: list[Any]
    cells: list[Cell] = field(default_factory=list)  # for the values scored so far
    resume: dict[int, Any] = field(default_factory=dict)  # by fold

    def stretches(self) -> list[list[int]]:
        """The positions still to score, grouped by the fit that yields them."""
        regularizer, todo = self.knob.regularizer, range(len(self.cells), len(self.values))
        together = [i for i in todo if regularizer.shortcut and regularizer.accepts(self.values[i])]
        return ([together] if together else []) + [[i] for i in todo if i not in together]

    def stretch(self, positions: list[int], fold: int, prefix: str) -> Stretch:
        regularizer, values = self.knob.regularizer, [self.values[i] for i in positions]
        settings = {name.removeprefix(prefix): value for name, value in self.settings.items()}
        shortcut = regularizer.shortcut if regularizer.accepts(values[0]) else None
        return Stretch(
            settings, self.knob.param.removeprefix(prefix), values, shortcut, self.resume.get(fold)
        )

    def record(self, outcomes: list[tuple[list[int], list[Outcome]]]) -> None:
        cells = {}
        for positions, by_fold in outcomes:
            self.resume = {fold: outcome.resume for fold, outcome in enumerate(by_fold)}
            for k, position in enumerate(positions):
                scores = [outcome.held_out for outcome in by_fold]
                cells[position] = Cell(
                    {**self.settings, self.knob.param: self.values[position]},
                    [Score(s.value[k], s.weight, None if s.se is None else s.se[k]) for s in scores],
                    np.array([outcome.train[k] for outcome in by_fold]),
                    next((outcome.failures[k] for outcome in by_fold if k in outcome.failures), None),
                )
        self.cells += [cells[position] for position in sorted(cells)]


def curve_fields(cells: list[Cell], metric: Metric) -> dict[str, Any]:
    """What a `Curve` holds of `cells`. One that failed on any fold has no mean."""
    scores = [
        Score(np.array([s.value for s in fold]), fold[0].weight, np.array([s.se for s in fold], float))
        for fold in zip(*(cell.held_out for cell in cells), strict=True)
    ]
    failed = np.array([cell.failure is not None for cell in cells])
    training = [
        Score(train, s.weight) for train, s in zip(np.array([c.train for c in cells]).T, scores, strict=True)
    ]
    blank = {"param": "", "values": np.arange(len(cells)), "metric": metric}
    fields = vars(
        Curve.from_scores(scores, train=Curve.from_scores(training, train=None, **blank).mean, **blank)
    )
    return fields | {name: np.where(failed, np.nan, fields[name]) for name in ("mean", "se", "train")}


def best_of(cells: list[Cell], metric: Metric) -> int:
    """The position of the best cell; 0 if none has a score."""
    curve = Curve(**curve_fields(cells, metric))
    return curve.index("best") if np.isfinite(curve.mean).any() else 0


def _call(job: Any) -> Any:
    return job()


def score_lines(lines: list[Line], scorer: FoldScorer, folds: list[Fold], ahead: Ahead | None = None) -> None:
    """Score what is new in `lines`."""
    work = [(line, positions) for line in lines for positions in line.stretches()]
    cores, regularizer = free_threads(), lines[0].knob.regularizer
    # Each job fits the Pipeline's earlier steps, so then a fold is divided only to fill idle cores.
    shares = max(cores // len(folds), 1) if scorer.split.steps else cores // math.gcd(cores, len(folds))
    shares, prefix = min(shares, len(work)), scorer.split.prefix
    jobs = [
        partial(scorer, fold, [line.stretch(at, number, prefix) for line, at in work[share::shares]])
        for number, fold in enumerate(folds)
        for share in range(shares)
    ]
    with task(f"Tuning {lines[0].knob.param}", len(jobs)) as advance:
        run = partial(spread_work, _call, releases_gil=regularizer.releases_gil, done=lambda: advance(1))
        left_over = len(jobs) % cores
        if ahead and len(work) == 1 and 0 < left_over < len(jobs):
            by_job = run(jobs[:-left_over])
            guess = ahead.job(lines[0].values, [outcome.held_out for (outcome,) in by_job])
            ahead.models, *rest = run([guess, *jobs[-left_over:]])
            by_job += rest
        else:
            by_job = run(jobs)
    for line in lines:
        line.record([
            (positions, [outcomes[i // shares] for outcomes in by_job[i % shares :: shares]])
            for i, (owner, positions) in enumerate(work)
            if owner is line
        ])  # fmt: skip
