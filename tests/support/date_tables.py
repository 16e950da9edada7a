"""Dates on which calendars go wrong, their parts by Python's `datetime`, and models of those."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa

from sqltree.model.columns import DatePart, Feature, Kind, Part, parts_of
from sqltree.model.model import Model, Target
from sqltree.model.tree import CategorySplit, MissingSplit, Node, ThresholdSplit, Tree
from tests.support.engines.scoring import estimator_of

KINDS = {"d": Kind.DATE, "t": Kind.TIMESTAMP, "z": Kind.TIMESTAMPTZ}
RANGES = {
    Part.WEEKDAY: range(1, 8),
    Part.MONTH: range(1, 13),
    Part.DAY: range(1, 32),
    Part.DAY_OF_YEAR: range(1, 367),
    Part.HOUR: range(24),
}
MISSING = 511
_MIDNIGHTS = [
    (2024, 1, 1), (2025, 1, 1), (2024, 2, 29), (2024, 3, 1), (2023, 3, 1), (2000, 3, 1),
    (2100, 3, 1), (1970, 1, 1), (1969, 7, 20), (1904, 3, 1), (2024, 11, 3), (2024, 3, 10),
]  # fmt: skip
_FAR_MIDNIGHTS = [
    (1, 1, 2),
    (300, 3, 1),
    (1500, 3, 1),
    (1582, 10, 10),
    (1900, 3, 1),
    (9999, 12, 31),
]


def part_by_datetime(value, part):
    if value is None:
        return None
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    if part is Part.WEEKDAY:
        return value.isoweekday()
    return value.timetuple().tm_yday if part is Part.DAY_OF_YEAR else getattr(value, part)


def as_columns(moments, zone="UTC"):
    """The same moments as dates, timestamps and zoned timestamps."""
    clocks = pa.array(moments, pa.timestamp("us"))
    dates = pa.array([moment and moment.date() for moment in moments], pa.date32())
    return pa.table({"d": dates, "t": clocks, "z": clocks.cast(pa.timestamp("us", zone))})


def hard_moments(far=True):
    """Either side of midnight at New Year, leap days, 1970 and changes of daylight saving time."""
    midnights = [datetime(*day) for day in _MIDNIGHTS + (_FAR_MIDNIGHTS if far else [])]
    moments = [each + timedelta(microseconds=step) for each in midnights for step in (-1, 0)]
    moments += [datetime(2024, 11, 3, hour, 30) for hour in (5, 6, 7)]  # New York's 1:30 is twice
    moments += [datetime(2024, 3, 10, 2, 30)]  # and it has no such time
    moments += [datetime(2021, 1, 5) + timedelta(days=31 * at, hours=2 * at) for at in range(12)]
    return [*moments, None]


def _reader(feature, part, unit):
    """A tree that gives the part in these units, and `MISSING` where there is none."""
    nodes = []

    def leaf(value):
        nodes.append(Node(1, 1.0, (float(value * unit),), 0.0))
        return len(nodes) - 1

    def fork(split, left, right):
        index = len(nodes)
        nodes.append(None)
        children = left(), right()
        rows = sum(nodes[child].rows for child in children)
        nodes[index] = Node(rows, rows, (0.0,), 0.0, 0.0, split, *children)
        return index

    def among(values):
        if len(values) == 1:
            return leaf(values[0])
        low, high = values[: len(values) // 2], values[len(values) // 2 :]
        split = ThresholdSplit(feature, low[-1], missing_left=True)
        if part.is_categorical:
            split = CategorySplit(feature, tuple(low), categories_left=True, missing_left=False)
        return fork(split, lambda: among(low), lambda: among(high))

    fork(MissingSplit(feature), lambda: among(RANGES[part]), lambda: leaf(MISSING))
    return Tree(tuple(nodes))


def calendar_model(column):
    """A boosted model whose prediction holds each part of the column in nine bits."""
    features, trees = [Feature(column, KINDS[column])], []
    for at, part in enumerate(parts_of(KINDS[column])):
        trees.append(_reader(len(features), part, 512**at))
        date_part = DatePart(0, part)
        features.append(Feature(str(part), Kind.INTEGER, part.is_categorical, date_part=date_part))
    target = Target("y", Kind.FLOAT)
    return estimator_of(
        Model("GradientBoostingRegressor", {}, target, tuple(features), tuple(trees), (0.0,))
    )


def read_parts(predictions, column):
    """What a `calendar_model` says of each row."""
    count = len(parts_of(KINDS[column]))
    codes = [[int(each) // 512**at % 512 for at in range(count)] for each in predictions]
    return [[None if code == MISSING else code for code in row] for row in codes]


def expected_parts(table, column):
    parts = parts_of(KINDS[column])
    return [[part_by_datetime(each, part) for part in parts] for each in table[column].to_pylist()]


def daily_counts(days=1460):
    """Counts with a weekly and a yearly rhythm."""
    opened = [date(2020, 1, 1) + timedelta(day) for day in range(days)]
    weekday, day_of_year = (
        np.array([part_by_datetime(each, part) for each in opened])
        for part in (Part.WEEKDAY, Part.DAY_OF_YEAR)
    )
    mean = 100 + 40 * (weekday >= 6) + 30 * np.sin(day_of_year * 2 * np.pi / 365)
    counts = np.random.default_rng(0).poisson(mean)
    return pa.table({"opened": opened, "weekday": weekday, "day_of_year": day_of_year, "y": counts})


def rows_with_rhythms(moments, zone="UTC"):
    """The columns of `as_columns`, each shuffled, and a target that follows all their parts."""
    random = np.random.default_rng(0)
    table = as_columns(moments, zone)
    table = pa.table({name: table[name].take(random.permutation(len(table))) for name in KINDS})
    y = np.zeros(len(table))
    for name, kind in KINDS.items():
        for part, values in zip(
            parts_of(kind), zip(*expected_parts(table, name), strict=True), strict=True
        ):
            y += np.array([value or 0 for value in values]) / len(RANGES[part])
    return table.append_column("y", pa.array(y))
