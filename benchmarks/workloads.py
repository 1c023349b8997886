"""The inputs of the path races.

work = load("3")
taut.fit_path(work.X, work.y, **work.arguments)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from benchmarks import objective


@dataclass(frozen=True)
class Generated:
    rows: int
    columns: int
    correlation: float
    all_pairs: bool = False  # otherwise AR(1)
    true_columns: int = 30
    per_row: int | None = None  # entries, for a sparse matrix whose columns are as uneven as words


@dataclass(frozen=True)
class Row:
    family: str
    source: Generated | str
    last_alpha: float  # as a share of the first
    penalty: str = "lasso"
    order: str = "F"
    dtype: str = "float64"
    single_alpha: bool = False
    weighted: bool = False
    nonnegative: bool = False


def _wide(rows: int, columns: int) -> Generated:
    return Generated(rows, columns, 0.3, all_pairs=True)


MAIN = {
    "1": Row("gaussian", Generated(442, 10, 0.7, true_columns=5), 1e-3),
    "2": Row("gaussian", Generated(100_000, 500, 0.5), 1e-3),
    "3": Row("gaussian", _wide(500, 20_000), 1e-2),
    "4": Row("gaussian", Generated(2000, 2000, 0.9), 1e-3),
    "5": Row("gaussian", "scheetz", 1e-2),
    "6": Row("binomial", Generated(50_000, 200, 0.5), 1e-3),
    "7": Row("binomial", _wide(500, 20_000), 1e-2),
    "8": Row("binomial", "golub", 1e-2),
    "9": Row("binomial", "spambase", 1e-3),
    "10": Row("binomial", "imdb", 1e-2),
    "11": Row("poisson", "fremtpl2", 1e-3),
    "12": Row("multinomial", "covtype_15k", 1e-3),
    "13": Row("cox", Generated(5000, 500, 0.5, true_columns=20), 1e-2),
}
_TALL = Row("gaussian", Generated(20_000, 200, 0.5), 1e-3)
_WIDE = Row("gaussian", _wide(300, 5000), 5e-2)
_MILLION = Generated(50_000, 1_000_000, 0.0, true_columns=300, per_row=80)
VARIANTS = {
    "enet-wide": replace(MAIN["3"], penalty="elastic_net"),
    "enet-logistic": replace(MAIN["6"], penalty="elastic_net"),
    "ridge-tall": replace(_TALL, penalty="ridge", last_alpha=1e-4),
    "ridge-wide": replace(_WIDE, penalty="ridge", last_alpha=1e-2),
    "ridge-logistic": Row("binomial", "spambase", 1e-4, "ridge"),
    "single-wide": replace(MAIN["3"], single_alpha=True, last_alpha=0.1),
    "single-logistic": replace(MAIN["6"], single_alpha=True, last_alpha=0.01),
    "c-order-wide": replace(MAIN["3"], order="C"),
    "c-order-logistic": replace(MAIN["6"], order="C"),
    "float32-wide": replace(MAIN["3"], dtype="float32"),
    "float32-logistic": replace(MAIN["6"], dtype="float32"),
    "sparse-deep": replace(MAIN["10"], last_alpha=2e-3),
    "mild-tall": Row("gaussian", Generated(1000, 100, 0.2), 1e-3),
    "mild-wide": Row("gaussian", Generated(200, 2000, 0.0), 1e-2),
    "mild-logistic": Row("binomial", Generated(2000, 100, 0.2), 1e-3),
    "weights-wide": replace(MAIN["3"], weighted=True),
    "weights-logistic": replace(MAIN["6"], weighted=True),
    "bounds-wide": replace(MAIN["3"], nonnegative=True),
    "bounds-logistic": replace(MAIN["6"], nonnegative=True),
    "text-ridge": replace(MAIN["10"], penalty="ridge", last_alpha=1e-6),
    "text-single": replace(MAIN["10"], single_alpha=True),
    "text-single-ridge": replace(MAIN["10"], penalty="ridge", single_alpha=True, last_alpha=1e-2),
    "text-svm": Row("squared_hinge", "imdb", 1e-6, "ridge"),
    "text-single-svm": Row("squared_hinge", "imdb", 1e-2, "ridge", single_alpha=True),
    "text-20-classes": Row("multinomial", "20newsgroups", 3e-2),
    "million-gaussian": Row("gaussian", _MILLION, 3e-2),
    "million-logistic": Row("binomial", _MILLION, 3e-2),
}
METHODS = {
    f"{name}-{shape}": replace(row, **change)
    for name, change in {
        "group": {"penalty": "group_lasso"},
        "tweedie": {"family": "tweedie"},
        **{penalty: {"penalty": penalty} for penalty in objective.NON_CONVEX},
    }.items()
    for shape, row in (("tall", _TALL), ("wide", _WIDE))
}
_LONG, _BROAD = Generated(10_000, 100, 0.5), _wide(200, 3000)
SHAPES = {
    "small": Row("", Generated(300, 20, 0.5, true_columns=5), 1e-3),
    "tall": Row("", _LONG, 1e-3),
    "taller": Row("", replace(_LONG, rows=100_000), 1e-3),
    "wide": Row("", _BROAD, 1e-2),
    "wider": Row("", replace(_BROAD, columns=30_000), 1e-2),
    "one_tall": Row("", Generated(10_000, 500, 0.5), 2e-2, single_alpha=True),
    "one_wide": Row("", _wide(500, 10_000), 1e-1, single_alpha=True),
}
_FAMILIES = [
    "gaussian",
    "responses",
    "binomial",
    "multinomial",
    "poisson",
    "gamma",
    "huber",
    "squared_hinge",
    "cox",
]
LOSSES = {
    f"{family}-{penalty}-{name}": replace(row, family=family, penalty=penalty)
    for family in _FAMILIES
    for penalty in objective.L1_RATIOS
    for name, row in SHAPES.items()
    if (family, penalty) != ("squared_hinge", "elastic_net")  # it has no peer
}
ROWS = MAIN | VARIANTS | METHODS | LOSSES


@dataclass(frozen=True)
class Workload:
    title: str
    X: Any
    y: np.ndarray
    offset: np.ndarray | None
    family: str
    penalty: str
    alphas: np.ndarray
    weights: np.ndarray | None = None  # with a mean of 1
    nonnegative: bool = False

    @property
    def arguments(self) -> dict[str, Any]:
        """For `taut.fit_path` and `taut.cv_path`."""
        from taut import families, penalties

        groups = np.arange(self.X.shape[1]) // objective.GROUP_SIZE
        penalty = {
            "elastic_net": lambda: penalties.ElasticNet(objective.L1_RATIOS["elastic_net"]),
            "group_lasso": lambda: penalties.GroupLasso(groups),
            "mcp": lambda: penalties.MCP(objective.MCP_GAMMA),
            "scad": lambda: penalties.SCAD(objective.SCAD_GAMMA),
            "lq": lambda: penalties.Lq(0.5),
        }.get(self.penalty, lambda: self.penalty)()
        family = {
            "tweedie": families.Tweedie(objective.TWEEDIE_POWER),
            "huber": families.Huber(objective.HUBER_DELTA),
            "responses": "gaussian",
        }.get(self.family, self.family)
        return {
            "family": family,
            "penalty": penalty,
            "alphas": self.alphas,
            "offset": self.offset,
            "sample_weight": self.weights,
            "bounds": (0, None) if self.nonnegative else None,
            "standardize": not sparse.issparse(self.X),
        }


def _draw_columns(shape: Generated, rng: np.random.Generator) -> Any:
    if shape.per_row:
        size = shape.rows * shape.per_row
        cells = np.arange(size) // shape.per_row, (shape.columns ** rng.random(size) ** 0.5).astype(int) - 1
        return sparse.csc_matrix((rng.random(size), cells), (shape.rows, shape.columns))
    columns, rho = rng.standard_normal((shape.columns, shape.rows)), shape.correlation
    if shape.all_pairs:
        columns += np.sqrt(rho / (1 - rho)) * rng.standard_normal(shape.rows)
    else:
        for j in range(1, shape.columns):
            columns[j] = rho * columns[j - 1] + np.sqrt(1 - rho**2) * columns[j]
    return columns.T


def _draw_target(family: str, signals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`signals` has a column of unit variance for each output."""
    signal, n = signals[:, 0], len(signals)
    match family:
        case "gaussian":
            return signal + rng.standard_normal(n) / np.sqrt(3)
        case "responses":
            return signals + rng.standard_normal(signals.shape) / np.sqrt(3)
        case "huber":
            return signal + rng.standard_t(3, n) / 2
        case "binomial" | "squared_hinge":
            return (rng.random(n) < expit(2 * signal)).astype(float)
        case "multinomial":
            return (2 * signals + rng.gumbel(size=signals.shape)).argmax(axis=1)
        case "poisson":
            return rng.poisson(np.exp(signal / 2))
        case "gamma":
            return rng.gamma(3, np.exp(signal / 2) / 3)
        case "tweedie":
            return rng.gamma(rng.poisson(np.exp(signal / 2)), np.exp(signal / 4))
    death, censoring = rng.exponential(np.exp(-signal)), rng.exponential(3, n)
    return np.column_stack([np.ceil(np.minimum(death, censoring) * 50), death <= censoring])


def _generate(row: Row, shape: Generated, seed: int, jitter: bool) -> tuple[Any, ...]:
    rng = np.random.default_rng(seed)
    if jitter:
        rows, groups = rng.uniform(0.8, 1.2, 2) * (shape.rows, shape.columns / objective.GROUP_SIZE)
        shape = replace(shape, rows=round(rows), columns=round(groups) * objective.GROUP_SIZE)
    X, outputs = _draw_columns(shape, rng), 4 if row.family in ("responses", "multinomial") else 1
    true = rng.choice(3000 if shape.per_row else shape.columns, shape.true_columns, replace=False)
    coef = rng.standard_normal((len(true), outputs))
    signals = X[:, true] @ (np.abs(coef) if row.nonnegative else coef)
    return X, _draw_target(row.family, signals / signals.std(axis=0), rng), None


def _arrays(file: str, data: Path) -> tuple[Any, ...]:
    with np.load(data / file) as arrays:
        return arrays["X"], arrays["y"], None


def _spambase(data: Path) -> tuple[Any, ...]:
    import polars as pl

    table = pl.read_csv(data / "small/spambase.csv", infer_schema_length=None)
    return table.drop("spam").to_numpy(), (table["spam"] == "spam").to_numpy(), None


def _text(name: str, data: Path) -> tuple[Any, ...]:
    import polars as pl
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = pl.read_csv(data / f"text/{name}.csv.gz")
    X = TfidfVectorizer(min_df=3).fit_transform(table["text"].fill_null(""))
    return X.tocsc(), np.unique(table["label"], return_inverse=True)[1], None


def _fremtpl2(data: Path) -> tuple[Any, ...]:
    import polars as pl

    table = pl.read_parquet(data / "tall/fremtpl2.parquet")
    columns = table.drop("IDpol", "ClaimNb", "Exposure", "ClaimAmount")
    X = columns.to_dummies(["Area", "VehBrand", "VehGas", "Region"]).to_numpy()
    return X, table["ClaimNb"].to_numpy(), np.log(table["Exposure"].to_numpy())


_READERS: dict[str, Callable[[Path], tuple[Any, ...]]] = {
    "scheetz": partial(_arrays, "wide/scheetz.npz"),
    "golub": partial(_arrays, "wide/golub.npz"),
    "covtype_15k": partial(_arrays, "tall/covtype_15k.npz"),
    "spambase": _spambase,
    "imdb": partial(_text, "imdb"),
    "20newsgroups": partial(_text, "20newsgroups"),
    "fremtpl2": _fremtpl2,
}


def _standardized(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    values = np.asfortranarray(values, dtype=float)
    values = values - np.average(values, 0, weights)
    spread = np.sqrt(np.average(values**2, 0, weights))
    values /= np.where(spread > 0, spread, 1)
    return values


def _grid(row: Row, work: Workload) -> np.ndarray:
    gradient = objective.null_gradient(work)
    largest = np.abs(gradient).max()
    if objective.is_grouped(work):
        largest = objective.group_norms(work, gradient).max() / objective.group_weight(work)
    thresholds = largest * np.geomspace(1, row.last_alpha, 100)
    if row.penalty == "lq":  # the alphas at which a column with such a gradient enters
        return (thresholds / 1.5) ** 1.5 / 2
    # Ridge's grid starts where glmnet's does. Its single alpha is far down that, where users would want it.
    share = objective.L1_RATIOS.get(row.penalty, 1.0) or (1.0 if row.single_alpha else 1e-3)
    return thresholds[-1 if row.single_alpha else 0 :] / share


def _title(row: Row, shape: tuple[int, int]) -> str:
    source = row.source
    if isinstance(source, Generated):
        kind = f"{'all correlations ' if source.all_pairs else 'AR '}{source.correlation}"
        source = f"{source.per_row} entries a row" if source.per_row else kind
    return f"{row.family} {shape[0]:,} x {shape[1]:,}, {source}"


def load(name: str | int, data: str | Path | None = None, seed: int = 0, jitter: bool = False) -> Workload:
    """The row of `ROWS` with that name. One whose source is a name reads the folder `data`.

    Dense columns and a Gaussian target come standardized, so that every library has the same objective:
    some peers do not scale columns, and glmnet's ridge term depends on the target's spread.
    """
    row = ROWS[str(name)]
    if isinstance(row.source, Generated):
        X, y, offset = _generate(row, row.source, seed, jitter)
    elif data is None:
        raise ValueError(f"Row {name} needs the data folder, for {row.source}.")
    else:
        X, y, offset = _READERS[row.source](Path(data))
    weights = None
    if row.weighted:
        weights = np.random.default_rng(seed + 1).exponential(size=len(y))
        weights /= weights.mean()
    X = X if sparse.issparse(X) else _standardized(X, weights)
    y = _standardized(y, weights) if row.family in ("gaussian", "responses") else y.astype(float)
    work = Workload(
        _title(row, X.shape), X, y, offset, row.family, row.penalty, y[:0], weights, row.nonnegative
    )
    X = X if sparse.issparse(X) else X.astype(row.dtype, order=row.order, copy=False)
    return replace(work, X=X, alphas=_grid(row, work))
