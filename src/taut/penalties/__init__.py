"""Penalties: what a coefficient costs."""

from taut.penalties.convex import ElasticNet, GroupLasso, Lasso, NoPenalty, RelaxedLasso, Ridge
from taut.penalties.nonconvex import MCP, SCAD, Lq
from taut.penalties.penalty import Penalty
from taut.penalties.reweighted import AdaptiveLasso, Garrote
from taut.support.errors import unknown

__all__ = [
    "MCP", "PENALTIES", "SCAD", "AdaptiveLasso", "ElasticNet", "Garrote", "GroupLasso", "Lasso", "Lq",
    "NoPenalty", "Penalty", "RelaxedLasso", "Ridge", "resolve_penalty",
]  # fmt: skip

PENALTIES: dict[str, type[Penalty]] = {
    penalty.name: penalty
    for penalty in (
        Lasso,
        Ridge,
        ElasticNet,
        NoPenalty,
        Lq,
        MCP,
        SCAD,
        Garrote,
        AdaptiveLasso,
        RelaxedLasso,
        GroupLasso,
    )
}
_SYNONYMS = {
    "l1": "lasso", "l2": "ridge", "elasticnet": "elastic_net", "enet": "elastic_net",
    "adaptive": "adaptive_lasso", "relaxed": "relaxed_lasso", "group": "group_lasso",
}  # fmt: skip


def resolve_penalty(penalty: str | Penalty | None) -> Penalty:
    """The penalty with that name and default options, or the object itself. `None` is no penalty."""
    if isinstance(penalty, Penalty):
        return penalty
    if not isinstance(penalty, str | None):
        raise ValueError(f"penalty must be a name or a taut.penalties object, not {penalty!r}.")
    name = str(penalty).lower().replace("-", "_").replace(" ", "_")
    name = _SYNONYMS.get(name, name)
    if name not in PENALTIES:
        raise unknown("penalty", penalty, PENALTIES)
    return PENALTIES[name]()
