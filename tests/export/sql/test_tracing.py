"""A view or a table says which model scored it, and PostgreSQL's JIT is kept from an ensemble."""

import hashlib

import pyarrow as pa
import pytest

from sqltree import DecisionTreeClassifier, GradientBoostingRegressor
from tests.export.sql.test_replacing import LOANS, NEW, OLD, on, run_past_errors, tree_of

_OF_MYSQL = (
    "SELECT table_comment FROM information_schema.tables "
    "WHERE table_schema = database() AND table_name = 'traced'"
)
READ_COMMENT = {
    "duckdb": "SELECT table_comment FROM information_schema.tables WHERE table_name = 'traced'",
    "postgres": "SELECT obj_description('traced'::regclass, 'pg_class')",
    "mysql": _OF_MYSQL,
    "mariadb": _OF_MYSQL,
    "clickhouse": "SELECT comment FROM system.tables WHERE name = 'traced' "
    "AND database = currentDatabase()",
    "trino": "SELECT comment FROM system.metadata.table_comments WHERE table_name = 'traced' "
    "AND catalog_name = current_catalog AND schema_name = current_schema",
    "spark": "DESCRIBE EXTENDED traced",
}


def hash_of(estimator, tmp_path):
    estimator.save(tmp_path / "model.json")
    return hashlib.sha256((tmp_path / "model.json").read_bytes()).hexdigest()


def comment(engine):
    rows = engine.run(READ_COMMENT[engine.dialect])
    if engine.dialect == "spark":
        return dict(row[:2] for row in rows).get("Comment", "")
    return rows[0][0] or ""


@pytest.mark.parametrize(
    ("engine", "form"),
    [(name, "table") for name in READ_COMMENT]
    + [(name, "view") for name in READ_COMMENT if name not in ("mysql", "mariadb")],
    indirect=["engine"],
)
def test_the_comment_is_that_of_the_model_that_scored_the_rows(engine, form, tmp_path):
    old, new = tree_of(OLD), tree_of(NEW)
    options = {"dialect": engine.dialect, "form": form, "table": "loans", "name": "traced"}
    engine.load("loans", LOANS)
    try:
        engine.run_script(old.to_sql(**options))
        assert comment(engine).endswith(f"SHA-256 {hash_of(old, tmp_path)}")

        run_past_errors(engine, new.to_sql(**options).split(";\n\n"))  # it exists already
        broken = new.to_sql(**options, replace=True, column_names={"x": "absent"})
        run_past_errors(engine, broken.split(";\n\n"))
        # Without transactions, the old rows are copied back under their name.
        is_restored = form == "table" and engine.dialect in ("spark", "trino")
        assert comment(engine).endswith(hash_of(old, tmp_path)) != is_restored
        assert hash_of(new, tmp_path) not in comment(engine)

        engine.run_script(new.to_sql(**options, replace=True))
        assert comment(engine).endswith(hash_of(new, tmp_path))
    finally:
        engine.run(f"DROP {form.upper()} IF EXISTS traced")


@pytest.mark.parametrize("form", ["view", "table"])
@pytest.mark.parametrize(
    ("dialect", "clause"), [("snowflake", "COMMENT = '"), ("bigquery", "OPTIONS (description = '")]
)
def test_the_engines_whose_catalog_is_not_run(dialect, clause, form):
    sql = tree_of(OLD).to_sql(dialect=dialect, form=form, table="bank.loans", name="traced")
    assert f"{clause}sqltree DecisionTreeClassifier: 1 tree" in sql


@on("postgres")
def test_an_ensembles_function_is_not_compiled_into_the_callers_query(engine):
    table = pa.table({"found": [1.0, 2.0, 3.0, 4.0] * 10, "y": [1.0, 1.0, 5.0, 9.0] * 10})
    model = GradientBoostingRegressor(n_estimators=3, min_samples_leaf=1).fit(table, "y")
    engine.load_numbered("scored", table)
    options = {"dialect": "postgres", "form": "function", "name": "boosted", "replace": True}
    engine.run(model.to_sql(**options))
    assert engine.evaluate(["boosted(found)"], "scored") == [model.predict(table).tolist()]
    assert "CASE" not in str(engine.run("EXPLAIN VERBOSE SELECT boosted(found) FROM scored"))

    # It is known for a model, so that one with other arguments takes its place.
    engine.run(DecisionTreeClassifier().fit(pa.table({"s": ["a", "b"]}), [0, 1]).to_sql(**options))
    assert engine.run("SELECT count(*) FROM pg_proc WHERE proname = 'boosted'") == [(1,)]
    engine.run("DROP FUNCTION boosted")


@on("postgres")
def test_a_table_is_scored_without_the_jit_which_then_comes_back(engine):
    engine.run(
        "SET jit = on; CREATE VIEW settings AS SELECT 1.0 AS x, current_setting('jit') AS jit"
    )
    engine.run_script(
        tree_of(OLD).to_sql(dialect="postgres", form="table", table="settings", name="unjitted")
    )
    found = engine.run("SELECT jit, current_setting('jit') FROM unjitted")
    engine.run("SET jit = off; DROP TABLE unjitted; DROP VIEW settings")
    assert found == [("off", "on")]
