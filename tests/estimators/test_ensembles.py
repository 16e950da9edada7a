"""The ensembles wherever a tree can go: files, validation, the plugin and the command line."""

import json
import pickle
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from typer.testing import CliRunner

import sqltree
from sqltree import GradientBoostingRegressor, InputError, RandomForestRegressor
from sqltree.cli import app
from tests.export.sql.test_ensembles import assert_select_agrees
from tests.support.ensembles import fit, noisy_table

METHODS = {"forest": "RandomForest", "boosting": "GradientBoosting"}
SAVED = Path(__file__).parents[1] / "model" / "saved"
TABLE = noisy_table(200, 3)


@pytest.fixture(scope="module", params=METHODS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(kind):
    return fit(METHODS[kind], TABLE, random_state=7)


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(TABLE, "data.parquet")
    command = ["train", "data.parquet", "--target", "y", "--exclude", "w", "--out", "model.json"]
    return lambda *flags: CliRunner().invoke(app, [*command, *flags], catch_exceptions=False)


def test_a_loaded_model_has_the_parameters_that_fit_it_again(fitted, tmp_path):
    fitted.save(tmp_path / "model.json")
    loaded = sqltree.load(tmp_path / "model.json")
    assert type(loaded) is type(fitted)
    assert loaded.model_ == pickle.loads(pickle.dumps(fitted)).model_
    assert clone(loaded).fit(TABLE, "y").model_ == fitted.model_


def test_saved_ensembles_predict_as_they_did():
    """Never regenerate these files: they stand for the models that users have already saved."""
    records = [{"a": 1, "b": 2, "c": 3}, {"a": 9, "b": None, "c": 3}]
    forest, boosted = (sqltree.load(SAVED / f"version-1-{kind}.json") for kind in METHODS)
    assert forest.predict(records) == pytest.approx([0.36301707, 3.40696696])
    assert forest.oob_score_ == pytest.approx(0.29559519)
    assert boosted.predict_proba(records)[:, 2] == pytest.approx([0.30997813, 0.42291652])
    assert boosted.n_estimators_ == len(boosted.validation_loss_) == 2


@pytest.mark.slow
def test_a_fitted_ensemble_exports(fitted, engine):
    engine.load_numbered("scored", TABLE)
    assert_select_agrees(engine, fitted, TABLE)


def test_validation(fitted):
    estimator = clone(fitted).set_params(n_estimators=1, backend="polars")
    evaluation = sqltree.holdout(estimator, TABLE, "y")
    assert estimator.model_.trees[0].nodes[0].rows <= len(TABLE) - evaluation.rows
    frame = TABLE.to_pandas()
    assert cross_val_score(estimator, frame.drop(columns="y"), frame["y"], cv=2).min() > 1 / 3
    with pytest.raises(InputError, match="single trees"):
        sqltree.choose_ccp_alpha(estimator, TABLE, "y")


def test_check(kind):
    report = sqltree.check(TABLE, "y", model=kind, n_estimators=2, max_depth=2)
    assert report.ok
    assert METHODS[kind] in str(report)


def test_the_plugin(kind, fitted):
    options = {"model": kind, "n_estimators": 3, "max_depth": 2, "random_state": 7, "exclude": "w"}
    with duckdb.connect() as connection:
        connection.from_arrow(TABLE).to_table("points")
        sqltree.install(connection)
        connection.execute("SELECT sqltree_fit('m', 'points', 'y', ?)", [json.dumps(options)])
        assert sqltree.load_from(connection, "m").model_ == fitted.model_
        labels = connection.sql("SELECT m(p) AS label FROM points p").fetchnumpy()["label"]
    assert labels.tolist() == fitted.predict(TABLE).tolist()


def test_the_command_line(kind, fitted, train):
    train("--model", kind, "--n-estimators", "3", "--max-depth", "2", "--random-state", "7")
    assert sqltree.load("model.json").model_ == fitted.model_


def test_flags_that_are_left_out_follow_the_model(train):
    result = train("--model", "boosting", "--n-estimators", "1", "--max-features", "none")
    model = sqltree.load("model.json")
    assert (model.max_depth, model.min_samples_leaf, model.max_features) == (6, "auto", None)
    assert f"Training loss: {model.train_loss_[-1]:.6g}" in result.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--n-estimators", "5"], "--n-estimators needs --model forest or boosting"),
        (["--model", "forest", "--subsample", "0.5"], "--subsample needs --model boosting"),
        (["--model", "boosting", "--no-bootstrap"], "--no-bootstrap needs --model forest"),
        (["--model", "boosting", "--tol", "0.1"], "--tol needs --n-iter-no-change"),
        (["--model", "boosting", "--criterion", "gini"], "needs --model tree or forest"),
    ],
)
def test_a_flag_of_another_model_is_refused(train, flags, message):
    with pytest.raises(InputError, match=message):
        train(*flags)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (RandomForestRegressor(n_estimators=0), "n_estimators must be"),
        (RandomForestRegressor(max_features=1.5), "max_features must be"),
        (RandomForestRegressor(max_features=5), "there are 4 features"),
        (RandomForestRegressor(max_samples=201), "only 200 rows"),
        (RandomForestRegressor(bootstrap="no"), "True or False"),
        (RandomForestRegressor(bootstrap=False, oob_score=True), "needs bootstrap=True"),
        (RandomForestRegressor(random_state=np.random.RandomState(0)), "random_state must be"),
        (GradientBoostingRegressor(learning_rate=0), "learning_rate must be"),
        (GradientBoostingRegressor(l2_regularization=-1), "l2_regularization must be"),
        (GradientBoostingRegressor(subsample=1e-9), "less than one of the 200 rows"),
        (GradientBoostingRegressor(n_iter_no_change=1, validation_fraction=1e-9), "left none"),
    ],
)
def test_bad_parameters(estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(TABLE, "y")


def test_rules_and_pictures_are_of_one_tree_of_a_forest(loans, tmp_path):
    forest = RandomForestRegressor(n_estimators=2, max_depth=1).fit(loans, "bad")
    leaves = forest.apply(loans)[:, 1]
    for rule in forest.rules(tree=1):
        [(rows,)] = duckdb.from_arrow(loans).filter(rule.where()).count("*").fetchall()
        assert rows == (leaves == rule.leaf).sum()
    assert forest.to_dot(tree=0) != forest.to_dot(tree=1)
    forest.plot(tmp_path / "tree.svg", tree=1)
    assert f"{forest.rules(tree=1)[0].rows} rows" in (tmp_path / "tree.svg").read_text("utf-8")
    with pytest.raises(InputError, match="from 0 to 1"):
        forest.rules()
