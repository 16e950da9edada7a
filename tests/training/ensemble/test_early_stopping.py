"""Early stopping, on a share of the rows or on a validation table."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import GradientBoostingClassifier, GradientBoostingRegressor, InputError
from sqltree.training.ensemble.early_stopping import has_stalled
from tests.support.ensembles import fit, noisy_table

BOOSTING = "GradientBoosting"


def test_the_rounds_up_to_the_best_are_kept():
    table = noisy_table(400, 0)
    stopping = {"validation_fraction": 0.3, "learning_rate": 0.5, "max_depth": 6}
    model = fit(BOOSTING, table, n_estimators=50, n_iter_no_change=6, **stopping)
    losses = model.validation_loss_
    assert len(losses) == len(model.train_loss_) == model.n_estimators_ == losses.argmin() + 1
    patient = fit(BOOSTING, table, n_estimators=50, n_iter_no_change=50, **stopping)
    assert patient.model_.trees == model.model_.trees
    assert model.n_estimators_ < 20
    assert {tree.nodes[0].rows for tree in model.model_.trees} == {280}
    assert model.evaluate(table).mse == pytest.approx(
        0.7 * model.train_loss_[-1] + 0.3 * losses[-1]
    )


def test_patience_counts_from_the_best_round():
    assert not has_stalled([3, 2, 4], patience=2, tol=0)
    assert has_stalled([3, 2, 4, 2], patience=2, tol=0)
    assert not has_stalled([3, 2, 4, 1.9], patience=2, tol=0.01)
    assert has_stalled([3, 2, 4, 1.9], patience=2, tol=0.1)


def test_the_unit_of_the_target_does_not_matter():
    x = np.arange(300.0)
    model = GradientBoostingRegressor(n_iter_no_change=2, tol=0.2)
    rounds = {model.fit(x[:, None], x / unit).n_estimators_ for unit in (30, 30_000, 3e-5)}
    assert len(rounds) == 1
    assert 10 < rounds.pop() < 100


def test_a_rare_class_is_in_the_holdout_and_is_found():
    x = np.arange(200.0)
    model = GradientBoostingClassifier(n_iter_no_change=2, random_state=1)
    assert model.fit(x[:, None], x >= 188).predict(x[188:, None]).sum() == 12


def test_each_class_gives_its_share_and_keeps_a_row(backend):
    y = np.repeat(range(4), [100, 9, 2, 1])
    model = GradientBoostingClassifier(
        n_estimators=1, max_depth=1, n_iter_no_change=1, validation_fraction=0.8, backend=backend
    )
    baselines = model.fit(np.zeros((len(y), 1)), y).model_.baselines
    assert np.exp(baselines) * 24 == pytest.approx([20, 2, 1, 1])


def awkward_tables(classes):
    """The second has values beyond, between and unlike those of the first, and missing ones."""
    random = np.random.default_rng(1)

    def table(rows, numbers, kinds, holes):
        n, kind = random.choice(numbers, rows), random.choice(list(kinds), rows)
        x = random.normal(size=rows) * (1 + 9 * holes)
        y = np.sin(n) + np.tanh(x) + np.isin(kind, ["a", "c"]) + random.normal(size=rows) / 4
        columns = {"n": n, "x": x, "kind": kind, "day": (n * 7 % 20).astype("datetime64[D]")}
        columns = {k: pa.array(v, mask=random.random(rows) < holes) for k, v in columns.items()}
        empty = pa.array(x if holes else [None] * rows, pa.float64())
        y = np.digitize(y, [0, 1]) if classes else y
        return pa.table(columns | {"empty": empty, "y": y, "w": random.integers(1, 4, rows)})

    return table(300, range(0, 20, 3), "abc", 0), table(150, range(-5, 30), "abcde", 0.1)


SMALL = {"n_estimators": 3, "max_depth": 3, "max_bins": 16, "min_samples_leaf": 5, "exclude": "w"}


@pytest.mark.parametrize("classes", [0, 3])
def test_a_validation_table_is_scored_as_the_model_scores_it_and_shapes_nothing(classes):
    table, validation = awkward_tables(classes)
    kind = GradientBoostingClassifier if classes else GradientBoostingRegressor
    settings = SMALL | {"learning_rate": 0.1} | ({"class_weight": "balanced"} if classes else {})
    model = kind(n_iter_no_change=3, **settings)
    model.fit(table, "y", "w", X_val=validation, sample_weight_val="w")
    plain = kind(**settings).fit(table, "y", "w")
    assert model.train_loss_ == pytest.approx(plain.train_loss_, rel=1e-6)
    assert (model.apply(table) == plain.apply(table)).all()
    assert model.model_.training_rows == 300
    weights, y = validation["w"].to_numpy(), validation["y"].to_numpy()
    if classes:
        weights = weights / np.bincount(table["y"].to_numpy())[y]
    for done, loss in enumerate(model.validation_loss_, 1):
        found = model.truncated(done).evaluate(validation, "y", weights)
        assert loss == pytest.approx(found.log_loss if classes else found.mse, rel=1e-5)


@pytest.mark.slow
def test_every_backend_and_kind_of_source_gives_one_model(backend, tmp_path):
    table, validation = awkward_tables(0)
    model = GradientBoostingRegressor(n_iter_no_change=3, subsample=0.9, **SMALL)
    expected = model.fit(table, "y", X_val=validation).model_
    pq.write_table(table, tmp_path / "train.parquet")
    reversed_ = validation[::-1].rename_columns({"x": "X", "y": "later"})
    pyarrow.csv.write_csv(reversed_, tmp_path / "validation.csv")
    model.set_params(backend=backend)
    model.fit(tmp_path / "train.parquet", "y", X_val=tmp_path / "validation.csv", y_val="later")
    assert model.model_ == expected


def test_spark_data_frames(spark):
    tables = [table.drop_columns("day") for table in awkward_tables(0)]
    model = GradientBoostingRegressor(n_iter_no_change=1, **SMALL | {"n_estimators": 1})
    expected = model.fit(tables[0], "y", X_val=tables[1], sample_weight_val="w").model_
    table, validation = map(spark.createDataFrame, tables)
    assert model.fit(table, "y", X_val=validation, sample_weight_val="w").model_ == expected
    with pytest.raises(InputError, match="all be Spark DataFrames"):
        model.fit(table, "y", X_val=tables[1])


def test_arrays_and_weights_for_one_side():
    X, y = np.arange(90.0)[:, None], np.arange(90.0)
    model = GradientBoostingRegressor(n_estimators=2, n_iter_no_change=1)
    model.fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2], sample_weight_val=y[1::2])
    assert model.validation_loss_[-1] == pytest.approx(
        model.evaluate(X[1::2], y[1::2], y[1::2]).mse
    )
    assert model.model_.weight_column is None
    with pytest.raises(InputError, match="y_val is None"):
        model.fit(X, y, X_val=X)
    table = pa.table({"x": y, "y": y, "w": y})
    with pytest.warns(sqltree.SqltreeWarning, match="validation rows are unweighted"):
        model.fit(table, "y", "w", X_val=table)


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        ({"z": [1], "y": ["no"]}, "in the validation table, feature 'x' is not"),
        ({"x": [1]}, "in the validation table, target 'y' is not"),
        ({"x": ["a"], "y": ["no"]}, "'x' is of type string in the validation table, but int64"),
        ({"x": [1], "y": ["maybe"]}, "labels that the training data lacks: 'maybe'"),
        ({"x": pa.array([], pa.int8()), "y": pa.array([], pa.string())}, "table has no row"),
    ],
)
def test_a_validation_table_that_does_not_fit_is_refused(validation, message):
    table = pa.table({"x": [1, 2], "y": ["no", "yes"]})
    with pytest.raises(InputError, match=message):
        GradientBoostingClassifier(n_iter_no_change=1).fit(table, "y", X_val=pa.table(validation))


def test_a_validation_table_needs_early_stopping():
    with pytest.raises(InputError, match="turn that on with n_iter_no_change"):
        GradientBoostingRegressor().fit([[1]], [1], X_val=[[1]], y_val=[1])
    with pytest.raises(InputError, match="need X_val"):
        GradientBoostingRegressor(n_iter_no_change=1).fit([[1]], [1], y_val=[1])
