"""The folds of partitioned data: surveyed together, then trained and scored in shared passes."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.distributed import robust
from taut.distributed.blocks import Subset, settle
from taut.distributed.passes import LARGEST_RESULT, Passes
from taut.distributed.problem import PartitionedProblem, View
from taut.distributed.scoring import score_by_pass
from taut.distributed.splits import Splits
from taut.distributed.survey import Findings, Part, Survey, Tally
from taut.families import Huber
from taut.linear.data import Result, Validation
from taut.selection import Metric, Score
from taut.solver.moments import MomentProblem
from taut.solver.problem import LARGEST_GRAM, Fits
from taut.solver.training import Scaling, Training
from taut.tables.learning import learn, merge

if TYPE_CHECKING:
    from taut.distributed.data import PartitionedData
    from taut.distributed.partitions import Partitions
    from taut.tables import Schema


class PartitionedValidation(Validation):
    folds = None

    def __init__(self, data: "PartitionedData", splits: Splits, labels: "Partitions") -> None:
        self.data, self.splits, self.n_folds = data, splits, len(splits.folds)
        self._raw = data.dealt(labels, splits.deal)
        self.schema: Schema | None = None
        self.refilling: dict[int, Schema] = {}  # folds that fill gaps with means of their own
        self.lacking: dict[int, Any] = {}  # for each fold, the columns that its rows would not have made
        found = self._survey_frame() if data.is_frame else self._survey()
        self.tallies = found.tallies
        self.total = self._tally(splits.whole, None, "y")
        blocks = self._raw.map(partial(settle, self.schema, bool(self.refilling)))
        self.passes = Passes(blocks, found.nbytes, repeated=self.total.moments is None)

    def _survey(self, profiled: dict[Any, Any] | None = None) -> Findings:
        data, schema, cells = self.data, self.schema, self.splits.cells
        width, parts = data.width if schema is None else len(schema.feature_names), list(map(Part, cells))
        apart = [Part(rows, fold) for fold in self.refilling for rows in self.splits.folds[fold]]
        is_linear = schema is None or not schema.interactions  # in the fills, so that moments can be recoded
        with_moments = (
            data.family.is_quadratic
            and (width + 1) * data.n_responses <= LARGEST_GRAM
            and 8 * len(parts if is_linear else parts + apart) * width**2 <= LARGEST_RESULT
        )
        parts += [] if with_moments and is_linear else apart
        profiled = profiled or {}
        sources = profiled.get(None, [column.source for column in schema.columns] if schema else [])
        survey = Survey(
            data.family, 0 if data.classes is None else len(data.classes), with_moments,
            parts if width else [], schema, sources, self.refilling, profiled,
        )  # fmt: skip
        return self._raw.map(survey.of_partition).reduce(Findings.merge)

    def _survey_frame(self) -> Findings:
        """One pass is enough if the first rows showed every level, and there are no gaps to fill."""
        from taut.distributed.frames import encodes_alike, fills, relearned

        def with_profiles(schema: "Schema") -> Findings:
            self.schema, sources = schema, relearned(schema)
            cells = self.splits.cells if self.n_folds and sources else []
            return self._survey({None: plan.sources, **dict.fromkeys(cells, sources)})

        plan, surveyed = self.data.guess
        found = with_profiles(surveyed)
        self.schema = schema = learn(plan, found.profiles[None])
        if not schema.columns:
            raise ValueError(" ".join(["The table has no column to predict from.", *schema.notes]))
        if self.n_folds and not {*relearned(schema)} <= {*relearned(surveyed)}:
            found, surveyed = with_profiles(schema), schema
        for fold, ((dealing, cells), _) in enumerate(self.splits.folds if relearned(schema) else ()):
            profile = merge(found.profiles[Subset(dealing, (cell,))] for cell in cells)
            own = learn(plan, found.profiles[None] | profile)
            self.lacking[fold] = np.setdiff1d(np.arange(len(schema.feature_names)), own.places_in(schema))
            if not fills(own, schema) <= fills(schema, schema):
                self.refilling[fold] = own
        return found if encodes_alike(surveyed, schema) and not self.refilling else self._survey()

    def _merged(self, rows: Subset, fold: int | None) -> Tally | None:
        if Part(rows, fold) in self.tallies:
            return Tally.merge([self.tallies[Part(rows, fold)]])
        tally = Tally.merge([self.tallies[Part(Subset(rows.dealing, (cell,)))] for cell in rows.cells])
        if tally and self.schema and fold in self.refilling:
            return tally.recoded(self.refilling[fold].recoding(self.schema))
        return tally

    def _tally(self, rows: Subset, fold: int | None, which: str) -> Tally:
        tally, classes = self._merged(rows, fold), self.data.classes
        if tally is None:
            raise ValueError(f"{which} has no row with a positive sample_weight.")
        if classes is not None and not tally.classes.all():
            raise ValueError(
                f"{which} has no row of class {classes.tolist()[tally.classes.argmin()]!r} with a positive "
                "weight. Merge or drop so rare a class."
            )
        return tally

    def whole(self) -> Training:
        return self._train_on(self.splits.whole, None, "y")

    def training(self, fold: int) -> Training:
        return self._train_on(self.splits.folds[fold].train, fold, f"The training part of fold {fold + 1}")

    def _train_on(self, rows: Subset, fold: int | None, which: str) -> Training:
        tally, family, centred = self._tally(rows, fold, which), self.data.family, self.data.fit_intercept
        scaling = Scaling.of(tally.mean, np.sqrt(tally.variance), centred)
        if fold in self.lacking:
            scaling.multiplier[self.lacking[fold]] = 0.0
        centre: Any = tally.target if family.is_location else 0.0
        if isinstance(family, Huber):
            centre = robust.median(self.passes, rows)
            if family.delta is None:
                family = family.for_spread(robust.spread(self.passes, rows, centre, tally.weight))
        y_shift = centre if centred else 0.0
        if tally.moments is not None:
            moments = tally.moments._replace(y_mean=tally.target - y_shift)
            return Training(MomentProblem(moments, *scaling[:2], family, None), scaling, y_shift)
        view = View(rows, family, scaling, y_shift, None if fold is None else self.refilling.get(fold))
        return Training(PartitionedProblem(self.passes, view, tally), scaling, y_shift)

    def score(self, fold: int | None, training: Training, fits: Fits, metric: Metric) -> Score:
        rows = self.splits.whole if fold is None else self.splits.folds[fold].test
        family = training.problem.family
        is_loss = metric.name == "deviance" or (metric.name == "mse" and family.is_quadratic)
        tally, only_fold = self._merged(rows, fold), self.n_folds == 1 and fold is not None
        if tally is None:
            return Score(np.full(len(fits.alphas), np.nan), 0.0)
        if is_loss and fold is None:
            return Score(2 * fits.loss, tally.weight)
        if is_loss and tally.moments is not None and not only_fold:
            return Score(tally.moments.squared_error(*training.in_user_units(fits)), tally.weight)
        schema = None if fold is None else self.refilling.get(fold)
        view = View(rows, family, training.scaling, training.y_shift, schema)
        return score_by_pass(self.passes, view, fits, metric, only_fold)

    def map(self, function: Callable[[int], Result]) -> list[Result]:
        return self.passes.in_step(function, self.n_folds)
