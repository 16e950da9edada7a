from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from sqltree import DecisionTreeClassifier, GradientBoostingClassifier, InputError
from sqltree.model.columns import Feature, Kind
from sqltree.model.iso_text import read_iso_text

HOUR = 3600 * 10**9


def read(text, kind):
    return read_iso_text(text, Feature("when", kind))


@pytest.mark.parametrize("day", ["2024-01-31T", "1969-12-31 "])
@pytest.mark.parametrize("clock", ["10:00", "23:59:59", "10:00:00.5", "00:00:00.123456789"])
@pytest.mark.parametrize("offset", ["", "Z", "+00:00", "-03:30", "+0545", "+14"])
def test_timestamps_are_read_as_pandas_reads_them(day, clock, offset):
    text = day + clock + offset
    assert read(text, Kind.TIMESTAMPTZ if offset else Kind.TIMESTAMP) == pd.Timestamp(text).value


def test_dates_and_times():
    assert read("1970-02-01", Kind.DATE) == 31
    assert read("1970-01-02", Kind.TIMESTAMP) == read("24:00:00", Kind.TIME) == 24 * HOUR
    assert read("10:00", Kind.TIME) == 10 * HOUR
    assert read("10:00:00,000000001", Kind.TIME) == 10 * HOUR + 1


@pytest.mark.parametrize(
    ("kind", "text", "fault"),
    [
        (Kind.TIMESTAMP, "2024-01-31T10:00:00Z", "has a time zone"),
        (Kind.TIME, "10:00:00+01:00", "has a time zone"),
        (Kind.TIMESTAMPTZ, "2024-01-31T10:00:00", "has no time zone"),
        (Kind.TIMESTAMPTZ, "2024-01-31", "has no time zone"),
        (Kind.TIMESTAMPTZ, "2024-01-31T10:00:00+01:75", "ISO 8601"),
        (Kind.TIMESTAMP, "2024-01-31+01:00", "ISO 8601"),
        (Kind.TIMESTAMP, "2024-01-31T10:00:00.1234567891", "ISO 8601"),
        (Kind.DATE, "01/02/2024", "ISO 8601"),
        (Kind.DATE, "2024-01-31T10:00:00", "ISO 8601"),
        (Kind.DATE, "", "ISO 8601"),
        (Kind.DATE, "2023-02-29", "no real date"),
        (Kind.TIME, "25:00", "no real date or time"),
    ],
)
def test_other_text_is_refused(kind, text, fault):
    with pytest.raises(InputError, match=f"column 'when' is .*{fault}.*write it like"):
        read(text, kind)


@pytest.mark.parametrize("start", [date(2024, 1, 1), datetime(2024, 1, 1, 9, tzinfo=UTC)])
def test_text_serves_wherever_a_record_is_taken(start):
    rows = [{"when": start + timedelta(days=n), "y": n > 40} for n in range(100)]
    texts = [{"when": row["when"].isoformat()} for row in rows]
    tree = DecisionTreeClassifier().fit(rows, "y")
    assert tree.predict(texts).tolist() == [row["y"] for row in rows]
    assert str(tree.explain(texts[41])) == str(tree.explain(rows[41]))
    boosted = GradientBoostingClassifier(n_estimators=2).fit(rows, "y")
    assert str(boosted.explain(texts[41])) == str(boosted.explain(rows[41]))
    assert (boosted.contributions(texts) == boosted.contributions(rows)).all()
    with pytest.raises(InputError, match="record 1: column 'when' is 'today'"):
        boosted.predict([texts[0], {"when": "today"}])
