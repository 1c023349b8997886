"""The options that describe a penalized linear model."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated, Any

from taut.cli.grouping import flag
from taut.cli.options import Names, option
from taut.support.errors import unknown

CRITERIA = ("aic", "bic", "gcv", "loo", "evidence")

_FLAGS = {"nonnegative": "--signed"}
_FAMILIES = "gaussian, binomial, multinomial, poisson, gamma, tweedie, huber, hinge, squared_hinge or cox."
_PENALTIES = (
    "lasso (default), ridge, elastic_net, group_lasso, relaxed_lasso, adaptive_lasso, garrote, mcp, scad, "
    "lq or none."
)


def _main(help: str, metavar: str) -> Any:
    return option("Model", help, metavar)


def _detail(help: str, metavar: str | None = "X", *flags: str) -> Any:
    return option("Model details", help, metavar, *flags)


@dataclass(frozen=True, kw_only=True)
class Model:
    family: Annotated[str | None, _main(f"{_FAMILIES} Default: as the target suggests.", "NAME")] = None
    penalty: Annotated[str | None, _main(_PENALTIES, "NAME")] = None
    alpha: Annotated[
        str, _main(f"The strength, or how to choose it: cv (default), {', '.join(CRITERIA)}.", "A")
    ] = "cv"
    budget: Annotated[float | None, _main("Limit the coefficients' size, in place of --alpha.", "S")] = None
    cost: Annotated[Names, _main("The cost of one kind of mistake; others cost 1.", "TRUE:SAID=X")] = None
    l1_ratio: Annotated[str | None, _detail("The lasso's share; or several, for CV to choose.", "X,...")] = (
        None
    )
    q: Annotated[float | None, _detail("The exponent of lq.")] = None
    gamma: Annotated[float | None, _detail("The shape of mcp, scad or adaptive_lasso.")] = None
    blend: Annotated[float | None, _detail("The lasso's share in relaxed_lasso (default: by CV).")] = None
    first_alpha: Annotated[
        float | None, _detail("Ridge strength of a garrote's or adaptive lasso's start.")
    ] = None
    signed: Annotated[bool, _detail("Let the garrote's factors be negative.", None, "--signed")] = False
    power: Annotated[float | None, _detail("Tweedie's variance power, from 1 to 2.")] = None
    delta: Annotated[float | None, _detail("Where Huber's loss turns linear, in the target's units.")] = None
    ties: Annotated[str | None, _detail("For Cox.", "efron|breslow")] = None
    grouped: Annotated[
        bool | None,
        _detail("A column enters for all classes or targets, or none.", None, "--grouped/--ungrouped"),
    ] = None
    bounds: Annotated[Names, _detail("Limit coefficients; 0: keeps them positive.", "[COLUMN=]LOW:HIGH")] = (
        None
    )
    penalty_factor: Annotated[Names, _detail("Scale one column's penalty; 0 frees it.", "COLUMN=X")] = None
    alphas: Annotated[int | None, _detail("How many values the grid has (default 100).", "N")] = None
    alpha_min_ratio: Annotated[float | None, _detail("Where the grid ends, as a share of its start.")] = None
    no_standardize: Annotated[
        bool, _detail("Penalize in the columns' own units.", None, "--no-standardize")
    ] = False
    no_intercept: Annotated[bool, _detail("Fit no intercept.", None, "--no-intercept")] = False
    no_assess: Annotated[
        bool, option("Validation", "Skip the held-out error and the verdict.", None, "--no-assess")
    ] = False
    tol: Annotated[float, _detail("The certificate to reach (default 1e-6).")] = 1e-6

    def strength(self) -> float | str:
        """A given alpha, or the way to find one: "cv", "budget" or a criterion."""
        if self.budget is not None:
            if self.alpha != "cv":
                raise ValueError("Give --alpha or --budget, not both.")
            return "budget"
        if self.alpha.lower() in ("cv", *CRITERIA):
            return self.alpha.lower()
        try:
            alpha = float(self.alpha)
        except ValueError:
            raise unknown("--alpha", self.alpha, ("cv", *CRITERIA, "a number")) from None
        if not 0 <= alpha < math.inf:
            raise ValueError(f"--alpha must be zero or positive, not {self.alpha}.")
        if self.alphas is not None or self.alpha_min_ratio is not None:
            raise ValueError(
                "--alphas and --alpha-min-ratio describe a grid, which a given --alpha does not use."
            )
        return alpha

    def arguments(self, suggested_family: str) -> dict[str, Any]:
        """What `fit_path` takes, but for the data."""
        from taut.families import resolve_family
        from taut.penalties import resolve_penalty

        ratios = [_number(part, "--l1-ratio") for part in self.l1_ratio.split(",")] if self.l1_ratio else None
        penalty = resolve_penalty(self.penalty or ("elastic_net" if ratios else "lasso"))
        of_family = {name: getattr(self, name) for name in ("power", "delta", "ties", "grouped")}
        of_penalty = {name: getattr(self, name) for name in ("q", "gamma", "blend", "first_alpha")}
        of_penalty["l1_ratio"] = ratios[0] if ratios and len(ratios) == 1 else ratios
        of_penalty["nonnegative"] = False if self.signed else None
        factors = [_named(text, "--penalty-factor", "COLUMN=X") for text in self.penalty_factor or ()]
        return {
            "family": _with_options(resolve_family(self.family or suggested_family), "family", of_family),
            "penalty": _with_options(penalty, "penalty", of_penalty),
            "alphas": 100 if self.alphas is None else self.alphas,
            "alpha_min_ratio": self.alpha_min_ratio,
            "penalty_factor": {name: _number(x, "--penalty-factor") for name, x in factors} or None,
            "bounds": self._bounds(),
            "standardize": not self.no_standardize,
            "fit_intercept": not self.no_intercept,
            "tol": self.tol,
        }

    def _bounds(self) -> Any:
        bounds = {}
        for text in self.bounds or ():
            name, _, span = text.rpartition("=")
            if span.count(":") != 1 or (not name and len(self.bounds or ()) > 1):
                raise ValueError(
                    f"--bounds takes one LOW:HIGH, or COLUMN=LOW:HIGH for each column, not {text!r}."
                )
            bounds[name] = tuple(_number(end, "--bounds") if end else None for end in span.split(":"))
        return bounds.get("", bounds or None)

    def costs(self, classes: list[str]) -> list[list[float]] | None:
        """The matrix whose entry (i, j) is the cost of saying class j when the truth is class i."""
        if not self.cost:
            return None
        matrix = [[float(true != said) for said in classes] for true in classes]
        places = {
            f"{true}:{said}".lower(): (i, j)
            for i, true in enumerate(classes)
            for j, said in enumerate(classes)
        }
        for text in self.cost:
            pair, cost = _named(text, "--cost", "TRUE:SAID=X")
            if pair.lower() not in places:
                raise unknown("pair of classes", pair, places)
            i, j = places[pair.lower()]
            matrix[i][j] = _number(cost, "--cost")
        return matrix


def _with_options(default: Any, kind: str, options: dict[str, Any]) -> Any:
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - {field.name for field in dataclasses.fields(default) if field.init}:
        raise ValueError(f"{_FLAGS.get(name, flag(name))} has no meaning for the {default.name} {kind}.")
    return dataclasses.replace(default, **given)


def _named(text: str, option: str, form: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise ValueError(f"{option} takes {form}, not {text!r}.")
    return name, value


def _number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{option} needs a number where it has {text!r}.") from None
