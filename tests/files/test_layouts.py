"""The same table, saved in many ways, is read as the same frame."""

import csv
import gzip
import io
import unicodedata
import zipfile
from datetime import date, datetime, time

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from taut.tables.files import Reading, limits, read_table

CLEAN = pl.DataFrame(
    {
        "city": ["Köln", "Lee, Al", 'say "hi"', "Köln", "a;b", None],
        "price": [1234.5, -15.25, 99999.75, None, 7.0, 70.5],
        "weight": [2.875, 1.125, 3.375, 1.625, 4.875, 2.125],
        "count": [1200, 7, 15000, 3, 44, 45],
        "day": [
            date(2024, 1, 2),
            date(2024, 2, 15),
            None,
            date(2024, 4, 4),
            date(2024, 5, 6),
            date(2024, 6, 7),
        ],
        "ok": [True, False, True, False, True, True],
    }
)
TEXT = CLEAN.write_csv()
HEADER, *LINES = TEXT.splitlines(keepends=True)
BODY = "".join(LINES)
COMMAS = CLEAN.write_csv(separator=";", decimal_comma=True)
ROWS = [CLEAN.columns, *CLEAN.rows()]


@pytest.fixture
def read(tmp_path):
    def read(content, **reading):
        path = tmp_path / "table [1].dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, Reading(**reading))

    return read


def workbook(**sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"default_date_format": "yyyy-mm-dd", "in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(at, 0, row)
    return stream.getvalue()


def parquet(frame):
    stream = io.BytesIO()
    frame.write_parquet(stream)
    return stream.getvalue()


SAME = {
    "plain": TEXT,
    "gzip": gzip.compress(TEXT.encode()),
    "parquet": parquet(CLEAN),
    "tabs": CLEAN.write_csv(separator="\t"),
    "pipes": CLEAN.write_csv(separator="|"),
    "semicolons": CLEAN.write_csv(separator=";"),
    "spaces": CLEAN.write_csv(separator=" ", null_value="NA").replace("\n", "  \n").replace(" t", " \t t"),
    "decimal commas": COMMAS,
    "thousands points": COMMAS.replace("1234,5", "1.234,5")
    .replace("1200", "1.200")
    .replace("15000", "15.000"),
    "thousands commas": TEXT.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "saved again with commas": COMMAS.replace("\n", ",,\n"),
    "quoted": CLEAN.write_csv(quote_style="always"),
    "space after comma": CLEAN.write_csv(separator="|", quote_style="non_numeric").replace("|", ", "),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "latin-1": TEXT.encode("latin-1"),
    "nfd": unicodedata.normalize("NFD", TEXT),
    "sep line": "sep=;\n" + COMMAS,
    "title": "Sales; all, of them,,,,\n,,,,,\n" + TEXT,
    "title with a comma": "Sales, 2024\n\n" + COMMAS,
    "comments": "# Exported: 2024-01-01\n# Source: here\n" + TEXT,
    "group names": "Where,What,,,,\n" + TEXT,
    "units": HEADER + ",$,kg,,,\n" + BODY,
    "empty rows": HEADER + LINES[0] + ",,,,,\n \n\n" + "".join(LINES[1:]) + ",,,,,\n\n",
    "header again": HEADER + "".join(LINES[:4]) + "Part two,,,,,\n" + HEADER + "".join(LINES[4:]),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "fence": f"```csv\n{TEXT}```\n",
    "total": TEXT + "Total,1,2,3,NA,\n",
    "sums": TEXT + "Alles,101296.5,16,16299,,\n",
    "padded names": HEADER.replace(",", " , ") + BODY,
    "xlsx": workbook(data=ROWS),
    "xlsx with title and notes": workbook(
        about=[["Read me"]], data=[["Sales"], [], *([None, *r] for r in ROWS)]
    ),
    "xlsx as text": workbook(data=list(csv.reader(io.StringIO(COMMAS), delimiter=";"))),
}


@pytest.mark.parametrize("way", SAME)
def test_every_way_of_saving_gives_the_same_frame(read, way):
    assert_frame_equal(read(SAME[way]).frame, CLEAN, check_exact=True)


@pytest.mark.parametrize("way", ["title", "units", "empty rows", "header again", "fence", "total", "sums"])
def test_what_is_skipped_is_said(read, way):
    assert any(note.startswith("Skipped") for note in read(SAME[way]).notes)
    assert read(TEXT).notes == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "It is empty"),
        (HEADER, "no rows"),
        (TEXT + "x,1,2\n", "line 8 has 3 fields, but the header has 6"),
        (TEXT + "x,1,5,2,3,2024-01-01,true\n", "line 8 has 7 fields"),
        ("a,b\n" + "1,x\n" * 300 + "2\n" + "1,x\n", "line 302 has 1 field"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3 has a quotation mark"),
        ('a,b\n"two\nlines",1.5\nx,2.5\ny,oops\n', "line 5, column 'b': 'oops'"),
        ("a,^b$\n1,x\n", "for a pattern"),
        ("a,b,a\n1,2,3\n", "2 columns are named 'a'"),
        (gzip.compress(TEXT.encode())[:-20], "gzip data are damaged"),
        (parquet(CLEAN)[:-20], "damaged or cannot be read: parquet"),
        (SAME["xlsx"][:-200], "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "old or password-protected Excel"),
        (np.random.default_rng(0).bytes(5000), "not CSV"),
        (workbook(s=[["a", "b"], [1, 1.5], [2, 2.5], [3, "#DIV/0!"]]), "row 4, column 'b': '#DIV/0!'"),
        (workbook(s={0: ["a"], 1_000_000: [None] * 16_000 + [1]}), "Cell limit exceeded"),
        ("," * limits.MAX_COLUMNS + "a\n", "100,001 columns; the limit is 100,000"),
        ("1 1:2\n0 3:1 2:5\n", "not valid svmlight"),
        ("a;b\n" + "0,5;1\n" * 300 + "1,5;2.5\n", "line 302, column 'b': '2.5' has the decimal mark '.'"),
        (BODY, "no header: line 1 holds '1234.5'"),
        ("5.1,3.5,1.4,0.2,setosa\n4.9,3,1.4,0.2,setosa\n", "no header"),
        ("1\tgood film\n0\tbad film\n", "no header"),
        ("red,round,yes\nred,flat,no\nblue,round,yes\n", "no header"),
        (workbook(s=ROWS[1:]), "no header: row 1"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_archives_that_unpack_too_far_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "unpacked_limit", lambda packed: 10_000)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(20_000))
    for packed in gzip.compress(b"1,2\n" * 5000), stream.getvalue():
        with pytest.raises(ValueError, match="unpacks to more than"):
            read(packed)


def test_rows_that_only_look_like_summaries_are_kept(read):
    assert read("brand,land,x\nShell,NL,1\nBP,UK,2\nEni,IT,4\nTotal,FR,3\n").frame.height == 4
    assert read("a,b\nNA,NA\n1,2\n3,\n,4\n").frame.rows() == [(None, None), (1, 2), (3, None), (None, 4)]


def test_one_column_keeps_its_gaps_and_spaces(read):
    assert read("car name\nMazda RX4\n\nFiat\nFord T 1\n\n").frame.rows() == [
        ("Mazda RX4",), (None,), ("Fiat",), ("Ford T 1",)
    ]  # fmt: skip


def test_row_names_without_a_header(read):
    for content in ",a,b\nx,1,2\ny,3,4\n", '"a" "b"\n"x" 1 2\n"y" 3 4\n':
        assert read(content).frame.to_dict(as_series=False) == {
            "Unnamed: 0": ["x", "y"],
            "a": [1, 3],
            "b": [2, 4],
        }


@pytest.mark.parametrize(
    "names",
    ["0,1,2", "land,2019,2024", "1,2,y", "2024-01-01,2024-01-02,2024-01-03", "1st,2nd,3rd",
     "land,900.5,902,904.1,906,907.9,910,912,914.2"],
)  # fmt: skip
def test_numbers_may_name_columns(read, names):
    row = ",".join("Peru" if name == "land" else "4.5" for name in names.split(","))
    assert read(f"{names}\n{row}\n{row}\n").frame.columns == names.split(",")


def test_commas_in_a_category_are_no_decimal_marks(tmp_path):
    (path := tmp_path / "t.tsv").write_text("n\tpicks\tx\n1\t1,2\t0.5\n2\t2,3\t1.5\n")
    assert read_table(path, kinds={"picks": "category"}).frame.row(0) == (1, "1,2", 0.5)


def test_a_late_thousands_point_among_decimal_commas(read):
    assert read("a;b\n" + "0,5;7\n" * 300 + "1,5;1.200\n").frame.row(-1) == (1.5, 1200)


def test_serial_numbers_are_dates_where_the_name_or_the_model_says_so(read, tmp_path):
    rows = [["Sale date", "pay", "day"], [45293, 45293, 1], [None, 45294, 2]]
    for content in workbook(s=rows), "Sale date,pay,day\n45293,45293,1\n,45294,2\n":
        assert read(content).frame.rows() == [(date(2024, 1, 2), 45293, 1), (None, 45294, 2)]
    (path := tmp_path / "new.csv").write_text("date;sold\n45293;45293,4375\n")
    frame = read_table(path, kinds={"date": "number", "sold": "date"}, only=True).frame
    assert frame.rows() == [(45293, datetime(2024, 1, 2, 10, 30))]


@pytest.mark.parametrize("name", ["steps per day", "day_revenue", "sales_to_date", "YearToDate", "update"])
def test_amounts_are_not_taken_for_serial_dates(read, name):
    assert read(f"{name},SaleDate\n45293,45293\n").frame.rows() == [(45293, date(2024, 1, 2))]


def test_tabs_without_quoting(read):
    assert read('y\ttext\n1\t"Hi" he said\n0\t"open\n1\t5" nail\n').frame["text"].to_list() == [
        '"Hi" he said', '"open', '5" nail'
    ]  # fmt: skip


def test_workbook_cells_keep_their_precision_and_type(read):
    rows = [["x", "at"], [1 / 3, datetime(2024, 1, 2, 10, 30)], [1e-12, datetime(2024, 1, 3)], ["NA", None]]
    frame = read(workbook(a=ROWS, b=rows), sheet="b").frame
    assert frame["x"].to_list() == [0.3333333333333333, 1e-12, None]
    assert frame["at"].dt.time().to_list() == [time(10, 30), time(0), None]
    with pytest.raises(ValueError, match="Unknown sheet 'dta'"):
        read(SAME["xlsx"], sheet="dta")


def test_a_workbooks_durations_are_days(read):
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["wait", 0.5, 2.25], book.add_format({"num_format": "[h]:mm"}))
    assert read(stream.getvalue()).frame["wait"].to_list() == [0.5, 2.25]


def test_options_that_do_not_apply_are_refused(read):
    with pytest.raises(ValueError, match="--sheet has no meaning"):
        read(TEXT, sheet="a")
    assert read("a,b\nñ,1\n".encode("cp850"), encoding="cp850").frame["a"][0] == "ñ"


def test_svmlight_columns_are_the_indices_as_written(read):
    table = read("# made here\n1 qid:7 1:0.5 3:2\n-1 qid:8 2:1\n")
    assert table.matrix.toarray().tolist() == [[0, 0.5, 0, 2], [0, 0, 1, 0]]
    assert (table.target.tolist(), table.groups.tolist()) == ([1, -1], [7, 8])


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_survive_the_csv_module(read, seed):
    rng = np.random.default_rng(seed)
    words = ["a b", "c,d", "e;f", 'g"h', "i\nj", "k\tl", "m", "é"][: rng.integers(1, 9)]
    n_rows = rng.integers(1, 300)
    columns = {f"w{j}": rng.choice(words, n_rows).tolist() for j in range(rng.integers(1, 3))}
    columns |= {
        f"x{j}": rng.normal(size=n_rows) * 10.0 ** rng.integers(-9, 9) for j in range(rng.integers(1, 3))
    }
    frame, stream = pl.DataFrame(columns), io.StringIO()
    csv.writer(stream, delimiter=",;\t|"[seed % 4]).writerows([frame.columns, *frame.rows()])
    assert_frame_equal(read(stream.getvalue()).frame, frame, check_exact=True)
