"""A column of any kind may be declared categorical, and its exports match the same rows."""

import functools

import pyarrow as pa
import pytest

import sqltree
from tests.support.random_tables import VALUES

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")


@functools.cache
def trees_on(kind):
    """One lists a single value, and the other several at a time until each has a leaf."""
    values = VALUES[kind]
    targets = [float(row == 1) for row in range(len(values))], map(float, range(len(values)))
    tree = functools.partial(
        sqltree.DecisionTreeRegressor,
        categorical_features=[kind],
        min_samples_category=1,
        max_depth=None,
        backend="polars",
    )
    return [tree().fit(pa.table({kind: values, "y": list(y)}), "y") for y in targets]


@pytest.mark.slow
def test_every_kind_declared_categorical(engine):
    too_long = {"wide decimal", "uint64"} if engine.dialect == "sqlite" else set()
    kinds = [kind for kind in VALUES if kind not in too_long]
    rows = 1 + max(map(len, VALUES.values()))
    table = pa.table(
        {k: pa.concat_arrays([v, pa.nulls(rows - len(v), v.type)]) for k, v in VALUES.items()}
    )
    trees = [(kind, tree) for kind in kinds for tree in trees_on(kind)]
    held, found = engine.select([tree.to_sql(dialect=engine.dialect) for _, tree in trees], table)
    records = held.to_pylist()
    pairs = zip(trees, found, strict=True)
    assert [kind for (kind, tree), got in pairs if got != tree.predict(records).tolist()] == []


@pytest.mark.parametrize(
    ("column", "equal", "others"),
    [
        (
            pa.array([3_600 * 10**6, 0], pa.time64("us")),
            ["01:00:00", "01:00:00.0", "01:00:00.000000"],
            ["01:00:00.000000001", "01:00:01", "10:00:00"],
        ),
        (
            pa.array([10_050, 0], pa.timestamp("ms")),
            ["1970-01-01 00:00:10.05", "1970-01-01T00:00:10.050000000"],
            ["1970-01-01 00:00:10", "1970-01-01 00:00:10.5", "1970-01-01 00:00:01.05"],
        ),
        (
            pa.array([10_500, 0], pa.timestamp("ms", "UTC")),
            ["1970-01-01T00:00:10.5Z", "1970-01-01 05:00:10.500+05:00", "1970-01-01 00:00:10.50"],
            ["1970-01-01 00:00:10Z", "1970-01-01 00:00:10.5+05:00"],
        ),
    ],
    ids=["time", "timestamp", "zoned"],
)
def test_sqlite_matches_a_time_in_any_iso_form(connect, column, equal, others):
    table = pa.table({"x": column.take([0, 1, 1]), "y": [1, 0, 0]})
    tree = sqltree.DecisionTreeClassifier(categorical_features=["x"], min_samples_category=1)
    sql = tree.fit(table, "y").to_sql(dialect="sqlite")
    _, [found] = connect("sqlite").select([sql], pa.table({"x": [*equal, *others]}))
    assert found == [1] * len(equal) + [0] * len(others)
