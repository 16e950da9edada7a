"""Partial dependence, against the mean of `predict` over rows whose value was replaced."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree import InputError
from sqltree.sources import open_source
from sqltree.sources.sampling import sample

RNG = np.random.default_rng(0)
LEVEL = RNG.integers(0, 3, 200)
X = RNG.normal(size=200)
TABLE = pa.table(
    {
        "x": pa.array(np.where(np.arange(200) % 9, X, np.nan)),
        "z": RNG.normal(size=200),
        "size": pa.array(["S", "M", "L"]).take(LEVEL).dictionary_encode(),
        "day": pa.array(RNG.integers(19_000, 19_004, 200).astype("int32"), pa.date32()),
        "years": RNG.uniform(1, 2, 200),
    }
)
AMOUNT = np.exp(X / 2 + LEVEL / 2 + TABLE["day"].to_numpy().astype(int) % 2)


@pytest.fixture(scope="module")
def rates():
    model = sqltree.GradientBoostingRegressor(
        n_estimators=3,
        max_depth=3,
        min_samples_leaf=5,
        loss="poisson",
        exposure="years",
        pair_features=[("x", "+", "z")],
        ordinal_features={"size": ["S", "M", "L"]},
    )
    return model.fit(TABLE, AMOUNT)


def means(predict, feature, values):
    records = TABLE.to_pylist()
    return np.array([predict([r | {feature: v} for r in records]).mean(axis=0) for v in values])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*is missing in every row")
@pytest.mark.parametrize(
    ("feature", "values"),
    [
        ("x", np.nanquantile(TABLE["x"], np.linspace(0.01, 0.99, 20), method="inverted_cdf")),
        ("size", ["S", "M", "L"]),
        ("day", [date(2022, 1, day) for day in (8, 9, 10, 11)]),
    ],
)
def test_numbers_categories_and_dates_and_then_missing(rates, backend, feature, values):
    found = rates.set_params(backend=backend).partial_dependence(TABLE.to_reader(70), feature)
    assert found["value"].to_pylist() == [*values, None]
    assert np.ptp(found["prediction"]) > 0.01
    np.testing.assert_allclose(found["prediction"], means(rates.predict, feature, [*values, None]))


def test_a_spark_frame_stays_in_spark(rates, spark):
    frame = spark.createDataFrame(TABLE.set_column(2, "size", TABLE["size"].cast(pa.string())))
    found, expected = (
        rates.set_params(backend="auto").partial_dependence(rows, "day") for rows in (frame, TABLE)
    )
    assert found["value"] == expected["value"]
    np.testing.assert_allclose(found["prediction"], expected["prediction"])


def test_every_label_of_three_or_the_one_that_is_named():
    tree = sqltree.DecisionTreeClassifier(max_depth=3).fit(TABLE, np.digitize(AMOUNT, [2, 4]) * 10)
    expected = means(tree.predict_proba, "size", ["L", "M", "S", None])
    found = tree.partial_dependence(TABLE, "SIZE")
    assert found["label"].to_pylist() == [0] * 4 + [10] * 4 + [20] * 4
    np.testing.assert_allclose(found["prediction"], expected.T.ravel())
    one = tree.partial_dependence(TABLE, "size", label=10, sample=200)
    np.testing.assert_allclose(one["prediction"], expected[:, 1])


@pytest.mark.filterwarnings("ignore::sqltree.SqltreeWarning")
@pytest.mark.parametrize(
    "values",
    [
        [False, True],
        ["$a^", "<b>$"],
        [Decimal("0.5"), Decimal("1.5")],
        [-np.inf, 1.0],
        [time(1), time(13)],
        [datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC)],
        [None, None],
    ],
    ids=repr,
)
def test_each_kind_is_tabulated_and_drawn(values, tmp_path):
    table = pa.table({"x": values, "y": [1, 3]})
    tree = sqltree.DecisionTreeRegressor().fit(table, "y")
    figure = tree.plot_partial_dependence(table, "x", tmp_path / "x.svg")
    drawn = figure.axes[0].lines[0].get_data()
    assert ([2] if values[0] is None else [1, 3]) in [sorted(set(each)) for each in drawn]


def test_a_sample_is_even_and_the_same_for_any_batches():
    table = pa.table({"x": np.arange(50_000)})
    first, second = (
        sample(open_source(table.to_reader(size)), ["x"], 1_000) for size in (700, 9_000)
    )
    assert (first, first.rows) == (second, 50_000)
    assert np.bincount(first.table["x"].to_numpy() // 10_000) == pytest.approx([200] * 5, abs=45)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (TABLE, {"feature": "dya"}, "did you mean 'day'"),
        (TABLE, {"feature": "years"}, "is not a feature"),
        (TABLE, {"feature": "x", "sample": 0}, "sample must be"),
        (TABLE[:0], {"feature": "x"}, "no rows"),
        (TABLE.drop_columns("day"), {"feature": "x"}, "needs column 'day'"),
        (TABLE.set_column(0, "x", TABLE["size"]), {"feature": "x"}, "trained on float"),
    ],
)
def test_bad_input_is_refused(rates, rows, arguments, message):
    with pytest.raises(InputError, match=message):
        rates.partial_dependence(rows, **arguments)


DAYS = [date(2024, 1, 1), date(2024, 2, 1), date(2024, 3, 1)]
TIMES = [datetime(2024, month, 1) for month in (1, 2, 3)]


@pytest.mark.filterwarnings("ignore::sqltree.SqltreeWarning")
@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (pa.array([*DAYS, date.max]), "9999-12-31"),
        (pa.array([date.min, *DAYS]), "0001-01-01"),
        (pa.array([*TIMES, datetime.max], pa.timestamp("us", "UTC")), "9999-12-31"),
        (pa.array([0, 1, 2, 3_000_000], pa.date32()), "10183-09-21"),
        (pa.array([-1.7e308, 1, 2, 1.7e308]), "1.7e+308"),
        (pa.array([1, 2, 3, np.inf]), "inf"),
        (pa.array([-999, 1, 2, 3]), "-999"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_extreme_value_is_drawn_without_squeezing_the_others(values, shown, tmp_path):
    table = pa.table({"x": values, "y": [1, 2, 3, 4]})
    tree = sqltree.DecisionTreeRegressor().fit(table, "y")
    (ax,) = tree.plot_partial_dependence(table, "x", tmp_path / "x.svg").axes
    assert [list(each) for each in ax.lines[0].get_data()] == [[0, 1, 2, 3], [1, 2, 3, 4]]
    assert shown in [tick.get_text() for tick in ax.get_xticklabels()]
    assert ax.get_xlabel() == "x (not to scale)"
