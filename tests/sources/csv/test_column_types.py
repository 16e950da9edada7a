"""The type that a CSV column gets, and the errors and warnings where that is not clear."""

import gzip
import math
import re
from datetime import UTC, date, datetime, time

import duckdb
import pyarrow as pa
import pytest

from sqltree import DecisionTreeClassifier, csv
from sqltree.errors import InputError, SqltreeWarning
from sqltree.sources import open_source
from sqltree.sources.csv.files import open_csv
from sqltree.storage.file_sets import find_files

pytestmark = pytest.mark.filterwarnings("error::sqltree.errors.SqltreeWarning")


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def column(save):
    """The column that a file's values, separated here by bars, are read as."""

    def column(values, model=None, delimiter="\t", **options):
        lines = [f"{n}{delimiter}{value}\n" for n, value in enumerate(values.split("|"))]
        path = save(f"n{delimiter}x\n" + "".join(lines))
        source = open_csv(find_files([path]), csv(path, **options), ["x"], model)
        return source.batches(["n", "x"]).read_all()["x"]

    return column


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ("1|-2|+3|NA|null|#N/A|", {}, [1, -2, 3, None, None, None, None]),
        ("1|.5|2E+03|-inf|NaN", {}, [1.0, 0.5, 2000.0, -math.inf, None]),
        ("1.234|5.678", {}, [1.234, 5.678]),
        ("1.234|0.5", {"delimiter": ";"}, [1.234, 0.5]),
        ("9007199254740993|-9223372036854775808|NA", {}, [2**53 + 1, -(2**63), None]),
        ("10000000000000000|0.5", {}, [1e16, 0.5]),
        ("01234|98765|NA", {}, ["01234", "98765", "NA"]),
        ("9" * 40, {}, ["9" * 40]),
        ("EU|NA|", {}, ["EU", "NA", None]),
        ("EU|NA|-999", {"null_values": ["NA", "-999"]}, ["EU", None, None]),
        ("yes|no|0x1F|1_000", {}, ["yes", "no", "0x1F", "1_000"]),
        ("TRUE|false|NA", {}, [True, False, None]),
        ("1,5|1.234,5|1\u00a0234|7", {"decimal": ","}, [1.5, 1234.5, 1234.0, 7.0]),
        ("1.234|12.345.678", {"decimal": ","}, [1234, 12345678]),
        ("1,234.5|1.234|1,23,456", {"decimal": "."}, [1234.5, 1.234, 123456.0]),
        ("2024-02-29|2024/3/1|NA", {}, [date(2024, 2, 29), date(2024, 3, 1), None]),
        ("01.02.2024|13.02.2024", {}, [date(2024, 2, 1), date(2024, 2, 13)]),
        ("1/2/2024 8:30|1/13/2024", {}, [datetime(2024, 1, 2, 8, 30), datetime(2024, 1, 13)]),
        ("01/02/2024|NA", {"date_format": "%m/%d/%Y"}, [date(2024, 1, 2), None]),
        ("01/02/2024 08:30", {"date_format": "%d/%m/%Y"}, [datetime(2024, 2, 1, 8, 30)]),
        ("1 Feb 24 8:30 PM", {"date_format": "%d %b %y %I:%M %p"}, [datetime(2024, 2, 1, 20, 30)]),
        ("20240201|7", {"date_format": "%Y%m%d"}, [20240201, 7]),
        ("2024-01-01T02:00:00+02|2024-01-01 00:00:00Z", {}, [datetime(2024, 1, 1, tzinfo=UTC)] * 2),
        ("t|f|\\N", {}, [True, False, None]),
        ("T|F", {}, [True, False]),
        ("t|f|m", {}, ["t", "f", "m"]),
        (" $-   | $   1,200.50 | $  (7.00)|$ -", {}, [0.0, 1200.5, -7.0, 0.0]),
        (" -   €|2,50 €", {}, [0.0, 2.5]),
        ("$1045.51|-$5|$-6|($7.50)|$ 1,200|8", {}, [1045.51, -5.0, -6.0, -7.5, 1200.0, 8.0]),
        ("$1,234|$12", {}, [1234, 12]),
        ("1.045,51\u00a0€|€3|2,5€", {}, [1045.51, 3.0, 2.5]),
        ("CHF 1'045.50|CHF 2", {}, [1045.5, 2.0]),
        ("\u22121.5|(2)|3.25-", {}, [-1.5, -2.0, -3.25]),
        ("1,045.51|1,234|1.234", {}, [1045.51, 1234.0, 1.234]),
        ("1045,51|1,234|1.234|1,5E+03", {}, [1045.51, 1.234, 1234.0, 1500.0]),
        ("1,234,567|1,234|1 234", {}, [1234567, 1234, 1234]),
        ("1.234.567|1.234", {}, [1234567, 1234]),
        ("1 Jan 2023|01-JAN-2023|01jan2023|2023-Jan-01", {}, [date(2023, 1, 1)] * 4),
        ("Sept. 3, 2023|3rd September 2023|Sun, 3 Sep 2023", {}, [date(2023, 9, 3)] * 3),
        ("Jan 2, 2023, 12:05 AM|2 Jan 2023 0:05", {}, [datetime(2023, 1, 2, 0, 5)] * 2),
        ("1/13/2024 8:30:10 PM", {}, [datetime(2024, 1, 13, 20, 30, 10)]),
        (
            "2023-01-03 11:00:00 +0100|Tue, 03 Jan 2023 10:00:00 GMT",
            {},
            [datetime(2023, 1, 3, 10, tzinfo=UTC)] * 2,
        ),
        ("12:30 pm|1:05am", {}, [time(12, 30), time(1, 5)]),
        ("team|#REF!", {}, ["team", "#REF!"]),
        ("8:30|23:59:59.5", {}, [time(8, 30), time(23, 59, 59, 500_000)]),
    ],
)
def test_values(column, values, options, expected):
    found = column(values, **options).to_pylist()
    assert found == expected
    assert list(map(type, found)) == list(map(type, expected))


def test_integers_beyond_64_bits_are_exact(column):
    assert column(f"{2**70 + 1}|-1").to_pylist() == [2**70 + 1, -1]


@pytest.mark.parametrize(
    ("values", "arrow_type", "expected"),
    [
        ("1970-01-01 00:00:01.0000007|1970-01-01", pa.timestamp("ns"), [10**9 + 700, 0]),
        ("1969-12-31 23:59:59.999999999|NA", pa.timestamp("ns"), [-1, None]),
        ("1970-01-01T05:30:00.000000999+05:30", pa.timestamp("ns", "UTC"), [999]),
        ("00:00:00.123456789", pa.time64("ns"), [123456789]),
    ],
)
def test_nanoseconds_are_kept(column, values, arrow_type, expected):
    found = column(values)
    assert (found.type, found.cast(pa.int64()).to_pylist()) == (arrow_type, expected)


@pytest.mark.parametrize(
    ("values", "options", "value", "remedy"),
    [
        ("999|1,234", {}, "1,234", "decimal=',' (--decimal ,) or decimal='.' (--decimal .)"),
        ("1.5|2,5", {}, "2,5", "as in '1.5'"),
        ("1.234 €", {}, "1.234 €", "--decimal"),
        ("999|1.234", {"delimiter": ";"}, "1.234", "--decimal"),
        ("2,5|1.5", {"decimal": ","}, "1.5", "--decimal"),
        ("01/02/2024|03/04/2024", {}, "01/02/2024", "--date-format"),
        ("13/02/2024|02/13/2024", {}, "13/02/2024", "--date-format"),
        ("13/02/24", {}, "13/02/24", "--date-format"),
        ("1-Feb-24", {}, "1-Feb-24", "--date-format"),
        ("01/02/2024|13/02/2024", {"date_format": "%m/%d/%Y"}, "13/02/2024", "date_format"),
        ("2024-01-01 00:00:00Z|2024-01-02 00:00:00", {}, "2024-01-02 00:00:00", "time zone"),
        ("9007199254740993|0.5", {}, "9007199254740993", "round"),
    ],
)
def test_an_ambiguous_column_is_an_error(column, values, options, value, remedy):
    with pytest.raises(InputError, match=f"column 'x' .* has '{value}'.*{re.escape(remedy)}"):
        column(values, **options)


@pytest.mark.parametrize(
    ("values", "value"),
    [
        ("1|2|about 3", "about 3"),
        ("?|?|?|1.5", "?"),
        ("$5|€7.50", "$5"),
        ("5%|0.05", "5%"),
        ("5 kg|7 kg", "5 kg"),
        ("28 Feb 2024|30 Feb 2024", "30 Feb 2024"),
        ("007|12", "007"),
        ("2024-02-28|2024-02-30", "2024-02-30"),
    ],
)
def test_numbers_and_dates_do_not_become_categories_silently(column, values, value):
    with pytest.warns(SqltreeWarning, match=f"'x' .* has '{re.escape(value)}'.* as categories"):
        assert column(values).to_pylist() == values.split("|")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('x,z\n"1,234",0.5\n', [1234]),
        ("x;z\n1,234;0,5\n", [1.234]),
        ("x;z\n1.234;0,5\n", [1234]),
    ],
)
def test_other_columns_show_the_decimal_mark(read, save, content, expected):
    assert read(save(content))["x"] == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("1.5|#DIV/0!", 1.5),
        ("$2|#NAME?", 2),
        ("3|####", 3),
        ("4|Err:502", 4),
        ("2024-01-31|#WERT!", date(2024, 1, 31)),
        ("true|#VALUE!", True),
    ],
)
def test_a_spreadsheet_error_is_missing(column, values, expected):
    with pytest.warns(SqltreeWarning, match="'x' .* read as missing"):
        assert column(values).to_pylist() == [expected, None]


@pytest.mark.slow
def test_amounts_and_dates_give_the_model_of_their_plain_values(backend, save):
    plain = save("rate,debt,day,y\n8.9,1045.51,2023-01-01,0\n10.5,,2023-02-01,1\n", "plain.csv")
    typed = save('rate,debt,day,y\n8.90%,"$1,045.51",1 Jan 2023,0\n10.5%,#DIV/0!,1 Feb 2023,1\n')
    with (
        pytest.warns(SqltreeWarning, match="'debt' .* '#DIV/0!'"),
        pytest.warns(SqltreeWarning, match="'rate' .* 1% is read as 1"),
    ):
        found = DecisionTreeClassifier(backend=backend).fit(typed, "y")
    assert found.model_ == DecisionTreeClassifier(backend=backend).fit(plain, "y").model_


def test_a_model_of_postgres_booleans_scores_the_table_they_came_from(save):
    model = DecisionTreeClassifier().fit(save("x,y\n" + "t,1\nf,0\n" * 10), "y")
    query = f"SELECT {model.to_sql()} FROM (VALUES (true), (false)) AS t(x)"
    assert duckdb.sql(query).fetchall() == [(1,), (0,)]
    assert model.predict(pa.table({"x": [True, False]})).tolist() == [1, 0]


@pytest.mark.parametrize("rows", ["0, basic\n1, gold\n", "0,basic\n1,gold \n", "0, \n1,gold\n"])
def test_padded_categories_are_reported_by_the_fit(save, rows):
    path = save("y,plan\n" + rows * 10)
    with pytest.warns(SqltreeWarning, match="'plan' .* spaces around"):
        model = DecisionTreeClassifier().fit(path, "y")
    assert model.predict(path).tolist() == [0, 1] * 10


def test_a_pattern_that_is_not_one(column):
    with pytest.raises(InputError, match="%Q"):
        column("1", date_format="%Q")


@pytest.mark.slow
def test_only_the_columns_that_are_used_can_be_refused(backend, save):
    path = save("a;b;c;y\n1,500;1;1;0\n2,500;?;2;1\n")
    with pytest.raises(InputError, match="column 'a'"):
        DecisionTreeClassifier(backend=backend).fit(path, "y")
    model = DecisionTreeClassifier(backend=backend, exclude=["a", "b"]).fit(path, "y")
    assert model.predict(path).tolist() == [0, 1]


def test_the_last_row_can_decide_a_type(read, save):
    with pytest.warns(SqltreeWarning, match="'b' .* has 'x'"):
        found = read(save("a,b,c\n" + "1,1,\n" * 50_000 + "1.7,x,y\n"))
    assert (found["a"][-1], found["b"][0], found["c"][-1]) == (1.7, "1", "y")


def test_files_are_typed_as_one(read, save, tmp_path):
    save("a,code,day,none\n1,10,01/02/2024,NA\n", "1.csv")
    save("a,code,day,none\n", "2.csv")
    (tmp_path / "3.csv.gz").write_bytes(gzip.compress(b"code;a;day\n07;1.5;13/02/2024\n"))
    assert read(tmp_path) == {
        "a": [1.0, 1.5],
        "code": ["10", "07"],
        "day": [date(2024, 2, 1), date(2024, 2, 13)],
        "none": [None, None],
    }
    assert open_source(tmp_path).fields[3].is_untyped


def test_a_fit_says_on_which_scale_it_reads_percentages(column):
    with pytest.warns(SqltreeWarning, match=r"'x' .* has '.*%', and 1% is read as 1, not as 0\.01"):
        assert column("8.90%|12 %|-0.5%|0").to_pylist() == [8.9, 12.0, -0.5, 0.0]
    assert column("8.90%", trained_on(1.5, 2.5)).to_pylist() == [8.9]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"n","x"\n1,NA\nNA,"NA"\n3,""\nNA,NA\n4,"a"\n', [None, "NA", None, None, "a"]),
        ('"x","n"\nNA,NA\n \n"NA",1\r\n"a",2\n', [None, "NA", "a"]),
        ("n,x\n,NA\nNA,a\n1,None\n", [None, "a", "None"]),
        ('"n","x"\n"1","NA"\n"NA","a"\n', [None, "a"]),
        ("n,x\n2024-01-31,\\N\n\\N,NA\n,a\n", [None, "NA", "a"]),
        ("n,x\n1,NULL\nNULL,a\n", [None, "a"]),
        ("n,x\n1,NA\n,a\n", ["NA", "a"]),
        ("n,x\n1,NA\nNA,a\n3,\n", ["NA", "a", None]),
    ],
    ids=range(8),
)
def test_a_marker_is_missing_in_text_if_other_columns_show_it(read, save, content, expected):
    assert read(save(content))["x"] == expected


@pytest.mark.slow
def test_a_file_from_r_is_the_table_with_nulls(backend, save):
    table = pa.table({"n": [1, None] * 30, "x": ["a", "b", None] * 20, "y": [0, 0, 1] * 20})
    rows = "".join(f'{n},"{x}",{y}\n' for n, x, y in zip(*table.to_pydict().values(), strict=True))
    path = save('"n","x","y"\n' + re.sub('"?None"?', "NA", rows))
    model = DecisionTreeClassifier(backend=backend).fit(table, "y")
    assert DecisionTreeClassifier(backend=backend).fit(path, "y").model_ == model.model_
    assert model.predict(path).tolist() == table["y"].to_pylist()
    with pytest.warns(SqltreeWarning, match="'x' has 'NA', which is read as a category"):
        model.predict(save("n,x\n1,NA\n1,a\n"))


def test_a_category_that_the_model_names_is_never_a_marker(save):
    model = DecisionTreeClassifier().fit(
        pa.table({"x": ["NA", "EU", "EU", None] * 20, "y": [1, 0, 0, 0] * 20}), "y"
    )
    assert model.predict(save("n,x\nNA,NA\n1,EU\n")).tolist() == [1, 0]


def trained_on(*values):
    return DecisionTreeClassifier().fit(pa.table({"x": values, "y": [0, 1]}), "y").model_


@pytest.mark.parametrize(
    ("trained", "values", "expected"),
    [
        (("1.50", "a"), "1.50|7", ["1.50", "7"]),
        (("NA", "EU"), "NA|NA", ["NA", "NA"]),
        ((" a", " b"), " a|b", [" a", "b"]),
        (("t", "f"), "t|f", ["t", "f"]),
        (("$5", "8%"), "$5|#REF!", ["$5", "#REF!"]),
        (("1 Jan 2023", "a"), "1 Jan 2023", ["1 Jan 2023"]),
        ((True, False), "t|f", [True, False]),
        ((1.5, 2.5), "$1,045.51", [1045.51]),
        ((1, 2), "NA|NA", [None, None]),
        ((1, 2), "007|12", [7, 12]),
        ((datetime(2020, 1, 1, 8), datetime(2021, 1, 1)), "2024-01-01", [datetime(2024, 1, 1)]),
    ],
)
def test_a_feature_is_read_as_it_was_trained(column, trained, values, expected):
    assert column(values, trained_on(*trained)).to_pylist() == expected


def test_a_word_in_a_number_feature_is_an_error(column):
    with pytest.raises(InputError, match=r"'x' .* has '\?'.*trained on integer.*--null-values"):
        column("1|?", trained_on(1, 2))


@pytest.mark.slow
def test_a_file_is_scored_as_the_model_was_trained(backend, save, tmp_path):
    table = pa.table({"x": ["1.50", "7", "a"], "y": ["1", "0", "0"]})
    model = DecisionTreeClassifier(backend=backend).fit(table, "y")
    path = save("x;price;fee;paid;y\n1.50;2,5;$4;t;1\n7;3;$5;f;0\n")
    assert model.predict(path).tolist() == ["1", "0"]
    assert model.score(path, "y") == 1
    model.predict_to(path, tmp_path / "scored.csv")
    assert '1.50,"2,5",$4,t,' in (tmp_path / "scored.csv").read_text()
