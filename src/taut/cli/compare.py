"""`taut compare`."""

from dataclasses import dataclass
from typing import Annotated

from taut.cli.options import Outputs, Source, Validation
from taut.cli.output import publish
from taut.cli.parsing import Names


@dataclass(frozen=True, kw_only=True)
class Contest:
    section = "Models"
    budget: Annotated[float, "SECONDS", "Skip what would end later (default 600)."] = 600
    model: Annotated[Names, "NAME", "Try only these, such as lasso,forest."] = ()
    task: Annotated[str | None, "classification|regression", "Default: as the target suggests."] = None


def compare(source: Source, validation: Validation, outputs: Outputs, contest: Contest) -> None:
    """Tune linear models, naive Bayes, a tree, an SVM, a forest and a booster, and recommend one."""
    outputs.check(source.file)
    for name in ("time", "event", "start", "strata", "offset", "exposure"):
        if getattr(source, name):
            raise ValueError(
                f"compare takes no --{name}, since only linear models could use it. Try taut fit."
            )
    if not contest.budget > 0:
        raise ValueError(f"--budget must be a positive number of seconds, not {contest.budget:g}.")
    from taut import diagnosis
    from taut.cli.dataset import load_dataset
    from taut.report.comparison import ComparisonResult

    data = load_dataset(source)
    suggested = "classification" if data.family in ("binomial", "multinomial") else "regression"
    found = diagnosis.compare(
        data.X,
        data.y,
        task=contest.task or suggested,
        models=[name.strip() for names in contest.model for name in names.split(",")] or None,
        cv=validation.cv(5),
        metric=validation.metric,
        rule=validation.rule,
        time_budget=contest.budget,
        sample_weight=data.weights,
        groups=data.groups,
        encoding=data.encoding,
        n_jobs=validation.jobs,
        random_state=validation.seed,
    )
    found.notes[:0] = data.notes
    publish(outputs, found.estimator, data.metadata, ComparisonResult(found, data.targets[0]), source.file)
