"""A metric is stored as its name and direction, which is all that a finished curve needs."""

from typing import Any

from taut.selection.metrics import METRICS, Metric


def pack(metric: Metric) -> dict[str, Any]:
    built_in = METRICS.get(metric.name) == metric
    return {"name": metric.name, "higher_is_better": metric.higher_is_better, "built_in": built_in}


def unpack(state: dict[str, Any]) -> Metric:
    return METRICS[state["name"]] if state["built_in"] else Metric(state["name"], state["higher_is_better"])
