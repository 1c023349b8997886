import io
import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from taut.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def record(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def frame(self):
        assert self.status == 0, self.err
        return pl.read_csv(io.StringIO(self.out))


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 120
    x, z, city = rng.normal(size=n), rng.normal(size=n), rng.choice(["Oslo", "Rome", "Bern"], n)
    eta, years = x - 0.5 * z + (city == "Rome"), rng.uniform(0.5, 2, n)
    return pl.DataFrame(
        {
            "x": x,
            "z": z,
            "noise": rng.normal(size=n),
            "city": city,
            "y": eta + rng.normal(size=n) / 2,
            "bought": np.where(eta + rng.logistic(size=n) > 0, "yes", "no"),
            "size": np.array(["large", "medium", "small"])[
                np.digitize(eta + rng.normal(size=n), [-0.3, 0.8])
            ],
            "claims": rng.poisson(years * np.exp(eta / 2)),
            "years": years,
            "time": np.ceil(10 * rng.exponential(np.exp(-eta))),
            "died": (rng.random(n) < 0.7).astype(int),
        }
    )


@pytest.fixture
def write(frame, tmp_path, monkeypatch):
    """Work in a scratch folder, whose data.csv has the predictors and the columns asked for."""
    monkeypatch.chdir(tmp_path)

    def write(*columns):
        frame.select("x", "z", "noise", "city", *columns).write_csv("data.csv")
        return frame.select("x", "z", "noise", "city")

    write("y")
    return write


@pytest.fixture
def run(write, capfd):
    def run(line, *more):
        status = main([*line.split(), *more])
        return Ran(status, *capfd.readouterr())

    return run
