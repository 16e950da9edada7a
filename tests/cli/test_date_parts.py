"""The flag `--date-parts`."""

import pyarrow.csv
import pytest

import sqltree
from tests.support.date_tables import daily_counts

TRAIN = "train days.csv --target y --task regression --max-depth 2 --out model.json"


@pytest.mark.parametrize(
    ("flags", "value", "has_parts"),
    [
        ("--date-parts true", True, True),
        ("--date-parts Opened", ["opened"], True),
        ("--date-parts auto", "auto", False),
        ("--model boosting --n-estimators 2", "auto", True),
        ("--model boosting --n-estimators 2 --date-parts false", False, False),
    ],
)
def test_each_spelling(invoke, flags, value, has_parts):
    pyarrow.csv.write_csv(daily_counts(200).select(["opened", "y"]), "days.csv")
    invoke(*TRAIN.split(), *flags.split())
    assert sqltree.load("model.json").date_parts == value
    assert ("opened is a Saturday or Sunday" in invoke("show", "model.json")) == has_parts
