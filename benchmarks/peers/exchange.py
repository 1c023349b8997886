"""Workloads and fits as raw arrays in a folder, which R and any NumPy can read."""

import json
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.objective import L1_RATIOS, Fit
from benchmarks.workloads import Workload

_ARRAYS = ("y", "offset", "alphas", "weights")


def write_workload(work: Workload, folder: Path) -> None:
    X = work.X
    arrays = {"data": X.data, "indices": X.indices, "indptr": X.indptr} if sparse.issparse(X) else {"X": X}
    arrays |= {name: getattr(work, name) for name in _ARRAYS if getattr(work, name) is not None}
    layouts = {}
    for name, array in arrays.items():
        order = "F" if array.flags.f_contiguous else "C"
        array.ravel(order).tofile(folder / name)
        layouts[name] = {"dtype": array.dtype.name, "shape": array.shape, "order": order}
    header = {"arrays": layouts, "shape": X.shape, "family": work.family, "penalty": work.penalty}
    header |= {"l1_ratio": L1_RATIOS.get(work.penalty, 1.0), "nonnegative": work.nonnegative}
    (folder / "header.json").write_text(json.dumps(header))


def read_workload(folder: Path) -> Workload:
    header = json.loads((folder / "header.json").read_text())
    arrays = {
        name: np.fromfile(folder / name, layout["dtype"]).reshape(layout["shape"], order=layout["order"])
        for name, layout in header["arrays"].items()
    }
    if "X" not in arrays:
        parts = (arrays["data"], arrays["indices"], arrays["indptr"])
        arrays["X"] = sparse.csc_matrix(parts, shape=header["shape"])
    options = {name: header[name] for name in ("family", "penalty", "nonnegative")}
    return Workload("", **{name: arrays.get(name) for name in ("X", *_ARRAYS)}, **options)


def write_fit(coef: np.ndarray, intercept: np.ndarray, file: Path) -> None:
    """One record for each alpha and output: the intercept, then the coefficients."""
    np.column_stack([intercept, np.atleast_2d(coef)]).astype(np.float64).tofile(file)


def read_fit(work: Workload, file: Path) -> Fit:
    outputs = {"multinomial": len(np.unique(work.y)), "responses": work.y.shape[-1]}.get(work.family, 1)
    records = np.fromfile(file).reshape(-1, outputs, 1 + work.X.shape[1])
    return Fit(records[..., 1:], records[..., 0])
