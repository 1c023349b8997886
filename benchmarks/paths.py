"""Race taut's paths against glmnet, adelie, scikit-learn, glum and skglm, and print Markdown tables.

The peers are installed under benchmarks/.peers on first use; glmnet needs micromamba. All sides get the same
data, objective and alphas, with default tolerances, and a peer gets the better of one and two threads.
"""

import argparse
import fnmatch
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchmarks import footprint
from benchmarks.heat import peers_of, run_heat
from benchmarks.peers.process import PeerProcess
from benchmarks.timing import figure, print_table
from benchmarks.workloads import LOSSES, MAIN, METHODS, ROWS, SHAPES, VARIANTS, Workload, load

SETS = {"main": MAIN, "variants": VARIANTS, "methods": METHODS, "losses": LOSSES}
CV_ROWS = [*MAIN, "ridge-tall", "ridge-wide"]
MEMORY_ROWS = ["2", "3", "4", "5", "6", "7", "10", "11", "13"]  # smaller inputs are lost in the noise
# On row 2 scikit-learn costs about one X'X, and on row 4 the peers stop far from the solution.
OUT_OF_PATH_MEAN = ("2", "4")
_BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def _race_table(
    names: list[str], cv: bool, loader: Callable[[str], Workload], process: Any, args: Any
) -> None:
    peers = {name: [] if args.only_taut else peers_of(ROWS[name], cv) for name in names}
    columns = list(dict.fromkeys(peer for name in names for peer in peers[name]))
    ratios, cells_of, notes = {}, {}, []

    def rows() -> Iterator[list[Any]]:
        for name in names:
            work, processes = loader(name), {peer: process(peer) for peer in peers[name]}
            heat = run_heat(work, processes, cv, args.repeats, tight_glmnet=name == "4" and not cv)
            ratio = None
            if heat.peers:
                fastest = min(heat.peers.values(), key=lambda finish: finish.seconds)
                ratios[name] = fastest.seconds / heat.taut.seconds
                ratio = f"{'> ' * fastest.stopped}{figure(ratios[name])}x"
                if heat.gram and ratios[name] < 2 and heat.taut.seconds < 5 * heat.gram:
                    ratio += f" ({heat.taut.seconds / heat.gram:.1f} Grams)"
                cells_of[name] = ratio
            if tight := heat.tight_glmnet:
                times = f"{'over ' * tight.stopped}{figure(tight.seconds / heat.taut.seconds)}x"
                notes.append(f"Row {name}, glmnet at thresh=1e-12: {tight}, which is {times} taut's time.")
            cells = [heat.taut, heat.one_thread, *map(heat.peers.get, columns), ratio]
            yield [name, work.title, f"{heat.active:,}", *cells]

    print_table(["Row", "Input", "Active", "taut", "taut, 1 thread", *columns, "Fastest peer / taut"], rows())
    counted = [name for name in ratios if cv or name not in OUT_OF_PATH_MEAN]
    if counted:
        left_out = " and ".join(name for name in ratios if name not in counted)
        mean = figure(statistics.geometric_mean(ratios[name] for name in counted))
        notes.append(f"Geometric mean{f' without rows {left_out}' * bool(left_out)}: {mean}x.")
    print(*notes, "", sep="\n")
    if pairs := list(dict.fromkeys(name.rsplit("-", 1)[0] for name in names if name in LOSSES)):
        lines = ([*pair.split("-"), *(cells_of.get(f"{pair}-{shape}") for shape in SHAPES)] for pair in pairs)
        print_table(["Loss", "Penalty", *SHAPES], lines)


def _footprint_tables(names: list[str], loader: Callable[[str], Workload]) -> None:
    def memory(name: str) -> list[Any]:
        work = loader(name)
        size = footprint.input_bytes(work)
        return [name, work.title, size / 1e6, *(f"{peak / size:.2f}x" for peak in footprint.peak_bytes(work))]

    print("### Peak memory beyond the input and the imports\n")
    print_table(["Row", "Input", "Input, MB", "Path / input", "10-fold CV / input"], map(memory, names))
    print("### Import and first small fit, in a new process\n")
    rows = ([family, *footprint.start_up(family)] for family in ("gaussian", "binomial"))
    print_table(["Family", "First time ever, s", "Kernels cached, s"], rows)


def _row_names(text: str) -> list[str]:
    names = [
        name for part in text.split(",") for name in SETS.get(part, fnmatch.filter(ROWS, part) or [part])
    ]
    if unknown := [name for name in names if name not in ROWS]:
        raise argparse.ArgumentTypeError(f"no row {unknown[0]!r}; choose from {', '.join([*SETS, *ROWS])}")
    return names


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paths", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of real data sets")
    parser.add_argument(
        "--rows", type=_row_names, help="such as 1,3,cox-*; or main, variants, methods, losses"
    )
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--cv", action="store_true", help="race 10-fold CV instead of paths")
    part.add_argument("--footprint", action="store_true", help="measure memory and start-up instead")
    part.add_argument("--all", action="store_true", help="paths, CV, memory and start-up")
    parser.add_argument("--seed", type=int, default=0, help="of the generated rows")
    parser.add_argument("--jitter", action="store_true", help="change generated shapes by up to 20%%")
    parser.add_argument("--repeats", type=int, default=5, help="the most runs of a side; slow ones get fewer")
    parser.add_argument("--only-taut", action="store_true", help="leave the peers out")
    args = parser.parse_args()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    if args.data is not None and not args.data.is_dir():
        parser.error(f"--data {args.data} is not a folder")
    return args


def main() -> None:
    if any(name in os.environ for name in _BLAS_OVERRIDES):  # BLAS read them when NumPy was imported
        os.execve(
            sys.executable, sys.orig_argv, {k: v for k, v in os.environ.items() if k not in _BLAS_OVERRIDES}
        )
    args = _parse()
    skipped = [name for name in args.rows or ROWS if args.data is None and isinstance(ROWS[name].source, str)]
    if skipped:
        print(f"Skipped without --data: {', '.join(f'{name} ({ROWS[name].source})' for name in skipped)}.\n")

    def chosen(default: Any) -> list[str]:
        return [name for name in args.rows or default if name not in skipped]

    loader = partial(load, data=args.data, seed=args.seed, jitter=args.jitter)
    tables = {}
    if not args.cv and not args.footprint:
        tables = {
            f"Paths: {title}": ([n for n in chosen(ROWS) if n in rows], False) for title, rows in SETS.items()
        }
    if args.cv or args.all:
        tables["10-fold CV"] = (chosen(CV_ROWS), True)
    with ExitStack() as running:
        process = cache(lambda name: running.enter_context(closing(PeerProcess(name))))
        for title, (names, cv) in tables.items():
            if names:
                print(f"### {title}\n\nSeconds (largest KKT violation); > marks a peer that was stopped.\n")
                _race_table(names, cv, loader, process, args)
    if args.footprint or args.all:
        _footprint_tables(chosen(MEMORY_ROWS), loader)


if __name__ == "__main__":
    main()
