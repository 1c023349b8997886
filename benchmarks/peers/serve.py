"""Runs in a peer's environment: reads one job a line, and answers when it is ready and with its seconds.

Each peer is a function that prepares, off the clock, a call that returns coefficients and intercepts, or a
function that arranges them afterwards.
"""

import json
import sys
import warnings
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController, threadpool_limits

from benchmarks import objective
from benchmarks.peers.exchange import read_workload, write_fit
from benchmarks.timing import burst


def adelie(work, threads):
    import adelie as ad

    y, dtype = work.y.astype(work.X.dtype), work.X.dtype
    options = {"alpha": objective.L1_RATIOS.get(work.penalty, 1.0), "intercept": work.family != "cox"}
    if work.penalty == "group_lasso":
        options["groups"] = np.arange(0, work.X.shape[1], objective.GROUP_SIZE)
    outputs = y.shape[1] if work.family == "responses" else 1  # its loss is a mean over them
    if outputs > 1:
        options["penalty"] = np.ones(work.X.shape[1])
    options |= {
        "offsets": work.offset,
        "lmda_path": work.alphas.astype(dtype) / outputs,
        "n_threads": threads,
    }

    def fit():
        if sparse.issparse(work.X):
            X = ad.matrix.sparse(work.X, n_threads=threads)
        else:
            X = ad.matrix.dense(np.asfortranarray(work.X), n_threads=threads)  # as its own warning advises
        if work.family == "cox":
            glm = ad.glm.cox(np.full(len(y), -1.0), y[:, 0].copy(), y[:, 1].copy())
        else:
            glm = getattr(ad.glm, work.family.replace("responses", "multigaussian"))(y, weights=work.weights)
        state = ad.grpnet(X, glm, early_exit=False, progress_bar=False, **options)
        return (state.betas, state.intercepts) if outputs == 1 else partial(by_output, state)

    def by_output(state):
        coef = state.betas.toarray().reshape(len(state.intercepts), -1, outputs)
        return coef.swapaxes(1, 2).reshape(-1, work.X.shape[1]), state.intercepts.ravel()

    return fit


def scikit_learn(work, threads):
    from sklearn.linear_model import Ridge, enet_path

    if work.family not in ("gaussian", "responses"):
        return _one_alpha_at_a_time(work)
    y = work.y.astype(work.X.dtype)
    outputs = y.size // len(y)
    intercept = np.zeros(len(work.alphas) * outputs)  # X and y come centred

    def ridge():  # one copy of y for each alpha shares X'X among them
        model = Ridge(len(y) * work.alphas.repeat(outputs), fit_intercept=False)
        return model.fit(work.X, np.tile(y.reshape(len(y), -1), len(work.alphas))).coef_, intercept

    def elastic_net():
        options = {"l1_ratio": objective.L1_RATIOS[work.penalty], "positive": work.nonnegative}
        coef = enet_path(work.X, y, alphas=work.alphas, copy_X=False, **options)[1]
        return np.moveaxis(coef, -1, 0).reshape(len(intercept), -1), intercept

    return ridge if work.penalty == "ridge" else elastic_net


def _one_alpha_at_a_time(work):
    """L-BFGS from the last solution, or LIBLINEAR, whose intercept is penalized."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    def fit():
        X = work.X.tocsr() if sparse.issparse(work.X) else np.ascontiguousarray(work.X)
        if work.family == "squared_hinge":
            model = LinearSVC(penalty="l2" if work.penalty == "ridge" else "l1")
        elif work.penalty == "ridge":
            model = LogisticRegression(warm_start=True)
        else:
            model = LogisticRegression(l1_ratio=1, solver="liblinear")
        coef, intercept = [], []
        for alpha in work.alphas:
            model.set_params(C=1 / (len(work.y) * alpha)).fit(X, work.y)
            coef.append(model.coef_.copy())
            intercept.append(model.intercept_.copy())
        return np.concatenate(coef), np.concatenate(intercept)

    return fit


def scikit_learn_cv(work, threads):
    from sklearn.linear_model import ElasticNetCV, RidgeCV

    if work.penalty == "ridge":
        model = RidgeCV(len(work.y) * work.alphas)  # leave-one-out, which is far quicker than its 10 folds
    else:
        l1_ratio = objective.L1_RATIOS[work.penalty]
        model = ElasticNetCV(l1_ratio=l1_ratio, alphas=work.alphas, cv=10, n_jobs=threads)

    pools = ThreadpoolController()

    def fit():
        with pools.limit(limits=threads if work.penalty == "ridge" else 1):  # folds or BLAS, not both
            model.fit(work.X, work.y)

    return fit


def glum(work, threads):
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    family = TweedieDistribution(objective.TWEEDIE_POWER) if work.family == "tweedie" else work.family
    options = {"l1_ratio": objective.L1_RATIOS[work.penalty], "alpha": work.alphas.tolist()}

    def fit():
        model = GeneralizedLinearRegressor(family=family, alpha_search=True, **options)
        model.fit(work.X, work.y, offset=work.offset)
        return model.coef_path_, model.intercept_path_

    return fit


def skglm(work, threads):
    from skglm.datafits import Huber, Quadratic
    from skglm.penalties import L0_5, SCAD, L1_plus_L2, MCPenalty
    from skglm.solvers import AndersonCD

    penalty, scale, strategy = {
        "mcp": (MCPenalty(1.0, objective.MCP_GAMMA), 1, "subdiff"),
        "scad": (SCAD(1.0, objective.SCAD_GAMMA), 1, "subdiff"),
        "lq": (L0_5(1.0), 2, "fixpoint"),  # its penalty lacks the 1 / q, and "subdiff" never leaves zero
    }.get(work.penalty) or (L1_plus_L2(1.0, objective.L1_RATIOS[work.penalty]), 1, "subdiff")
    loss = Huber(objective.HUBER_DELTA) if work.family == "huber" else Quadratic()

    def fit(X=work.X, y=work.y):
        coef = AndersonCD(ws_strategy=strategy).path(X, y, loss, penalty, scale * work.alphas)[1]
        return coef[:-1].T, coef[-1]

    fit(np.asfortranarray(work.X[:50, :10]), work.y[:50])  # compiles
    return fit


PEERS = {
    ("adelie", False): adelie,
    ("scikit-learn", False): scikit_learn,
    ("scikit-learn", True): scikit_learn_cv,
    ("glum", False): glum,
    ("skglm", False): skglm,
}


def main():
    warnings.simplefilter("ignore")
    load = lru_cache(maxsize=1)(read_workload)
    for line in sys.stdin:
        job = json.loads(line)
        call = PEERS[job["peer"], job["cv"]](load(Path(job["folder"])), job["threads"])
        with threadpool_limits(job["threads"]):
            print("ready", flush=True)
            seconds, fit = burst(call)
            print(seconds, flush=True)
        if fit is not None and not Path(job["fit"]).exists():
            coef, intercept = fit() if callable(fit) else fit
            write_fit(coef.toarray() if sparse.issparse(coef) else coef, intercept, job["fit"])
        print("saved", flush=True)


if __name__ == "__main__":
    main()
