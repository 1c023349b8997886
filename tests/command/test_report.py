"""The page is self-contained, true to the fit, and keeps users' text as text."""

import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from taut.diagnosis import assess_path
from taut.report.held_out import kaplan_meier


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(file).read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def drawn_text(self):
        assert all(source.startswith("data:image/svg+xml;base64,") for source in self.sources)
        pictures = (ElementTree.fromstring(base64.b64decode(source.split(",")[1])) for source in self.sources)
        return {text.strip() for picture in pictures for text in picture.itertext()}


@pytest.mark.parametrize(
    ("columns", "options", "said", "drawn"),
    [
        ("y", "--target y", "z goes with lower y", "actual y"),
        ("y", "--target y --alpha 100", "uses none of the 6 features", "held out ± 1 SE"),
        ("y years", "--target y,years --penalty none", "uses all 5 features", "actual years"),
        ("years", "--target years", "No signal was found", "actual years"),
        ("size", "--target size", "named the right class", "actual share right"),
        (
            "bought",
            "--target bought --family squared_hinge",
            "margin for bought = yes",
            "share predicted right",
        ),
        (
            "claims years",
            "--target claims --exposure years",
            "log of the expected claims",
            "actual mean claims",
        ),
        ("time died", "--time time --event died", "a higher risk of died", "high risk"),
    ],
)
def test_each_kind_of_model_gets_its_page(run, write, columns, options, said, drawn):
    write(*columns.split())
    line = f"fit data.csv {options} --folds 3 --report r.html"
    assert run(line).status == 0
    page = Page("r.html")
    assert said in page.text
    assert f"taut {line}" in page.text
    assert drawn in page.drawn_text()


def test_survival_is_ranked_within_strata_among_the_rows_at_risk(run, write, frame):
    X, y = write(), frame.select("years", pl.col("time") * 3, "died")
    X.hstack(y).with_columns(frame["size"]).write_csv("data.csv")
    run("fit data.csv --start years --time time --event died --strata size --folds 3 --report r.html")
    found = assess_path(X, y, 3, family="cox", strata=frame["size"])
    (start, time, died), size = y.to_numpy()[found.rows].T, frame["size"].to_numpy()[found.rows]
    outlives = (time > time[:, None]) | (time == time[:, None]) & (died == 0)
    pairs = (died[:, None] == 1) & outlives & (start < time[:, None]) & (size == size[:, None])
    share = (found.predictions[:, None] > found.predictions)[pairs].mean()
    assert f"event first {share:.0%} of the time" in Page("r.html").text


def test_kaplan_meier_counts_a_row_only_after_its_start(frame):
    time, died, weights = frame["time", "died", "years"].to_numpy().T
    times, left = kaplan_meier(np.column_stack([time, died, 0 * time, time // 2]), weights)
    hazard = [weights @ (died * (time == t)) / (weights @ ((time // 2 < t) & (t <= time))) for t in times]
    np.testing.assert_allclose(left, np.cumprod(1 - np.array(hazard)), atol=1e-12)


def test_hostile_names_stay_text(run, frame):
    names = {
        "x": "<script>alert(1)</script>",
        "z": "$x_1$",
        "noise": "[red]\x1b[31m",
        "bought": "{{ 7 * 7 }}",
    }
    labels = pl.col("bought").replace({"yes": "=1+1", "no": "$\\bad{$"})
    frame.select("x", "z", "noise", labels, **{"@id": pl.lit("-2+3")}).rename(names).write_csv("data.csv")
    ran = run("fit data.csv --penalty ridge --folds 3 --report r.html --out m.taut --target", names["bought"])
    page = Page("r.html")
    assert "script" not in page.tags
    for name in "<script>alert(1)</script>", "$x_1$", r"[red]\x1b[31m", "{{ 7 * 7 }}":
        assert name in page.text
        assert name in ran.out
    assert "\x1b" not in ran.out + page.text
    assert {"$x_1$", "=1+1", "$\\bad{$"} <= page.drawn_text()
    predictions = run("predict m.taut data.csv --keep @id")
    assert set(predictions.frame["prediction"]) == {"'=1+1", "$\\bad{$"}
    assert not re.search(r"(^|,)[-=+@]", predictions.out, re.MULTILINE)
