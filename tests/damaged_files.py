"""Seeded damage to table and model files. Each must be read or refused, within caps on time and memory.

Run as `python tests/damaged_files.py tables|models FIRST LAST` for more seeds than the test suite tries.
"""

import faulthandler
import gzip
import io
import json
import re
import resource
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import taut

SECONDS, ADDRESS_SPACE, GROWTH = 20, 4 * 2**30, 400 * 2**20
SOUND = "used", "refused", "refused noisily"

CELLS = [
    *(bytes([byte]) for byte in b'"\0\r\n,;\t \xff*-'),
    *b'"" ^a$ inf nan 1e999 1,234 5% (1 0000-00-00 25:61 23:59:60 31/02/99 true Total qid:1'.split(),
    *(b"9" * 40, b"x" * 70_000, b"," * 3000, b"9999-12-31 24:00", b"99999999999:1", b"45000", b"0,5", b""),
    *map(str.encode, ["\ufeff", "sep=é\n", "\u0663", "\u0662\u0660\u0662\u0664-01-01", "1²", "\u2028", "ß"]),
]
PLACES = b"A0 a9 XFD1048576 xfd999999 A99999999 ZZZZZZZ1 B9:A1".split()
NUMBERS = [0, 1, -1, 2, 7, 255, 70_000, 2**31 - 1, 10**9, -(10**9), 10**12, 2**63, 10**30]
VALUES = [*NUMBERS, None, True, 0.5, 1e308, "", "x", "<f4", "<i8", "|b1", "<U1", ">f8", [], [0], [[1, 2]], {}]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def damage_bytes(rng, data):
    at, to = sorted(rng.integers(len(data) + 1, size=2))
    way = rng.integers(5)
    if way == 0:
        return data[:to]
    if way == 1:
        return data[:at] + data[to:]
    if way == 2:
        return data[:to] + data[at:]
    if way == 3:  # as a length or an index would be stored
        return data[:at] + (pick(rng, NUMBERS) % 2**32).to_bytes(4, "little") + data[at + 4 :]
    flipped = bytearray(data)
    for at in rng.integers(len(data), size=pick(rng, [1, 1, 3, 20])) if data else ():
        flipped[at] ^= rng.integers(1, 256)
    return bytes(flipped)


def replace_match(rng, data, pattern, choices):
    for _ in range(pick(rng, [1, 1, 2, 8])):
        if found := list(re.finditer(pattern, data)):
            match = pick(rng, found)
            data = data[: match.start()] + pick(rng, choices) + data[match.end() :]
    return data


def damage_xml(rng, data):
    numbers = [*(str(number).encode() for number in NUMBERS), b"1e308", b"NaN", b""]
    pattern, choices = pick(rng, [
        (rb'(?<=[">])[\d.]+(?=["<])', numbers),
        (rb'(?<= r=")\w+|(?<=ref=")[\w:]+', PLACES),
        (rb' r="\w+"', [b"", b" r='XFD999999'", b'\nr = "XFD999999"']),
        (rb' [st]="\w+"', [b' t="%s"' % kind for kind in b"b d e n s str inlineStr".split()]),
        (rb"<[^>]*>", [b""]),
    ])  # fmt: skip
    return replace_match(rng, data, pattern, choices)


def damage_json(rng, data):
    """Remove, repeat or replace one value: by another of the same document, or by one out of range."""
    root = [json.loads(data)]
    slots = [(root, 0)]
    for parent, key in slots:
        if isinstance(node := parent[key], dict | list):
            slots += [(node, key) for key in (node if isinstance(node, dict) else range(len(node)))]
    (parent, key), (other, other_key), way = pick(rng, slots), pick(rng, slots), rng.integers(6)
    scalars = [node for node, key in slots if key == "is_json"]  # skops stores these as text
    if scalars and rng.random() < 0.7:
        pick(rng, scalars)["content"] = json.dumps(pick(rng, VALUES))
    elif way == 0 and parent is not root:
        del parent[key]
    elif way == 1 and isinstance(parent[key], list):
        parent[key] = pick(rng, [parent[key] * 2, parent[key][::-1], [1, *parent[key]]])
    elif way == 2:
        parent[key] = json.loads(json.dumps(other[other_key]))
    else:
        parent[key] = pick(rng, NUMBERS if type(parent[key]) is int and way > 3 else VALUES)
    return json.dumps(root[0]).encode()


def damage_npy(rng, data):
    array = np.load(io.BytesIO(data))
    ways = [
        array.ravel()[:-1],
        array.ravel()[:0],
        array.T,
        array[None],
        np.tile(array, 2),
        np.zeros_like(array),
    ]
    if array.dtype.kind in "if":
        ways += [array * 0 + 10**6, -array, array.astype(np.float32), array.astype(np.int8)]
    return written(np.save, pick(rng, ways))


def damage_zip(rng, data):
    """One member is changed or lost, in an archive that is itself sound."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    telling = [n for n, data in members.items() if n.endswith((".json", "sheet1.xml")) or data[:2] == b"PK"]
    name = pick(rng, telling if telling and rng.random() < 0.6 else list(members))
    members[name] = damage(rng, members[name])
    if rng.random() < 0.03:
        del members[name]
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def damage(rng, data):
    if rng.random() < 0.15:
        return damage_bytes(rng, data)
    if data.startswith(b"\x1f\x8b"):
        return gzip.compress(damage(rng, gzip.decompress(data)))
    if data.startswith(b"PAR1") and rng.random() < 0.5:
        footer = int.from_bytes(data[-8:-4], "little") + 8
        changed = damage_bytes(rng, data[-footer:-8])
        return data[:-footer] + changed + len(changed).to_bytes(4, "little") + b"PAR1"
    for start, way in (b"PK", damage_zip), (b"<?xml", damage_xml), (b"\x93NUMPY", damage_npy):
        if data.startswith(start):
            return way(rng, data)
    if re.match(rb'{\s*"', data):
        return damage_json(rng, data)
    return damage_bytes(rng, data) if b"\0" in data else replace_match(rng, data, rb"[^,;\t\n ]+|\n", CELLS)


def written(write, *arguments, **options):
    write(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


def sample_frame(n=30):
    rng = np.random.default_rng(0)
    return pl.DataFrame({
        "x": pl.Series(rng.normal(size=n).round(3)).scatter(3, None),
        "count": rng.integers(2000, size=n),
        "city": rng.choice(["Köln", "Oslo", "Lee, Al"], n),
        "note": rng.choice(["red wine", "white wine", "red rose"], n),
        "day": rng.integers(19_000, 20_000, n).astype("M8[D]"),
        "ok": rng.random(n) < 0.5,
    })  # fmt: skip


def sample_tables():
    frame = sample_frame().with_columns(at=pl.col("day").cast(pl.Datetime) + pl.duration(minutes="count"))
    frame = frame.with_columns(clock=pl.col("at").dt.time())
    typed = frame.with_columns(
        pl.col("city").cast(pl.Categorical), pl.col("x").cast(pl.Decimal(9, 3)),
        pl.col("at").dt.replace_time_zone("UTC"), wait=pl.duration(days="count"),
        several=pl.concat_list("count"),
    )  # fmt: skip
    text = frame.write_csv()
    local = frame.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y", time_format="%H:%M")
    return {
        "csv": text.encode(),
        "titled": f"Sales,,\n\n{text}\nSource: here\n".replace("\n", "\r\n").encode("utf-8-sig"),
        "semicolons": local.encode("cp1252"),
        "tabs": frame.write_csv(separator="\t").encode("utf-16"),
        "spaces": frame[:, :3].write_csv(separator=" ", null_value="?").encode(),
        "gzip": gzip.compress(text.encode()),
        "svmlight": b"".join(b"%d qid:%d 1:0.5 %d:2\n" % (i % 2, i // 4, i + 2) for i in range(12)),
        "xlsx": written(workbook, frame),
        "parquet": written(typed.write_parquet),
        "plain parquet": written(typed.write_parquet, compression="uncompressed", row_group_size=12),
    }


def workbook(stream, frame):
    import xlsxwriter

    with xlsxwriter.Workbook(stream, {"default_date_format": "yyyy-mm-dd", "in_memory": True}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(at, 0, row)


def use_table(file, _):
    from taut.tables import encode
    from taut.tables.files import Reading, Table
    from taut.tables.files.pieces import read_tables

    for table in read_tables(file, Reading(), kinds={}, only=False, usual=Reading()):
        if isinstance(table, Table):
            encode(table.frame[:, [at for at, kind in enumerate(table.frame.dtypes) if not kind.is_nested()]])


def sample_models():
    from sklearn import calibration, ensemble, linear_model, naive_bayes, neighbors, svm, tree
    from sklearn.pipeline import make_pipeline

    from taut.tables import TableEncoder, encode
    from taut.tuning.table_model import QuantityScaler, TableModel

    X = sample_frame()
    y, labels = X["count"].to_numpy() / 1000, X["city"].to_numpy()
    encoding = taut.Encoding(text="note", degree={"x": 2}, interactions=[("x", "city")], calendar=True)
    linear, table = {"alphas": [1, 0.1], "cv": 2, "encoding": encoding}, encode(X)
    models = {
        "solution": taut.fit_path(X, y, alphas=[0.01], encoding=encoding)[0],
        "ridge": taut.PenalizedRegressor(penalty="ridge", alpha="gcv", alphas=3).fit(X, y),
        "classifier": taut.PenalizedClassifier(penalty="ridge", **linear).fit(X, labels),
        "cox": taut.PenalizedCox(penalty="ridge", **linear).fit(X, np.c_[y, np.arange(len(y)) % 3 > 0]),
        "net": taut.nn.NetClassifier(hidden=4, epochs=1, patience=None).fit(X, labels),
        "pipeline": make_pipeline(TableEncoder(), QuantityScaler(), svm.SVR()).fit(X, y),
        "sparse": make_pipeline(TableEncoder(encoding), svm.NuSVR(max_iter=9)).fit(X, y),
    }
    for model in (
        linear_model.LogisticRegression(solver="newton-cholesky"),
        tree.DecisionTreeClassifier(max_depth=3),
        ensemble.RandomForestClassifier(2, max_depth=2),
        ensemble.GradientBoostingClassifier(n_estimators=2, max_depth=2),
        ensemble.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5),
        calibration.CalibratedClassifierCV(svm.SVC(), cv=2, ensemble=False),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(algorithm="brute"),
    ):
        model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})
        models[type(model).__name__] = TableModel(table.schema, model.fit(table.matrix, labels), True)
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models.items():
            taut.save(model, file := Path(folder, "model"))
            use_model(file, sample_frame())
            models[name] = file.read_bytes()
    return models


def use_model(file, rows):
    model = taut.load(file)
    repr(model)
    assert len(model.predict(rows)) == len(rows)
    if hasattr(model, "predict_proba"):
        model.predict_proba(rows)
    if isinstance(model, taut.PenalizedCox):
        model.survival(rows)
    if isinstance(model, taut.PenalizedRegressor):
        model.predict_interval(rows)


TARGETS = {"tables": (sample_tables, use_table), "models": (sample_models, use_model)}


def case(samples, seed):
    name = list(samples)[seed % len(samples)]
    return name, damage(np.random.default_rng(seed), samples[name])


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def work(target, first, last):
    """Print each case before it is tried, so that a crash or a hang is laid to it."""
    make, use = TARGETS[target]
    warnings.simplefilter("ignore")
    samples, rows = make(), sample_frame()
    resource.setrlimit(resource.RLIMIT_DATA, (ADDRESS_SPACE, ADDRESS_SPACE))
    limit = peak_memory() + GROWTH
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, last):
            name, data = case(samples, seed)
            (file := Path(folder, "damaged")).write_bytes(data)
            print(f"\nCASE {seed} {name}:", flush=True)
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            try:
                use(file, rows)
                result = "used"
            except ValueError as error:
                result = "refused" if re.fullmatch(r".{10,600}", str(error)) else f"unclear: {error!r:.300}"
            except BaseException as error:  # a panic in Rust is no Exception
                result = f"{error!r:.300}"
            if peak_memory() > limit:
                sys.exit(f"took {peak_memory() >> 20} MiB")
            print(result, flush=True)


def verdict(name, printed):
    """One of `SOUND`, or else all that a case printed."""
    last = printed.strip().rpartition("\n")[2]
    if "panicked" not in printed and last in SOUND:
        return last
    if "parquet" in name and last == "refused":  # Polars prints its panic before taut can catch it
        return "refused noisily"
    return " ".join(printed.split()) or "crashed"


def outcomes(target, first, last):
    """Each case with its verdict. A worker that dies is replaced."""
    while first < last:
        command = [sys.executable, __file__, target, str(first), str(last), "--work"]
        output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
        cases = re.split(r"\nCASE (\d+) (.*):\n", output.decode(errors="replace"))
        assert cases[1:], cases[0]
        for seed, name, printed in zip(cases[1::3], cases[2::3], cases[3::3], strict=True):
            yield int(seed), name, verdict(name, printed)
            first = int(seed) + 1


if __name__ == "__main__":
    arguments = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    if "--work" in sys.argv:
        sys.exit(work(*arguments))
    counts = Counter()
    for seed, name, result in outcomes(*arguments):
        counts[result if result in SOUND else "failed"] += 1
        if result not in SOUND:
            print(seed, name, result[:300], flush=True)
    print(dict(counts))
