"""Folders and zips of images, from the reader to the command."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image
from scipy import stats

import taut
from taut.cli import main
from taut.nn import Augment, read_images
from taut.nn.images import classes_of
from taut.report.images import accuracy_interval

SPOTTED = "<b>spotted"


@pytest.fixture
def cells(tmp_path):
    """Ten patients' images, of mixed sizes and modes; a spot marks the class."""
    rng, rows = np.random.default_rng(0), []
    for i in range(100):
        label, side = (SPOTTED, "clear")[i % 2], rng.integers(12, 20)
        pixels = rng.integers(60, size=(side, side), dtype=np.uint8)
        pixels[4:8, 4:8] += np.uint8(190 * (label == SPOTTED))
        (folder := tmp_path / "cells" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).convert(("L", "RGB", "RGBA")[i % 3]).save(folder / f"{i}.png")
        rows.append({"path": f"{label}/{i}.png", "label": label, "patient": f"p{i // 10}"})
    pl.DataFrame(rows).write_csv(tmp_path / "cells" / "index.csv")
    return tmp_path / "cells"


def run(capsys, *words):
    status = main([str(word) for word in words])
    return status, *capsys.readouterr()


def test_one_picture_in_every_form_reads_alike(tmp_path):
    pixels = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)
    grey, exif = Image.fromarray(pixels), Image.Exif()
    exif[274] = 6
    grey.rotate(90, expand=True).save(tmp_path / "sideways.png", exif=exif)
    for mode, suffix in (
        ("L", "PNG"),
        ("LA", "png"),
        ("RGBA", "png"),
        ("P", "gif"),
        ("CMYK", "tif"),
        ("F", "tif"),
    ):
        grey.convert(mode).save(tmp_path / f"{mode}.{suffix}")
    Image.fromarray(pixels.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for stray in "._L.png", ".DS_Store", "notes.txt":
        (tmp_path / stray).write_text("no image")
    (tmp_path / "loop").symlink_to(tmp_path)
    found = read_images(tmp_path)
    np.testing.assert_array_equal(found.X, np.broadcast_to(pixels[..., None], (8, 4, 6, 3)))
    assert found.other_files == ["notes.txt"]
    with pytest.raises(ValueError, match="limit"):
        read_images(tmp_path, size=100_000)


def test_a_drawing_on_a_transparent_ground_stays_visible(tmp_path):
    Image.fromarray(np.array([[[0, 255], [0, 0], [255, 255]]], np.uint8)).save(tmp_path / "a.png")
    assert read_images(tmp_path / "a.png").X[0, 0, :, 0].tolist() == [0, 128, 255]


def test_classes_are_the_first_folders_that_differ():
    assert classes_of(["top/cat/a/1.png", "top/cat/2.png", "top/dog/3.png"]).tolist() == ["cat", "cat", "dog"]
    for paths, message in [
        (["train/cat/1.png", "test/cat/2.png"], "which level"),
        (["cat/1.png", "dog/2.png", "3.png"], "'3.png' is in no class folder"),
        (["cat/1.png", "cat/2.png"], "all in one folder"),
    ]:
        with pytest.raises(ValueError, match=message):
            classes_of(paths)


def test_fit_a_zip_by_patient_and_predict_its_folder(cells, tmp_path, capsys):
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "cells")
    model, page, table = (tmp_path / name for name in ("m.taut", "r.html", "p.csv"))
    status, out, _ = run(capsys, "fit", archive, "--epochs", 5, "--out", model, "--report", page, "--json")
    record = json.loads(out)
    assert (status, record["group"], record["accuracy"]) == (0, "patient", 1)
    assert sorted(name for part in record["groups"].values() for name in part) == [f"p{i}" for i in range(10)]
    assert "&lt;b&gt;spotted" in page.read_text()
    assert SPOTTED not in page.read_text()
    assert run(capsys, "predict", model, cells, "--out", table)[0] == 0
    predictions = pl.read_csv(table)
    assert len(predictions) == 100
    assert predictions["prediction"].to_list() == [file.split("/")[0] for file in predictions["file"]]


def test_the_reported_figures_are_those_of_the_saved_model(cells, tmp_path, capsys):
    index = pl.read_csv(cells / "index.csv")
    index = index.with_columns(pl.col("label").shuffle(0), pl.col("path").str.extract(r"(\d+)\.png"))
    index.write_csv(tmp_path / "labels.csv", separator=";")
    words = "--index", tmp_path / "labels.csv", "--target", "label", "--out", tmp_path / "m.taut"
    record = json.loads(
        run(capsys, "fit", cells, *words, "--epochs", 2, "--report", tmp_path / "r.html", "--json")[1]
    )
    found = read_images(cells)
    said = dict(zip(found.paths, taut.load(tmp_path / "m.taut").predict(found.X), strict=True))
    said = {path.split("/")[1].removesuffix(".png"): label for path, label in said.items()}
    test = index.filter(pl.col("patient").is_in(record["groups"]["test"]))
    right = np.array([said[path] == label for path, label, _ in test.iter_rows()])
    clear = (test["label"] == "clear").to_numpy()
    assert record["accuracy"] == right.mean() < 1
    assert record["classes"]["clear"]["sensitivity"] == right[clear].mean()
    assert record["classes"]["clear"]["specificity"] == right[~clear].mean()
    assert "not clearly better" in (tmp_path / "r.html").read_text()


def test_no_accuracy_is_claimed_without_a_test(cells, tmp_path, capsys):
    status, out, _ = run(capsys, "fit", cells, "--holdout", 0, "--epochs", 1, "--report", tmp_path / "r.html")
    assert status == 0
    assert "accuracy is not known" in out


def test_ctrl_c_saves_the_best_weights_but_over_no_file(cells, tmp_path, capsys, monkeypatch):
    (tmp_path / "old.taut").write_text("old")
    for name in "old.taut", "new.taut":

        def interrupting(self, batch, calls=iter(range(20))):  # noqa: B008
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return batch

        monkeypatch.setattr(Augment, "__call__", interrupting)
        assert run(capsys, "fit", cells, "--out", tmp_path / name)[0] == 130
    assert (tmp_path / "old.taut").read_text() == "old"
    assert len(taut.load(tmp_path / "new.taut").history_["validation"]) == 2


def edited(change):
    return lambda cells: change(pl.read_csv(cells / "index.csv")).write_csv(cells / "index.csv")


@pytest.mark.parametrize(
    ("spoil", "words", "message"),
    [
        (lambda cells: (cells / "clear/1.png").write_text("text"), (), "'clear/1.png'"),
        (lambda cells: (f := cells / "clear/3.png").write_bytes(f.read_bytes()[:90]), (), "'clear/3.png'"),
        (lambda cells: (cells / "index.csv").unlink(), ("--group", "patient"), "--group"),
        (edited(lambda index: index[:-1]), (), "'clear/99.png'"),
        (edited(lambda index: index.with_columns(pl.col("patient").replace("p3", None))), (), "no 'patient'"),
        (edited(lambda index: index.with_columns(site=pl.int_range(100) % 3)), (), "'patient', 'site'"),
        (bool, ("--group", "patiant"), "Did you mean 'patient'"),
        (bool, ("--folds", 3), "--folds"),
        (bool, ("--group", "label"), "too few groups"),
    ],
)
def test_a_refusal_is_one_line_that_names_the_cause(cells, capsys, spoil, words, message):
    spoil(cells)
    status, _, error = run(capsys, "fit", cells, *words)
    assert (status, error.count("\n")) == (1, 1)
    assert message in error


def test_the_interval_is_exact_for_separate_images_and_covers_for_groups():
    exact = stats.binomtest(45, 50).proportion_ci()
    assert accuracy_interval(np.arange(50) < 45, np.arange(50)) == pytest.approx(exact, abs=0.003)
    rng, groups = np.random.default_rng(0), np.arange(2000) // 100
    intervals = [accuracy_interval(rng.random(2000) < rng.beta(8, 2, 20)[groups], groups) for _ in range(200)]
    assert 0.9 < np.mean([low < 0.8 < high for low, high in intervals]) < 0.99
