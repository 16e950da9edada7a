from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sqltree.errors import InputError
from sqltree.model.columns import Kind
from sqltree.model.model import Target
from sqltree.model.values import from_python, from_text, label_array, to_python, to_text
from tests.support.random_models import CONSTANTS, DAY, SECOND


@pytest.mark.parametrize("kind", Kind)
def test_text_round_trips_whatever_the_decimal_context(kind):
    with localcontext(prec=3):
        assert [from_text(to_text(v, kind), kind) for v in CONSTANTS[kind]] == CONSTANTS[kind]


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        (-719_162, Kind.DATE, "0001-01-01"),
        (DAY, Kind.TIME, "24:00:00"),
        (10 * SECOND + SECOND // 2, Kind.TIME, "00:00:10.5"),
        (-1, Kind.TIMESTAMP, "1969-12-31 23:59:59.999999999"),
        (0, Kind.TIMESTAMPTZ, "1970-01-01 00:00:00+00:00"),
        (Decimal("1E-9"), Kind.DECIMAL, "0.000000001"),
    ],
)
def test_text_is_plain_or_iso(value, kind, text):
    assert to_text(value, kind) == text


@pytest.mark.parametrize(
    ("obj", "kind", "arrow_type"),
    [
        (date(1969, 7, 20), Kind.DATE, pa.date32()),
        (time(23, 59, 59, 1), Kind.TIME, pa.time64("ns")),
        (datetime(1900, 1, 1, 1, 1, 1, 1), Kind.TIMESTAMP, pa.timestamp("ns")),
        (pd.Timestamp("1969-12-31 23:59:59.123456789"), Kind.TIMESTAMP, pa.timestamp("ns")),
        (np.datetime64("1969-12-31T23:59:59.123456789"), Kind.TIMESTAMP, pa.timestamp("ns")),
        (
            datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=5, minutes=45))),
            Kind.TIMESTAMPTZ,
            pa.timestamp("ns", "UTC"),
        ),
        (
            pd.Timestamp("2020-06-01 00:00:00.000000001", tz="Europe/Paris"),
            Kind.TIMESTAMPTZ,
            pa.timestamp("ns", "UTC"),
        ),
    ],
)
def test_temporals_count_as_arrow_does(obj, kind, arrow_type):
    assert from_python(obj, kind) == pa.scalar(obj, arrow_type).value


@pytest.mark.parametrize("obj", [np.datetime64("9999-12-31T00:00:00"), pd.Timestamp.min])
def test_far_timestamps_do_not_wrap(obj):
    assert to_python(from_python(obj, Kind.TIMESTAMP), Kind.TIMESTAMP) == obj


@pytest.mark.parametrize(
    ("obj", "kind", "value"),
    [
        (np.uint64(2**64 - 1), Kind.INTEGER, 2**64 - 1),
        (Decimal(10**37 + 1), Kind.INTEGER, 10**37 + 1),
        (np.float32(0.5), Kind.FLOAT, 0.5),
        (10**400, Kind.FLOAT, float("inf")),
        (np.True_, Kind.BOOLEAN, True),
        (np.str_("a"), Kind.STRING, "a"),
    ],
)
def test_scalars_become_plain_values(obj, kind, value):
    converted = from_python(obj, kind)
    assert (converted, type(converted)) == (value, type(value))


@pytest.mark.parametrize(
    ("obj", "kind"),
    [
        (True, Kind.INTEGER),
        (1, Kind.BOOLEAN),
        (1.5, Kind.INTEGER),
        ("1", Kind.FLOAT),
        (np.timedelta64(1, "s"), Kind.INTEGER),
        (datetime(2020, 1, 1), Kind.DATE),
        (datetime(2020, 1, 1), Kind.TIMESTAMPTZ),
        (datetime(2020, 1, 1, tzinfo=UTC), Kind.TIMESTAMP),
    ],
)
def test_another_kind_is_refused(obj, kind):
    with pytest.raises(InputError, match="expected a"):
        from_python(obj, kind)


@pytest.mark.parametrize(
    ("kind", "classes", "expected"),
    [
        (Kind.BOOLEAN, (False, True), np.array([False, True])),
        (Kind.INTEGER, (-1, 2), np.array([-1, 2])),
        (Kind.INTEGER, (1, 2**63), np.array([1, 2**63], "uint64")),
        (Kind.INTEGER, (-1, 2**63), np.array([-1, 2**63], object)),
        (Kind.STRING, ("a", "a\0"), np.array(["a", "a\0"], object)),
        (Kind.DATE, (1,), np.array(["1970-01-02"], "datetime64[D]")),
        (Kind.TIMESTAMP, (0, 1), np.array([0, 1], "datetime64[ns]")),
        (Kind.TIMESTAMPTZ, (0,), np.array([datetime(1970, 1, 1, tzinfo=UTC)])),
    ],
)
def test_label_array_loses_nothing(kind, classes, expected):
    np.testing.assert_array_equal(label_array(Target("y", kind, classes)), expected, strict=True)
