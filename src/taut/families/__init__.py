"""Losses. Each sees the target and the linear predictor, and never X."""

from taut.families.classes import Binomial, Multinomial, SquaredHinge
from taut.families.cox import Cox
from taut.families.family import Family
from taut.families.gaussian import Gaussian
from taut.families.hinge import Hinge
from taut.families.huber import Huber
from taut.families.tweedie import Gamma, Poisson, Tweedie
from taut.support.errors import unknown

__all__ = [
    "FAMILIES", "Binomial", "Cox", "Family", "Gamma", "Gaussian", "Hinge", "Huber", "Multinomial", "Poisson",
    "SquaredHinge", "Tweedie", "resolve_family",
]  # fmt: skip

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Gaussian, Binomial, Multinomial, Poisson, Gamma, Tweedie, Huber, SquaredHinge, Hinge, Cox)
}
_SYNONYMS = {"logistic": "binomial", "mgaussian": "gaussian"}


def resolve_family(family: str | Family) -> Family:
    """The family with that name and default options, or the object itself."""
    if isinstance(family, Family):
        return family
    if not isinstance(family, str):
        raise ValueError(f"family must be a name or a taut.families.Family object, not {family!r}.")
    name = family.lower().replace("-", "_")
    name = _SYNONYMS.get(name, name)
    if name not in FAMILIES:
        raise unknown("family", family, FAMILIES)
    return FAMILIES[name]()
