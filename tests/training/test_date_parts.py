"""Fits that split on a date's weekday, month, day of the month, day of the year and hour."""

import json
from dataclasses import replace
from datetime import date, datetime, timedelta
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree.errors import InputError, SqltreeWarning
from sqltree.model.columns import DatePart, Part, parts_of
from sqltree.model.format import dumps, loads
from tests.support.date_tables import (
    KINDS,
    daily_counts,
    expected_parts,
    hard_moments,
    rows_with_rhythms,
)

TREE, FOREST = sqltree.DecisionTreeRegressor, sqltree.RandomForestRegressor
BOOSTING = sqltree.GradientBoostingRegressor
DAILY = daily_counts()
DATES = DAILY.select(["opened", "y"])
FEW = {"n_estimators": 4, "max_depth": 3}


def parts_in(estimator):
    return {feature.date_part for feature in estimator.model_.features} - {None}


def version_of(estimator):
    return json.loads(dumps(estimator.model_))["version"]


def marked(test):
    """Two years of days, whose target says whether they pass the test."""
    days = [date(2023, 1, 1) + timedelta(day) for day in range(730)]
    return pa.table({"opened": days, "y": [float(test(day)) for day in days]})


def test_the_date_alone_does_nearly_as_well_as_columns_of_its_parts():
    def error(features, **parameters):
        model = BOOSTING(features=features, **parameters).fit(DAILY[:1095], "y")
        return np.sqrt(np.mean((model.predict(DAILY[1095:]) - DAILY["y"][1095:].to_numpy()) ** 2))

    with_parts = error(["opened"])
    assert with_parts < 1.1 * error(["opened", "weekday", "day_of_year"], date_parts=False)
    assert with_parts < 0.5 * error(["opened"], date_parts=False)


@pytest.mark.parametrize("max_bins", [None, 16])
def test_parts_give_the_tree_that_columns_of_them_give(backend, max_bins):
    table = rows_with_rhythms(hard_moments(far=backend != "clickhouse"))
    spelt_out, categorical = table, []
    for column, kind in KINDS.items():
        by_part = zip(*expected_parts(table, column), strict=True)
        for part, values in zip(parts_of(kind), by_part, strict=True):
            spelt_out = spelt_out.append_column(f"{column} {part}", pa.array(values, pa.int64()))
            categorical += [f"{column} {part}"] if part.is_categorical else []
    expected = TREE(categorical_features=categorical, max_bins=max_bins).fit(spelt_out, "y")
    found = TREE(date_parts=True, max_bins=max_bins, backend=backend).fit(table, "y")

    def nodes(estimator):
        [tree] = estimator.model_.trees
        return [replace(n, split=n.split and replace(n.split, feature=0)) for n in tree.nodes]

    assert len(parts_in(found)) > 5
    assert nodes(found) == nodes(expected)


@pytest.mark.parametrize("kind", [FOREST, BOOSTING])
def test_same_bytes_with_infinite_dates_and_nanoseconds(kind):
    days = [*range(-200, 200, 3), *[2**31 - 1, 1 - 2**31] * 15]
    ticks = [
        day * 86_400 * 10**9 - 1 if abs(day) < 999 else day // abs(day) * (2**63 - 1)
        for day in days
    ]
    table = pa.table(
        {
            "d": pa.array(days, pa.int32()).cast(pa.date32()),
            "t": pa.array(ticks[::-1], pa.timestamp("ns")),
            "y": [float(day % 7) for day in days],
        }
    )
    fits = [kind(backend=name, **FEW).fit(table, "y") for name in ("duckdb", "native", "polars")]
    assert parts_in(fits[0])
    assert len({dumps(each.model_) for each in fits}) == 1


@pytest.mark.slow
def test_same_bytes_in_a_server_in_another_time_zone(host):
    table = rows_with_rhythms(hard_moments(far=host.name != "clickhouse"))
    if host.name == "clickhouse":  # its timestamps are all instants
        table = table.drop_columns("t")
    source, parameters = host.load(table), {"date_parts": True, "max_depth": 3, "max_bins": 64}
    expected = TREE(**parameters).fit(table, "y")
    with host.in_another_time_zone():
        found = TREE(backend="database", **parameters).fit(source, "y")
        assert found.score(source, "y") == expected.score(table, "y")
    assert parts_in(found)
    assert dumps(found.model_) == dumps(expected.model_)


@pytest.mark.slow
@pytest.mark.long
def test_same_bytes_on_spark_in_another_time_zone(connect):
    table = rows_with_rhythms(hard_moments())
    parameters = {"date_parts": True, "max_depth": 3, "max_bins": 64}
    expected, spark = TREE(**parameters).fit(table, "y"), connect("spark")
    spark.set_time_zone(-9)
    try:
        found = TREE(backend="spark", **parameters).fit(table, "y")
        assert found.predict(table).tolist() == expected.predict(table).tolist()
    finally:
        spark.set_time_zone(0)
    assert dumps(found.model_) == dumps(expected.model_)


def test_auto_is_on_for_ensembles_only():
    assert not parts_in(TREE().fit(DATES, "y"))
    assert parts_in(TREE(date_parts=True).fit(DATES, "y"))
    for kind in (FOREST, BOOSTING):
        assert parts_in(kind(**FEW).fit(DATES, "y"))
        assert not parts_in(kind(date_parts=False, **FEW).fit(DATES, "y"))


def test_each_part_can_be_drawn():
    forest = FOREST(max_features=1, n_estimators=10, max_depth=4).fit(DATES, "y")
    assert {each.part for each in parts_in(forest)} == set(Part) - {Part.HOUR}


@pytest.mark.parametrize("named", [["OPENED"], "opened", {"opened"}])
def test_only_listed_columns_get_parts(named):
    table = DATES.add_column(0, "copy", DATES["opened"])
    tree = TREE(date_parts=named).fit(table, "y")
    assert {each.column for each in parts_in(tree)} == {1}
    assert tree.model_.parameters["date_parts"] == ["opened"]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"date_parts": ["opend"]}, "not among the features; did you mean 'opened'"),
        ({"date_parts": ["y"]}, "'y', which is not among the features"),
        ({"date_parts": ["weekday"]}, "of type int64; only a date or a timestamp has parts"),
        ({"date_parts": ["opened"], "monotonic_cst": {"opened": 1}}, "in monotonic_cst"),
        ({"date_parts": ["opened"], "categorical_features": "opened"}, "in categorical_features"),
        ({"date_parts": 1}, "date_parts must be 'auto' or True, False or a list of column names"),
        ({"date_parts": [1]}, "date_parts must be column names"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(InputError, match=message):
        TREE(**parameters).fit(DAILY, "y")


def test_a_constrained_or_categorical_column_has_no_parts():
    rising = BOOSTING(monotonic_cst={"opened": 1}, **FEW).fit(DATES, "y")
    assert np.all(np.diff(rising.predict(DATES)) >= 0)
    repeated = pa.concat_tables([DATES[:14]] * 20)
    tree = TREE(date_parts=True, categorical_features=["opened"]).fit(repeated, "y")
    assert not parts_in(rising) | parts_in(tree)


def test_parts_count_toward_the_limit_on_features():
    with mock.patch("sqltree.estimators.date_parts.MAX_FEATURES", 4):
        with pytest.raises(InputError, match="4 parts, and the limit beside 1 other features is 3"):
            BOOSTING(date_parts=True).fit(DATES, "y")
        with pytest.warns(SqltreeWarning, match="so none is used"):
            assert not parts_in(BOOSTING(**FEW).fit(DATES, "y"))


def test_everything_goes_to_the_column():
    table = DATES.append_column("noise", pa.array(np.random.default_rng(0).random(len(DATES))))
    model = BOOSTING(**FEW).fit(table, "y")
    assert model.feature_names_in_.tolist() == ["opened", "noise"]
    assert model.n_features_in_ == 2
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[0] > 0.95
    contributions = model.contributions(table)
    assert contributions.shape == (len(table), 3)
    np.testing.assert_allclose(contributions.sum(axis=1), model.predict(table))
    assert "2020-01-04 (a Saturday)" in repr(model.explain({"opened": "2020-01-04", "noise": 0.5}))


@pytest.mark.slow
def test_analyses_know_only_the_column(tmp_path):
    model = BOOSTING(**FEW).fit(DATES, "y")
    assert "weekday of" not in str(model.drift(DATES[:700], DATES[700:]).to_pylist())
    dependence = model.partial_dependence(DATES, "opened")
    points = pa.table({"opened": dependence["value"]})
    np.testing.assert_allclose(dependence["prediction"], model.predict(points))
    [axes] = model.plot_importances().axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["opened"]
    model.predict_to(DATES, tmp_path / "scored.parquet", reasons=1)
    assert set(pq.read_table(tmp_path / "scored.parquet")["reason_1"].to_pylist()) == {
        "opened",
        None,
    }


def test_a_column_may_have_the_name_of_a_part():
    table = DATES.append_column("weekday of opened", pa.array([0] * len(DATES)))
    table = table.rename_columns({"y": "month of opened"})
    model = BOOSTING(n_iter_no_change=2, **FEW)
    model.fit(table, "month of opened", X_val=table[:50])
    plain = BOOSTING(n_iter_no_change=2, **FEW)
    renamed = table.rename_columns(["opened", "y", "zero"])
    assert model.model_.trees == plain.fit(renamed, "y", X_val=renamed[:50]).model_.trees
    assert loads(dumps(model.model_)) == model.model_


@pytest.mark.filterwarnings("error")
def test_a_part_is_no_identifier_and_a_lone_date_no_leak():
    weekends = marked(lambda day: day.weekday() > 4)[:300]
    tree = TREE(date_parts=True).fit(weekends, "y")
    assert parts_in(tree) == {DatePart(0, Part.WEEKDAY)}


@pytest.mark.parametrize(
    ("test", "yes", "no"),
    [
        (lambda day: day.weekday() == 5, "opened is a Saturday", "opened is not a Saturday"),
        (
            lambda day: day.month in (3, 4),
            "opened is in March or April",
            "opened is not in March or April",
        ),
        (
            lambda day: day.day <= 5,
            "day of the month of opened <= 5",
            "day of the month of opened > 5",
        ),
    ],
)
def test_wording(test, yes, no):
    table = marked(test)
    tree = TREE(date_parts=True).fit(table, "y")
    assert {rule.text: rule.prediction for rule in tree.rules()} == {yes: 1, no: 0}
    assert yes in tree.to_text()
    assert [step.condition for step in tree.explain({"opened": "2023-04-01"}).steps] == [yes]


def test_a_drawing_names_the_weekday():
    tree = TREE(date_parts=True).fit(marked(lambda day: day.weekday() == 5), "y")
    assert "opened is a Saturday" in tree.to_dot()


def test_the_file_has_version_3_only_where_it_must(tmp_path):
    trend = marked(lambda day: day.year == 2024)
    assert version_of(FOREST(max_bins=None, max_features=None, **FEW).fit(trend, "y")) == 1
    assert version_of(FOREST(date_parts=False, **FEW).fit(trend, "y")) == 3
    forest = FOREST(**FEW).fit(DATES, "y")
    assert version_of(forest) == 3
    forest.save(tmp_path / "model.json")
    loaded = sqltree.load(tmp_path / "model.json")
    assert loaded.model_ == forest.model_
    assert dumps(loaded.fit(DATES, "y").model_) == dumps(forest.model_)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"part": "weekday"', '"part": "hour"', "date_part.part is 'hour'"),
        ('"column": 0', '"column": 1', "date_part.column is 1"),
        ('"kind": "date"', '"kind": "integer"', "expected a date or timestamp column"),
        ('"categorical": true', '"categorical": false', "true in a weekday or a month"),
    ],
)
def test_a_damaged_file(old, new, message):
    tree = TREE(date_parts=True).fit(marked(lambda day: day.weekday() == 5), "y")
    with pytest.raises(InputError, match=message):
        loads(dumps(tree.model_).replace(old, new))


@pytest.mark.parametrize(("earlier", "later"), [(True, True), (True, False), (False, True)])
def test_continuing(earlier, later):
    table = DATES.add_column(0, "a", pc.negate(DAILY["day_of_year"]))
    table = table.add_column(0, "b", pa.array(np.random.default_rng(0).integers(0, 9, len(DATES))))
    first = BOOSTING(date_parts=earlier, **FEW).fit(table, "y")
    reordered = table.select(["opened", "a", "b", "y"])
    both = BOOSTING(date_parts=later, pair_features="sum", **FEW)
    model = both.fit(reordered, "y", init_model=first).model_
    assert {each.column for each in parts_in(both)} == {0}
    assert len(parts_in(both)) == sum(bool(feature.date_part) for feature in model.features)
    assert both.score(table, "y") > first.score(table, "y")
    assert loads(dumps(model)) == model
    both.model_ = replace(model, trees=model.trees[: len(first.model_.trees)])
    assert both.predict(table).tolist() == first.predict(table).tolist()


def test_a_zoned_hour_is_that_in_utc():
    moments = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(500)]
    zoned = pa.array(moments, pa.timestamp("us")).cast(pa.timestamp("us", "Asia/Tokyo"))
    table = pa.table({"seen": zoned, "y": [float(each.hour > 8) for each in moments]})
    rules = TREE(date_parts=True).fit(table, "y").rules()
    assert [rule.text for rule in rules] == ["UTC hour of seen <= 8", "UTC hour of seen > 8"]


@pytest.mark.parametrize("kind", [pa.date32(), pa.timestamp("us", "America/New_York")], ids=str)
def test_a_weekly_rhythm_is_not_drawn_as_surges(kind):
    days = np.arange("2021-01-01", "2024-01-01", dtype="datetime64[D]")
    column = pa.array(days if kind == pa.date32() else days.astype("datetime64[us]")).cast(kind)
    table = pa.table({"day": column, "y": 30.0 * (days.astype(int) % 7 == 2)})
    model = sqltree.GradientBoostingRegressor(n_estimators=5).fit(table, "y")
    curve = model.partial_dependence(table, "day")["prediction"].to_numpy()[:-1]
    assert len(curve) == 20 and np.ptp(curve) < 1e-6
