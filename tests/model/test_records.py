import math
from decimal import Decimal, FloatOperation, localcontext

import numpy as np
import pandas as pd
import pytest

from sqltree import DecisionTreeClassifier, SqltreeWarning
from sqltree.errors import InputError
from sqltree.model.columns import Feature, Kind
from sqltree.model.tree import ThresholdSplit
from tests.support.random_models import leaves_of, model_of

LEFT, RIGHT = 1, 2


def stump(kind, threshold, missing_left=False):
    features = [Feature("income", kind), Feature("unused", Kind.DATE)]
    return model_of(features, [ThresholdSplit(0, threshold, missing_left), (0.0,), (1.0,)])


@pytest.mark.parametrize(
    "missing",
    [None, math.nan, np.float32("nan"), Decimal("NaN"), pd.NA, pd.NaT, np.datetime64("NaT", "s")],
)
@pytest.mark.parametrize("kind", [Kind.INTEGER, Kind.TIMESTAMP])
def test_every_spelling_of_missing(kind, missing):
    assert leaves_of(stump(kind, 0, missing_left=True), [{"income": missing}]) == [LEFT]
    assert leaves_of(stump(kind, 0, missing_left=False), [{"income": missing}]) == [RIGHT]


@pytest.mark.parametrize(
    ("kind", "threshold", "at", "above"),
    [
        (Kind.INTEGER, 2**53, 2**53, 2**53 + 1),
        (Kind.INTEGER, 10**30, Decimal(10**30), Decimal(f"{10**30}.001")),
        (Kind.FLOAT, 0.1, 0.1, np.float32(0.1)),
        (Kind.FLOAT, 0.3, Decimal("0.3"), 1),
        (Kind.DECIMAL, Decimal("0.1"), 0.1, math.nextafter(0.1, 1)),
    ],
)
def test_numbers_of_any_kind(kind, threshold, at, above):
    with localcontext(prec=3, traps=[FloatOperation]):
        leaves = leaves_of(stump(kind, threshold), [{"income": at}, {"income": above}])
    assert leaves == [LEFT, RIGHT]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"Incomes": 1}, "needs column 'income'.*did you mean 'Incomes'"),
        ({}, "needs column 'income'"),
        ({"income": "1"}, "column 'income' is '1'.*a number"),
        ({"income": True}, "column 'income' is True"),
        ({"income": [1]}, r"column 'income' is \[1\]"),
        ([1], "expected a dict"),
    ],
)
def test_a_bad_record_is_named(record, message):
    with pytest.raises(InputError, match=f"record 1: .*{message}"):
        leaves_of(stump(Kind.INTEGER, 0), [{"income": 1}, record])


def test_records_on_another_scale_get_a_warning():
    model = DecisionTreeClassifier().fit([{"rate": n, "y": n > 40} for n in range(100)] * 2, "y")
    with pytest.warns(SqltreeWarning, match="'rate' of the records .* 100 times smaller"):
        model.predict([{"rate": n / 100} for n in range(100)])
