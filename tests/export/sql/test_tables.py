"""`form="table"` gives what `predict` gives, in any number of stages, and leaves one table."""

from dataclasses import replace

import pyarrow as pa
import pytest
import sqlglot

from sqltree import InputError
from sqltree.export.sql import staged_scoring
from sqltree.model.calibration import Isotonic
from sqltree.model.columns import Feature, Kind
from sqltree.model.tree import CategorySplit
from sqltree.sql import limits
from tests.export.sql.test_compact import sets_of
from tests.support.engines.queries import assert_scores_agree, scored_rows
from tests.support.ensembles import (
    AWKWARD,
    FEATURES,
    THREE,
    estimator_of,
    random_ensemble,
    random_rows,
)
from tests.support.random_models import model_of

TABLE = random_rows()
SCRIPT = {"form": "table", "table": "scored", "name": "result"}


def one_tree(depth):
    forest = random_ensemble("forest-three", trees=1, depth=depth)
    return replace(forest, estimator="DecisionTreeClassifier", target=THREE, features=FEATURES)


@pytest.fixture
def small_statements(monkeypatch):
    """So that small models take every path that large ones do."""
    monkeypatch.setattr(limits, "SCRIPT_STATEMENT_BYTES", 3000)
    monkeypatch.setattr(staged_scoring, "_TERM_CATEGORIES", 100)


@pytest.mark.usefixtures("small_statements")
@pytest.mark.parametrize(
    "model",
    [
        random_ensemble("boosting-regression", trees=35, depth=1),
        random_ensemble("boosting-three", trees=9, depth=3),
        random_ensemble("forest-binary", trees=3, depth=6),
        replace(
            random_ensemble("boosting-binary", trees=35, depth=1),
            link=Isotonic((-2.0, 0.5, 1.0, 3.0), (0.1, 0.6, 0.6, 0.9)),
        ),
    ],
    ids=["sums", "classes", "parts", "calibrated"],
)
def test_stages_keep_every_bit(engine, model):
    estimator = estimator_of(model)
    assert "DROP TABLE" in estimator.to_sql(dialect=engine.dialect, **SCRIPT)
    assert_scores_agree(engine, estimator, engine.load_numbered("scored", TABLE), "table")


@pytest.mark.usefixtures("small_statements")
@pytest.mark.parametrize("trees", [14, 15, 16, 31, 255, 256, 273])
def test_partial_sums_at_the_ends_of_groups(connect, trees):
    engine = connect("sqlite")
    estimator = estimator_of(random_ensemble("boosting-regression", trees, depth=2))
    assert_scores_agree(engine, estimator, engine.load_numbered("scored", TABLE), "table")


@pytest.mark.usefixtures("small_statements")
def test_one_tree_in_parts_with_only_some_columns_kept(engine):
    estimator = estimator_of(one_tree(6))
    engine.load_numbered("scored", TABLE)
    options = {"output": ["leaf", "prediction"], "keep": [AWKWARD, "row_id"]}
    records = TABLE.to_pylist()
    expected = estimator.apply(records), estimator.predict(records), TABLE[AWKWARD].to_pylist()
    assert scored_rows(engine, estimator, "table", **options) == list(zip(*expected, strict=True))


@pytest.mark.usefixtures("small_statements")
@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_categories_are_numbered_over_several_stages(connect, dialect):
    engine, categories = connect(dialect), [f"c{number}" for number in range(900)]
    held = engine.load_numbered("scored", pa.table({"x": [*categories, "unseen", None]}))
    assert_scores_agree(engine, sets_of(Kind.STRING, categories, [900, 450, 450]), held, "table")


@pytest.mark.usefixtures("small_statements")
@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_outputs_are_spread_over_stages_and_keep_their_order(connect, dialect):
    engine, target = connect(dialect), replace(THREE, classes=tuple(range(14)))
    estimator = estimator_of(random_ensemble("boosting-three", 14, depth=1, target=target))
    assert_scores_agree(engine, estimator, engine.load_numbered("scored", TABLE), "table")
    assert len(scored_rows(engine, estimator, "table", keep="row_id")[0]) == 15


def test_a_small_model_is_one_statement_and_replace_runs_it_again(engine):
    estimator = estimator_of(random_ensemble("boosting-binary", trees=3))
    engine.load("scored", pa.concat_tables([TABLE.slice(0, 1)] * 3))  # no key tells them apart
    options = SCRIPT | {"dialect": engine.dialect, "name": [engine.schema, "result"]}
    engine.run(estimator.to_sql(**options))
    if engine.dialect in ("duckdb", "sqlite"):  # they refill the table, and drop no column
        engine.run("DROP TABLE result")
    engine.run_script(estimator.to_sql(replace=True, output="prediction", keep=[], **options))
    assert (
        engine.run("SELECT * FROM result") == [tuple(estimator.predict(TABLE.to_pylist()[:1]))] * 3
    )
    engine.run("DROP TABLE result")


@pytest.mark.usefixtures("small_statements")
def test_a_run_that_failed_does_not_stand_in_the_way_of_the_next(connect):
    engine, estimator = connect("sqlite"), estimator_of(random_ensemble("boosting-binary", 30))
    engine.load("scored", TABLE)
    before, script = engine.tables(), estimator.to_sql(dialect="sqlite", **SCRIPT)
    engine.run_script(script[: script.index(";\n\n", len(script) // 2)])
    assert engine.tables() > before
    engine.connection.executescript(script)
    assert engine.tables() == before | {"result"}
    engine.run("DROP TABLE result")


@pytest.mark.usefixtures("small_statements")
@pytest.mark.parametrize(("dialect", "read"), [("snowflake", "snowflake"), ("sqlserver", "tsql")])
def test_the_stages_parse_where_no_engine_is_at_hand(dialect, read):
    estimator = estimator_of(random_ensemble("forest-three", trees=3, depth=5))
    script = estimator.to_sql(dialect=dialect, replace=True, **SCRIPT).split(";\n\n")
    if dialect == "sqlserver":  # sqlglot does not know TRY, which is in the swap
        script = [statement.partition(";\nBEGIN TRY")[0] for statement in script]
    kinds = {type(sqlglot.parse_one(statement, read)).__name__ for statement in script}
    assert len(script) > 5
    assert {"Drop"} < kinds <= {"Create", "Select", "Alter", "Drop", "Set", "Declare"}


@pytest.mark.long
@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "clickhouse"])
def test_a_thousand_rounds(connect, dialect):
    engine, estimator = connect(dialect), estimator_of(random_ensemble("boosting-binary", 1000, 6))
    assert_scores_agree(engine, estimator, engine.load_numbered("scored", TABLE), "table")


def test_what_no_stage_can_hold_is_refused():
    split = CategorySplit(0, ("a" * 2**18,), True, False)
    estimator = estimator_of(model_of([Feature("x", Kind.STRING, True)], [split, (0.0,), (1.0,)]))
    with pytest.raises(InputError, match="262,144, even in stages; one category"):
        estimator.to_sql(dialect="clickhouse", **SCRIPT)
    with pytest.raises(InputError, match="both 'scored'"):
        estimator.to_sql(**SCRIPT | {"name": "scored"})
    for name in ("main.scored", "SCORED"):
        with pytest.raises(InputError, match="may be the same as table 'scored'"):
            estimator.to_sql(**SCRIPT | {"name": name, "replace": True})
    assert estimator.to_sql(form="table", name="a.scored", table="b.scored", replace=True)
    with pytest.raises(InputError, match="a semicolon and an empty line"):
        estimator.to_sql(**SCRIPT | {"name": "a;\n\nb"})
