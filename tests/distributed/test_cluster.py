"""Fits on worker processes, which listen on the loopback interface only."""

import json
import os
import pickle
import signal

import cloudpickle
import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from lazy_data import N, arrays, assert_same_curve, lazy, roles, table
from numpy.testing import assert_allclose, assert_array_equal

import taut
from taut.cli import main


@pytest.fixture(scope="module")
def cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial"])
def test_arrays_equal_memory(client, family):
    X, y = arrays(family)
    given = {"X": X, "y": y, "sample_weight": np.arange(N) % 3}
    assert_same_curve({name: lazy(values).persist() for name, values in given.items()}, given, family=family)


@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_frames_equal_memory(client, family):
    frame = table(family)
    assert_same_curve(
        roles(lazy(frame)), roles(frame), family=family, l1_ratio=0.7, alphas=3, alpha_min_ratio=0.2
    )


def test_a_killed_worker_changes_nothing(client, tmp_path):
    X, y = arrays("binomial")
    fuse = tmp_path / "fuse"

    def total_gradient(self, y, eta, weights):
        if np.abs(eta).max() > 3 and fuse.exists():  # well into the path
            fuse.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return taut.families.Binomial.total_gradient(self, y, eta, weights)

    family = type("Fatal", (taut.families.Binomial,), {"total_gradient": total_gradient})()
    options = {"family": family, "cv": 2, "alphas": 8, "alpha_min_ratio": 0.01}
    calm, before = taut.cv_path(lazy(X), lazy(y), **options), set(client.run(os.getpid).values())
    fuse.touch()
    disturbed = taut.cv_path(lazy(X), lazy(y), **options)
    client.wait_for_workers(2)
    assert before - set(client.run(os.getpid).values())
    assert_array_equal(disturbed.path.coef, calm.path.coef)
    assert_array_equal(disturbed.fold_scores, calm.fold_scores)


def test_a_path_outlives_its_client(cluster):
    X, y = arrays("binomial")
    with Client(cluster):
        path = taut.fit_path(lazy(X), lazy(y), "binomial", alphas=[0.1])
    with dask.config.set(scheduler="sync"):
        solution = pickle.loads(cloudpickle.dumps(path)).at(alpha=0.05)
        assert_allclose(path.at(alpha=0.05).coef, solution.coef)
    assert_allclose(solution.coef, taut.fit_path(X, y, "binomial", alphas=[0.05]).coef[0], atol=1e-6)


def test_the_command_uses_the_cluster(cluster, tmp_path, capsys):
    lazy(table("gaussian")).to_parquet(tmp_path, compute_kwargs={"scheduler": "sync"})
    records, done = [], []
    for where in [], ["--scheduler", cluster.scheduler_address]:
        assert main(["fit", str(tmp_path), "--target", "y", "--json", *where]) == 0
        records.append(json.loads(capsys.readouterr().out))
        done.append(cluster.scheduler.n_tasks)
    assert done[1] > done[0]
    assert records[1]["coefficients"] == pytest.approx(records[0]["coefficients"], abs=1e-9)
