import gzip
import subprocess
import sys
from datetime import UTC, date, datetime

import pytest

from sqltree.backends.csv_options import csv
from sqltree.backends.sources import open_source
from sqltree.errors import InputError


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return save


def test_types_and_quoting_are_detected(read, save):
    path = save(
        "\ufeffn;text;day;at;flag\r\n"
        '1;"a;""b""";2024-02-29;2024-01-01 02:00:00+02;true\r\n'
        ";#c;;;false\r\n",
        name="it's [1].csv",
    )
    assert read(path) == {
        "n": [1, None],
        "text": ['a;"b"', "#c"],
        "day": [date(2024, 2, 29), None],
        "at": [datetime(2024, 1, 1, tzinfo=UTC), None],
        "flag": [True, False],
    }


def test_the_last_row_can_decide_a_type(read, save):
    found = read(save("a,b\n" + "1,1\n" * 50_000 + "1.7,x\n"))
    assert (found["a"][-1], found["b"][0]) == (1.7, "1")


def test_options(read, save):
    path = save("é|x|day\nü|1,5|01/02/2024\n?|?|\n", "export.dat", "latin-1")
    options = {"decimal": ",", "encoding": "latin-1", "date_format": "%m/%d/%Y"}
    assert read(csv(path, delimiter="|", null_values="?", **options)) == {
        "é": ["ü", None],
        "x": [1.5, None],
        "day": [date(2024, 1, 2), None],
    }


def test_files_are_unified_and_an_empty_column_has_no_type(read, save, tmp_path):
    save("a,b,c\n1,,\n", "1.csv")
    save("a,b,c\n", "2.csv")
    (tmp_path / "3.csv.gz").write_bytes(gzip.compress(b"b,a\n2,1.5\n"))
    assert read(tmp_path) == {"a": [1.0, 1.5], "b": [None, 2], "c": [None, None]}
    assert open_source(tmp_path).fields[2].is_untyped


def test_names_are_kept_as_written(read, save):
    assert read(save(",a,A\n0,1,2\n")) == {"column0": [0], "a": [1], "A": [2]}
    with pytest.raises(InputError, match="more than one column named 'a'"):
        open_source(save("a,a\n1,2\n"))


@pytest.mark.parametrize("content", ["", "a,b\né,1\n"])
def test_an_unreadable_file_is_named(save, content):
    with pytest.raises(InputError, match=r"data\.csv"):
        open_source(save(content, encoding="latin-1"))


@pytest.mark.parametrize(
    "option", [{"decimal": ";"}, {"delimiter": ""}, {"encoding": 8}, {"null_values": [-999]}]
)
def test_bad_options(option):
    with pytest.raises(InputError, match=next(iter(option))):
        csv("data.csv", **option)


@pytest.mark.parametrize(
    ("module", "absent"),
    [("csv_options", "duckdb numpy polars pyarrow"), ("sources", "duckdb pandas polars")],
)
def test_no_needless_import(module, absent):
    code = f"import sys, sqltree.backends.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(absent.split()) & set(loaded)
