"""Encoding frames, reading files and saving models: `python -m benchmarks.frames [encode] [read] [save]`."""

import argparse
import os
import tempfile
import warnings
import zlib
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import skops.io
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import taut
from benchmarks.timing import burst, figure, print_table, race
from taut.tables import TableEncoder
from taut.tables.files import read_table

SIZES = 500, 30_000, 300_000
KINDS = "numbers", "categories", "dates", "text"


def draw(kind, n, rng):
    """Twenty columns of numbers with gaps, ten of 3 to 200 levels, four of times, or one of 12 words."""
    if kind == "numbers":
        values = np.where(rng.random((n, 20)) < np.arange(20) % 2 / 20, np.nan, rng.normal(size=(n, 20)))
        return pl.DataFrame(values.round(5), [f"x{j}" for j in range(20)]).fill_nan(None)
    if kind == "dates":
        return pl.DataFrame(
            {f"d{j}": (rng.integers(10**9, size=n) * 1000).astype("M8[ms]") for j in range(4)}
        )
    if kind == "categories":
        counts = np.geomspace(3, 200, 10).astype(int)
        return pl.DataFrame(
            {f"c{k}": "level " + pl.Series(rng.integers(k, size=n)).cast(str) for k in counts}
        )
    words = "w" + pl.Series(rng.zipf(1.3, 12 * n) % 20_000).cast(str)
    return pl.DataFrame({"t": words.reshape((n, 12)).arr.join(" ")})


def column_transformer(kind, names):
    """The same matrix from scikit-learn."""
    imputer = SimpleImputer(add_indicator=True)
    days = FunctionTransformer(lambda X: (X.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
    step = {
        "numbers": imputer,
        "categories": OneHotEncoder(handle_unknown="ignore"),
        "dates": make_pipeline(days, imputer),
        "text": CountVectorizer(token_pattern=r"\w+", min_df=2),
    }[kind]
    return ColumnTransformer([(kind, step, "t" if kind == "text" else names)])


def seconds(*calls):
    timings = race({at: partial(burst, call) for at, call in enumerate(calls)}, budget=0.3)
    return [timing.seconds for timing in timings.values()]


def against(ours, peer):
    mine, theirs = seconds(ours, peer)
    return f"{figure(1000 * mine)} ({theirs / mine:.1f}x)"


def encode(rng, sizes, _):
    for kind in KINDS:
        frames = [draw(kind, n, rng) for n in sizes]
        for library, convert in ("pandas", pl.DataFrame.to_pandas), ("Polars", pl.DataFrame.clone):
            ours = TableEncoder(taut.Encoding(text=["t"] * (kind == "text")))
            peer = column_transformer(kind, frames[0].columns)
            cells = []
            for X in map(convert, frames):
                cells.append(against(partial(ours.fit_transform, X), partial(peer.fit_transform, X)))
                for new in [X[:1], X] if len(X) == sizes[0] else [X]:
                    assert ours.transform(new[:9]).shape == peer.transform(new[:9]).shape
                    cells.append(against(partial(ours.transform, new), partial(peer.transform, new)))
            yield kind, library, *cells


def read(rng, sizes, folder):
    file = folder / "table.csv"
    for kind, options in [
        *((kind, {}) for kind in KINDS),
        ("numbers", {"separator": ";", "decimal_comma": True}),
    ]:
        cells = []
        for n in sizes:
            draw(kind, n, rng).with_columns(y=rng.integers(9, size=n)).write_csv(file, **options)
            floor = partial(pl.read_csv, file, try_parse_dates=kind == "dates", **options)
            assert read_table(file).frame.shape == floor().shape
            cells.append(against(partial(read_table, file), floor))
        yield kind + ", decimal commas" * bool(options), *cells


def models(rng):
    X = pl.concat([draw(kind, 2000, rng) for kind in KINDS[:3]], how="horizontal")
    y, dense = rng.normal(size=2000), rng.normal(size=(2000, 10))
    yield "estimator on a frame", taut.PenalizedRegressor(alphas=20, cv=3).fit(X, y)
    for penalty, p in ("ridge", 20_000), ("ridge", 200_000), ("lasso", 200_000):
        yield (
            f"{penalty}, {p:,} columns",
            taut.fit_path(rng.normal(size=(20, p)), y[:20], penalty=penalty, alphas=[0.1])[0],
        )
    yield "forest of 50 trees", RandomForestRegressor(50, max_features=1, random_state=0).fit(dense, y)
    yield "booster of 100 trees", HistGradientBoostingRegressor().fit(dense, y)


def durably(write, file):
    """As `taut.save` does, wait for the disk."""
    with open(file, "wb") as stream:
        write(stream)
        stream.flush()
        os.fsync(stream.fileno())


def save(rng, _, folder):
    """The floor writes or reads the bytes with their checksum; for scikit-learn, it is skops alone."""
    ours, peer, raw = folder / "m.taut", folder / "m.joblib", folder / "bytes"
    for name, model in models(rng):
        taut.save(model, ours)
        data, by_skops = ours.read_bytes(), type(model).__module__.startswith("sklearn")
        trusted = by_skops and skops.io.get_untrusted_types(data=skops.io.dumps(model))
        dump = (
            partial(skops.io.dump, model)
            if by_skops
            else lambda to, data=data: zlib.crc32(data, to.write(data))
        )
        load = partial(skops.io.load, raw, trusted) if by_skops else lambda: zlib.crc32(raw.read_bytes())
        times = seconds(
            *(partial(taut.save, model, ours), partial(durably, partial(joblib.dump, model), peer)),
            *(partial(durably, dump, raw), partial(taut.load, ours), partial(joblib.load, peer), load),
        )
        yield name, round(len(data) / 1000), *(1000 * time for time in times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", default=["encode", "read", "save"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    arguments = parser.parse_args()
    steps = [f"{step} {n:,}" for n in arguments.rows for step in ("fit", "transform")]
    races = {
        "encode": (encode, ["Columns", "Frame", steps[0], "transform 1", *steps[1:]]),
        "read": (read, ["Columns", *(f"{n:,} rows" for n in arguments.rows)]),
        "save": (save, ["Model", "kB", "save", "joblib", "floor", "load", "joblib", "floor"]),
    }
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        for rows, header in map(races.get, arguments.races):
            print_table(header, rows(np.random.default_rng(arguments.seed), arguments.rows, Path(scratch)))
