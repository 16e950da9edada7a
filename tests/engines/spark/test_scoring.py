"""Scoring and validating on Spark give what DuckDB gives."""

from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree.engines.folds import FoldAssignment
from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.matching.target import infer_task
from sqltree.model.model import Task
from sqltree.sources import open_source
from sqltree.training.counted_rows import Labels

ROWS = 300


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)

    def drawn(*values):
        return pa.array(values).take(random.integers(0, len(values), ROWS))

    return pa.table(
        {
            "x": drawn(-0.0, 0.1, 1e300, -np.inf, np.nan, None),
            "the `kind`": drawn("a", "A", " O'Brien\\", '"${x}",\n', "😀" * 9, None),
            "price": drawn(Decimal("-1.25"), Decimal(10**24), None),
            "day": drawn(date(1, 1, 1), date(2024, 2, 29)),
            "fold": range(ROWS),
            "y": drawn(0, 1, 2),
        }
    )


@pytest.fixture(scope="module")
def model(table):
    return sqltree.DecisionTreeClassifier(max_depth=4, exclude=["fold"]).fit(table, "y")


@pytest.fixture
def frame(spark, table):
    return spark.createDataFrame(table)


def on_spark(model):
    return model.pruned(0).set_params(backend="spark")


def test_predictions_keep_the_order_of_files_and_of_a_frame(frame, table, model, tmp_path):
    pq.write_table(table[:10], tmp_path / "0.parquet")
    pq.write_table(table[10:], tmp_path / "1.parquet")
    leaves = model.apply(table).tolist()
    assert on_spark(model).apply(tmp_path).tolist() == leaves
    assert model.apply(frame.orderBy("fold", ascending=False)).tolist() == leaves[::-1]


def test_a_frame_is_scored_and_not_fitted_where_properties_are_refused(
    spark, frame, table, model, monkeypatch
):
    """Databricks serverless refuses to set any but a few, in these words."""
    touched = set()

    def restricted(method):
        def call(key, *values):
            touched.add(key)
            if key not in ("spark.sql.ansi.enabled", "spark.sql.session.timeZone"):
                raise RuntimeError(f"[CONFIG_NOT_AVAILABLE] Configuration {key} is not available.")
            return method(key, *values)

        return call

    for name in ("set", "unset"):
        monkeypatch.setattr(spark.conf, name, restricted(getattr(spark.conf, name)))
    assert model.predict(frame).tolist() == model.predict(table).tolist()
    assert not touched
    assert model.evaluate(frame, "y").accuracy == model.evaluate(table, "y").accuracy
    with pytest.raises(sqltree.EngineError, match=r"Databricks serverless.*to_spark"):
        sqltree.DecisionTreeClassifier().fit(frame, "y")


def test_times_are_scored_in_a_session_that_has_them_turned_off(spark):
    table = pa.table({"x": pa.array([1, 2, 5, 6], pa.time64("us")), "y": [0, 0, 1, 1]})
    model = sqltree.DecisionTreeClassifier().fit(table, "y")
    spark.conf.set("spark.sql.timeType.enabled", "false")
    try:
        assert on_spark(model).predict(table).tolist() == [0, 0, 1, 1]
    finally:
        spark.conf.set("spark.sql.timeType.enabled", "true")


def test_the_column_takes_the_choices_of_to_sql(frame, table, model):
    share = model.to_spark(output="probability", label=2, alias="t", column_names={"x": "z"})
    scored = frame.withColumnRenamed("x", "z").alias("t").select(share).toArrow()
    assert scored["probability"].to_pylist() == model.predict_proba(table)[:, 2].tolist()


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_local_data_is_scored_to_one_file(spark, table, model, tmp_path, suffix):
    def written(estimator, path):
        estimator.predict_to(table, path)
        return str((pq.read_table if suffix == ".parquet" else pa.csv.read_csv)(path).to_pylist())

    ours, theirs = tmp_path / f"spark{suffix}", tmp_path / f"duckdb{suffix}"
    assert written(on_spark(model), ours) == written(model, theirs)
    assert set(tmp_path.iterdir()) == {ours, theirs}


def test_a_frame_is_scored_to_a_directory(frame, table, model, tmp_path):
    path = tmp_path / "scored.parquet"
    model.predict_to(frame.repartition(2), path)
    scored = pq.read_table(path).sort_by("fold")
    assert scored["prediction"].to_pylist() == model.predict(table).tolist()
    assert model.predict_to(frame, path) == model.predict_to(frame, path, "append") == len(table)
    with pytest.raises(sqltree.InputError, match="mode='replace'"):
        model.predict_to(frame.limit(0), path)
    assert pq.read_table(path).num_rows == 2 * len(table)
    assert model.predict_to(frame.limit(1), path, "replace") == pq.read_table(path).num_rows == 1
    assert list(tmp_path.iterdir()) == [path]


def test_evaluation(frame, table, model):
    assert model.evaluate(frame) == model.evaluate(table)
    regressor = sqltree.DecisionTreeRegressor(max_depth=3).fit(table, "fold")
    assert regressor.score(frame, "fold", "y") == pytest.approx(regressor.score(table, "fold", "y"))


def test_folds_hold_the_same_rows(frame, table, tmp_path):
    def folds_of(backend, data):
        source = open_source(data)
        assignment = FoldAssignment.from_fields(
            source.fields, Labels(source.fields[-1], None, True), 7, [0.3, 0.6]
        )
        paths = [tmp_path / f"{backend}{fold}" for fold in range(3)]
        with open_engine(backend, Resources(temp_directory=tmp_path), source) as engine:
            sizes = engine.write_folds(source, assignment, paths)
        return sizes, [sorted(pq.read_table(path)["fold"].to_pylist()) for path in paths]

    assert folds_of("spark", frame) == folds_of("duckdb", table)


def test_a_holdout_of_a_frame_stays_in_spark(frame, table, caplog):
    ours, theirs = (sqltree.DecisionTreeClassifier(max_depth=1, features=["x"]) for _ in range(2))
    expected = sqltree.holdout(theirs, table, "y")
    with caplog.at_level("DEBUG", "sqltree.sql"):
        assert sqltree.holdout(ours, frame, "y") == expected
    assert ours.model_ == theirs.model_
    assert "read_parquet" not in caplog.text


def test_the_check_can_include_spark(spark, table):
    report = sqltree.check(table, "y", spark=True, max_depth=1, features=["price"])
    assert "Scores agree: duckdb, native, polars and spark" in str(report)


def test_the_task_is_inferred_in_spark(spark):
    frame = spark.range(99).selectExpr(
        "CASE id WHEN 0 THEN NULL WHEN 1 THEN double('nan') ELSE id % 20 END AS few",
        "CASE id WHEN 0 THEN NULL WHEN 1 THEN double('nan') ELSE id % 21 END AS many",
    )
    assert infer_task(frame, "few") is Task.CLASSIFICATION
    assert infer_task(frame, "many") is Task.REGRESSION


def test_a_frame_keeps_its_meaning_and_its_cache(spark, tmp_path):
    """A CSV reader takes the session's time zone when it runs."""
    (tmp_path / "at.csv").write_text("2024-01-01 02:00:00\n")
    hours = pa.array([1_704_067_200 + 3600 * h for h in (3, 5)], pa.timestamp("s", "UTC"))
    model = sqltree.DecisionTreeClassifier().fit(pa.table({"at": hours}), ["early", "late"])
    frame = spark.read.csv(str(tmp_path), schema="at TIMESTAMP")
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        assert model.predict(frame).tolist() == ["late"]
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)
    model.predict(frame.cache())
    assert frame.storageLevel.useMemory
    frame.unpersist()


def test_other_backends_do_not_collect_a_frame(frame, model):
    with pytest.raises(sqltree.InputError, match="only backend 'spark'"):
        model.pruned(0).set_params(backend="duckdb").predict(frame)
    with pytest.raises(sqltree.InputError, match="only backend 'spark'"):
        sqltree.check(frame, "y")


def test_a_frame_with_the_stored_index_of_a_pandas_frame(spark, table):
    """The index is no feature, so the source has fewer columns than the frame."""
    rows = table.select(["x", "y"])
    indexed = rows.add_column(0, "__index_level_0__", table["fold"])
    ours, theirs = (sqltree.DecisionTreeClassifier(max_depth=1) for _ in range(2))
    frame = spark.createDataFrame(indexed)
    assert ours.fit(frame, "y").model_.trees == theirs.fit(rows, "y").model_.trees
    assert ours.score(frame, "y") == theirs.score(rows, "y")
