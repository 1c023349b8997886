"""Interleaved timing and Markdown tables, shared by every benchmark."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class Timing(NamedTuple):
    seconds: float
    result: Any


def stopwatch(call: Callable[[], Any]) -> Timing:
    start = time.perf_counter()
    result = call()
    return Timing(time.perf_counter() - start, result)


def burst(call: Callable[[], Any]) -> Timing:
    """The median of the runs that fit in 50 ms: one run of a quick call mostly measures cold caches."""
    timing = stopwatch(call)
    times = [timing.seconds]
    while len(times) < 1000 and sum(times) < 0.05:
        timing = stopwatch(call)
        times.append(timing.seconds)
    return Timing(statistics.median(times), timing.result)


def race(calls: Mapping[str, Callable[[], Any]], repeats: int = 3, budget: float = 5.0) -> dict[str, Timing]:
    """Each call's median time and last result. The calls take turns, so a busy spell slows them all alike.

    A call is repeated only while its runs so far total under `budget` seconds. One that times itself, as in
    another process, returns a `Timing`. Nothing is warmed up here: first run whatever compiles or imports.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    results = {}
    for turn in range(repeats):
        for name, call in calls.items():
            if turn == 0 or sum(times[name]) < budget:
                timing = stopwatch(call)
                seconds, results[name] = timing.result if isinstance(timing.result, Timing) else timing
                times[name].append(seconds)
    return {name: Timing(statistics.median(times[name]), results[name]) for name in calls}


def figure(value: float) -> str:
    """Three significant digits, with no exponent for large values."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_row(cells: Iterable[Any]) -> None:
    texts = (figure(cell) if isinstance(cell, float) else "" if cell is None else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Rows may come from a generator: each is printed as soon as it is measured."""
    print_row(header)
    print_row(["---"] * len(header))
    for row in rows:
        print_row(row)
    print(flush=True)
