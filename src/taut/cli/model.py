"""The options that describe a penalized linear model."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated, Any

from taut.cli.parsing import Names, flag
from taut.support.errors import unknown

_CHOICES = "cv", "aic", "bic", "gcv", "loo", "evidence"
_FLAGS = {"nonnegative": "--signed", "grouped": "--grouped or --ungrouped"}
_FAMILIES = "gaussian, binomial, multinomial, poisson, gamma, tweedie, huber, hinge, squared_hinge or cox."
_PENALTIES = (
    "lasso (default), ridge, elastic_net, group_lasso, relaxed_lasso, adaptive_lasso, garrote, mcp, scad, "
    "lq or none."
)


@dataclass(frozen=True, kw_only=True)
class _Essentials:
    section = "Model"
    family: Annotated[str | None, "NAME", f"{_FAMILIES} Default: as the target suggests."] = None
    penalty: Annotated[str | None, "NAME", _PENALTIES] = None
    alpha: Annotated[str, "A", f"The strength, or how to choose it: {', '.join(_CHOICES)}. Default: cv."] = (
        "cv"
    )
    budget: Annotated[float | None, "S", "Limit the coefficients' size, in place of --alpha."] = None
    max_columns: Annotated[int | None, "N", "Choose among the alphas that use at most N features."] = None
    cost: Annotated[Names, "TRUE:SAID=X", "The cost of one kind of mistake; others cost 1."] = ()
    no_assess: Annotated[bool, "Skip the held-out error and the verdict."] = False


@dataclass(frozen=True, kw_only=True)
class Model(_Essentials):
    section = "Model details"
    l1_ratio: Annotated[str | None, "X,...", "The lasso's share; or several, for CV to choose."] = None
    q: Annotated[float | None, "X", "The exponent of lq."] = None
    gamma: Annotated[float | None, "X", "The shape of mcp, scad or adaptive_lasso."] = None
    blend: Annotated[float | None, "X", "The lasso's share in relaxed_lasso (default: by CV)."] = None
    first_alpha: Annotated[float | None, "X", "Ridge strength of a garrote's or adaptive start."] = None
    signed: Annotated[bool, "Let the garrote's factors be negative."] = False
    power: Annotated[float | None, "X", "Tweedie's variance power, from 1 to 2."] = None
    delta: Annotated[float | None, "X", "Where Huber's loss turns linear, in the target's units."] = None
    ties: Annotated[str | None, "efron|breslow", "For Cox."] = None
    grouped: Annotated[bool, "A column enters for all classes or targets, or for none."] = False
    ungrouped: Annotated[bool, "A column enters for each class or target on its own."] = False
    bounds: Annotated[Names, "[COLUMN=]LOW:HIGH", "Limit coefficients; 0: keeps them positive."] = ()
    penalty_factor: Annotated[Names, "COLUMN=X", "Scale one column's penalty; 0 frees it."] = ()
    alphas: Annotated[int | None, "N", "How many values the grid has (default 100)."] = None
    alpha_min_ratio: Annotated[float | None, "X", "Where the grid ends, as a share of its start."] = None
    no_standardize: Annotated[bool, "Penalize in the columns' own units."] = False
    no_intercept: Annotated[bool, "Fit no intercept."] = False
    tol: Annotated[float, "X", "The certificate to reach (default 1e-6)."] = 1e-6

    @property
    def is_unpenalized(self) -> bool:
        return (self.penalty or "").lower() == "none"

    def strength(self) -> float | str:
        """A given alpha, or the way to find one: "cv", "budget" or a criterion."""
        if self.budget is not None:
            if self.alpha != "cv" or self.max_columns is not None:
                raise ValueError("--budget sets the strength, so it takes no --alpha or --max-columns.")
            return "budget"
        given = "0" if self.is_unpenalized and self.alpha == "cv" else self.alpha.lower()
        if given in _CHOICES:
            return given
        try:
            alpha = float(given)
        except ValueError:
            raise unknown("--alpha", self.alpha, (*_CHOICES, "a number")) from None
        if not 0 <= alpha < math.inf:
            raise ValueError(f"--alpha must be zero or positive, not {self.alpha}.")
        for name in "alphas", "alpha_min_ratio", "max_columns":
            if getattr(self, name) is not None:
                raise ValueError(f"{flag(name)} shapes a grid of alphas, but this fit has just one.")
        return alpha

    def options(self, suggested_family: str) -> dict[str, Any]:
        """What `fit_path` takes, but for the data."""
        if self.alphas is not None and self.alphas < 1:
            raise ValueError(f"--alphas counts the grid's values, so it cannot be {self.alphas}.")
        factors = [_named(text, "--penalty-factor", "COLUMN=X") for text in self.penalty_factor]
        return {
            "family": self._family(suggested_family),
            "penalty": self._penalty(),
            "alphas": 100 if self.alphas is None else self.alphas,
            "alpha_min_ratio": self.alpha_min_ratio,
            "max_columns": self.max_columns,
            "penalty_factor": {name: _number(x, "--penalty-factor") for name, x in factors} or None,
            "bounds": self._bounds(),
            "standardize": not self.no_standardize,
            "fit_intercept": not self.no_intercept,
            "tol": self.tol,
        }

    def _family(self, suggested: str) -> Any:
        from taut.families import resolve_family

        if self.grouped and self.ungrouped:
            raise ValueError("--grouped and --ungrouped contradict each other.")
        options = {name: getattr(self, name) for name in ("power", "delta", "ties")}
        options["grouped"] = self.grouped if self.grouped or self.ungrouped else None
        return _with_options(resolve_family(self.family or suggested), "family", options)

    def _penalty(self) -> Any:
        from taut.penalties import RelaxedLasso, resolve_penalty

        ratios = [_number(part, "--l1-ratio") for part in self.l1_ratio.split(",")] if self.l1_ratio else None
        options = {name: getattr(self, name) for name in ("q", "gamma", "blend", "first_alpha")}
        options["l1_ratio"] = ratios[0] if ratios and len(ratios) == 1 else ratios
        options["nonnegative"] = False if self.signed else None
        default = resolve_penalty(self.penalty or ("elastic_net" if ratios else "lasso"))
        penalty = _with_options(default, "penalty", options)
        if self.strength() == "cv":
            return penalty
        if len(candidates := penalty.candidates()) > 1 and not isinstance(penalty, RelaxedLasso):
            raise ValueError("Several values of --l1-ratio need --alpha cv to choose among them.")
        return candidates[len(candidates) // 2]  # the middle blend, as in a lone path

    def _bounds(self) -> Any:
        bounds = {}
        for text in self.bounds:
            name, _, span = text.rpartition("=")
            if span.count(":") != 1 or (not name and len(self.bounds) > 1):
                raise ValueError(
                    f"--bounds takes one LOW:HIGH, or COLUMN=LOW:HIGH for each column, not {text!r}."
                )
            bounds[name] = tuple(_number(end, "--bounds") if end else None for end in span.split(":"))
        return bounds.get("", bounds or None)

    def costs(self, classes: list[str]) -> list[list[float]]:
        """The matrix whose entry (i, j) is the cost of saying class j when the truth is class i."""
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
