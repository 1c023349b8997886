"""`taut compare`."""

from typing import TYPE_CHECKING, Annotated, Any

from taut.cli.grouping import grouped
from taut.cli.options import Names, Outputs, Source, Validation, option
from taut.cli.output import command_line, publish

if TYPE_CHECKING:
    from taut.diagnosis import Comparison


@grouped
def compare(
    source: Source,
    validation: Validation,
    outputs: Outputs,
    budget: Annotated[float, option("Models", "Skip what would end later (default 600).", "SECONDS")] = 600,
    model: Annotated[Names, option("Models", "Try only these, such as lasso,forest.", "NAME")] = None,
    task: Annotated[
        str | None, option("Models", "Default: as the target suggests.", "classification|regression")
    ] = None,
) -> None:
    """Tune linear models, naive Bayes, a tree, an SVM, a forest and a booster, and recommend one."""
    from taut import diagnosis
    from taut.cli.dataset import load_dataset

    outputs.check(source.file)
    for name in ("time", "event", "strata", "offset", "exposure"):
        if getattr(source, name):
            raise ValueError(
                f"compare takes no --{name}, since only linear models could use it. Try taut fit."
            )
    if not budget > 0:
        raise ValueError(f"--budget must be a positive number of seconds, not {budget:g}.")
    data = load_dataset(source)
    result = diagnosis.compare(
        data.X,
        data.y,
        task=task or ("classification" if data.family in ("binomial", "multinomial") else "regression"),
        models=model and [name.strip() for names in model for name in names.split(",")],
        cv=validation.cv(5),
        metric=validation.metric,
        rule=validation.rule,
        time_budget=budget,
        sample_weight=data.weights,
        groups=data.groups,
        encoding=data.encoding,
        n_jobs=validation.jobs,
        random_state=validation.seed,
    )
    result.notes[:0] = data.notes

    def page() -> str:
        from taut.report.comparison import comparison_page

        return comparison_page(result, data.targets[0], source.file.name, command_line())

    publish(
        outputs,
        model=result.estimator,
        metadata=data.metadata,
        page=page,
        record=_record(result),
        summary=result.summary(),
    )


def _record(result: "Comparison") -> dict[str, Any]:
    models = [
        {key: value for key, value in vars(entry).items() if key not in ("estimator", "curve")}
        for entry in result.models.values()
    ]
    return {"verdict": result.verdict, **vars(result), "metric": result.metric.name, "models": models}
