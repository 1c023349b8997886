"""Numbers, dates and gaps as people spell them."""

from datetime import date, datetime, time

import pytest

from taut.tables.files import Reading, read_table


@pytest.fixture
def column(tmp_path):
    def column(cells, kind=None, usual=None, **reading):
        path = tmp_path / "table.tsv"
        path.write_text("n\tx\n" + "".join(f"r\t{cell}\n" for cell in cells.split("|")), encoding="utf-8")
        kinds = {"X": kind} if kind else {}
        usual = Reading(separator="\t", **usual or {})
        return (
            read_table(path, Reading(**reading), kinds=kinds, only=bool(kind), usual=usual)
            .frame[:, -1]
            .to_list()
        )

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1.234|2.500", [1.234, 2.5]),
        ("1,234|2,5", [1.234, 2.5]),
        ("1,234|1,000,000|12,34,567", [1234, 1_000_000, 1_234_567]),
        ("1\u00a0234,5|1'000", [1234.5, 1000]),
        ("(1.5)|2.5-|\u22123|\uff14", [-1.5, -2.5, -3, 4]),
        ("$1,200.50|-$3|$-4|0", [1200.5, -3, -4, 0]),
        ("12,5 €|3 €", [12.5, 3]),
        ("5 kg|7.5kg", [5, 7.5]),
        ("12.5%|50%", [0.125, 0.5]),
        ("1,5E-3|2", [0.0015, 2]),
        ("1.5|?|NA|-|.|None", [1.5, None, None, None, None, None]),
        ("TRUE|false|", [True, False, None]),
        ("01|02|10", ["01", "02", "10"]),
        ("12345678901234567|12345678901234568", ["12345678901234567", "12345678901234568"]),
        ("R11|R24|R11", ["R11", "R24", "R11"]),
        ("Winter|WINTER|Winter.|Winter|Late\u00a0May|Late May|Late May", ["Winter"] * 4 + ["Late May"] * 3),
        ("AA|Aa|aa", ["AA", "Aa", "aa"]),
        ("4WD|2WD", ["4WD", "2WD"]),
        ("1|2|3+|1|3+", ["1", "2", "3+", "1", "3+"]),
        ("None|-|Gd", ["None", "-", "Gd"]),
        ("1.2.3|1.10.0", ["1.2.3", "1.10.0"]),
        ("13/01/2024|01/02/2024", [date(2024, 1, 13), date(2024, 2, 1)]),
        ("1/13/24|1/2/24", [date(2024, 1, 13), date(2024, 1, 2)]),
        ("2 Jan 2024|March 3, 2024|04-Apr-24", [date(2024, 1, 2), date(2024, 3, 3), date(2024, 4, 4)]),
        ("1/13/2024 12:05 AM|1/13/2024 1:05 pm", [datetime(2024, 1, 13, 0, 5), datetime(2024, 1, 13, 13, 5)]),
        ("2024-01-02T01:00:00+02:00|2024-01-02T00:00Z", [datetime(2024, 1, 1, 23), datetime(2024, 1, 2)]),
        ("18.00.00|09.30.00", [time(18), time(9, 30)]),
    ],
)
def test_spellings(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1,234|2,500", "line 2, column 'x': '1,234' may hold a decimal mark or a thousands mark"),
        ("01/02/2024|03/04/2024", "line 2, .* --date-order"),
        ("13/01/2024|14/01/2024|01/13/2024", "line 4, .* not written like the rest"),
        ("1.5|2.5|3,5", "line 4, .* not written like the rest"),
        ("1.5|about 3|2.5", "line 3, column 'x': 'about 3' is not a number"),
        ("5 kg|7 kg|300 g", "line 4, column 'x': '300 g'"),
        ("5%|7%|0.3", "line 4, column 'x': '0.3'"),
        ("$5.5|$7|€3", "line 4, column 'x': '€3'"),
        ("1|2|inf", "line 4, column 'x': 'inf'"),
        ("1.5|" * 300 + "1e999", "line 302, .* is infinite"),
        ("2024-01-01|2024-02-30|2024-03-01", "line 3, .* is not a date"),
        ("unknown|" * 100 + "|".join(map(str, range(50))), "line 2, column 'x': 'unknown' .* 99 more"),
    ],
    ids=lambda value: value[:20],
)
def test_doubt_names_the_cell(column, cells, message):
    with pytest.raises(ValueError, match=message):
        column(cells)


def test_options_settle_doubt(column):
    assert column("1,234|2,500", decimal=",") == [1.234, 2.5]
    assert column("1,234|2,500", decimal=".") == [1234, 2500]
    assert column("1.234|2.500", decimal=",") == [1234, 2500]
    assert column("01/02/2024", date_order="day") == [date(2024, 2, 1)]
    assert column("01/02/2024", date_order="month") == [date(2024, 1, 2)]
    assert column("1.5|-200.0|-200|n.d.", missing=("-200", "n.d.")) == [1.5, None, None, None]
    assert column("1.5|-200.0", missing=("-200",)) == [1.5, None]


def test_one_row_is_read_as_training_was(column):
    assert column("10", "category") == ["10"]
    assert column("01", "number") == [1]
    assert column("", "number") == [None]
    assert column("", "date") == [None]
    assert column("1,234", "number", {"decimal": ","}) == [1.234]
    assert column("1.234", "number", {"decimal": ","}) == [1234]
    assert column("1.5", "number", {"decimal": ","}) == [1.5]
    assert column("01/02/2024", "date", {"date_order": "day"}) == [date(2024, 2, 1)]
    with pytest.raises(ValueError, match="'abc' is not a number"):
        column("abc", "number")
