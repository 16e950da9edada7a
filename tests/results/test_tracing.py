"""`predict_to(trace=True)` adds the hash of the model's file, and the time."""

import hashlib
from datetime import UTC, datetime

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import sqltree
from tests.support.ensembles import estimator_of, noisy_table, random_ensemble, random_rows


@pytest.mark.parametrize("kind", ["tree", "boosting-three", "forest-regression"])
def test_in_a_file(backend, kind, tmp_path):
    rows = random_rows()
    if kind == "tree":
        model = sqltree.DecisionTreeRegressor(max_depth=2).fit(rows, "id")
    else:
        model = estimator_of(random_ensemble(kind, trees=3))
    model.set_params(backend=backend).save(tmp_path / "model.json")
    rows = rows.rename_columns({"x": "X"})  # another spelling must not change the hash
    for name, read in (("scored.parquet", pq.read_table), ("scored.csv", pyarrow.csv.read_csv)):
        start = datetime.now(UTC)
        model.predict_to(rows, tmp_path / name, keep="id", trace=True)
        scored = read(tmp_path / name)
        assert scored.column_names == ["id", "prediction", "model_sha256", "scored_at"]
        assert scored["prediction"].to_pylist() == pytest.approx(model.predict(rows))
        digest = hashlib.sha256((tmp_path / "model.json").read_bytes()).hexdigest()
        assert scored["model_sha256"].to_pylist() == [digest] * len(rows)
        [moment] = set(scored["scored_at"].to_pylist())
        assert start <= moment <= datetime.now(UTC)


def test_inside_a_server_which_also_counts_the_strange_rows(host):
    rows = noisy_table(100, 0).select(["a", "y"])
    model = sqltree.GradientBoostingRegressor(n_estimators=2).fit(rows, "y")
    moved = host.load(rows.set_column(0, "a", [rows["a"].to_numpy() + 1e4]))
    result = sqltree.source(moved.location, table="traced_scores")
    with pytest.warns(sqltree.SqltreeWarning, match="'a' is far above its range"):
        model.set_params(backend="database").predict_to(moved, result, trace=True)
    found = host.engine.run("SELECT model_sha256, count(scored_at) FROM traced_scores GROUP BY 1")
    host.engine.run("DROP TABLE traced_scores")
    assert [(len(digest), count) for digest, count in found] == [(64, 100)]


def test_an_update_never_leaves_the_hash_beside_another_models_prediction(tmp_path):
    rows, table = random_rows(), sqltree.source(tmp_path / "bank.duckdb", table="scored")
    old, new = (sqltree.DecisionTreeRegressor(max_depth=d).fit(rows, "id") for d in (1, 2))
    old.predict_to(rows, table, keep="id", trace=True)
    with pytest.raises(sqltree.InputError, match="model_sha256"):
        new.predict_to(rows, table, "update", ["id"], keep="id")
    assert new.predict_to(rows, table, "update", ["id"], keep="id", trace=True) == len(rows)
