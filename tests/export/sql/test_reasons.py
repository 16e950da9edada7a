"""The exported reasons are those of `predict_to(method="path")`, bit for bit, on every engine."""

from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlglot

import sqltree
from sqltree import InputError
from sqltree.export.sql import staged_scoring
from sqltree.model.columns import Feature, Kind
from sqltree.model.tree import ThresholdSplit
from sqltree.sql import limits
from sqltree.sql.dialects import DIALECTS
from tests.export.sql.test_tables import one_tree
from tests.support.engines.queries import scored_rows
from tests.support.ensembles import (
    BINARY,
    boosted_of,
    estimator_of,
    noisy_table,
    random_ensemble,
    random_rows,
)
from tests.support.random_models import REGRESSION

TABLE = random_rows()
SELECT = {"form": "select", "table": "scored"}


@pytest.fixture
def agrees(tmp_path):
    """Compares an export with `predict_to`, and gives each row's prediction and reasons."""

    def check(engine, estimator, table, form="select", **options):
        held = engine.load_numbered("scored", table)
        path = tmp_path / "scored.parquet"
        estimator.predict_to(held, path, mode="replace", keep=[], method="path", **options)
        expected = [tuple(row.values()) for row in pq.read_table(path).to_pylist()]
        only = {"output": "prediction", "keep": ["row_id"]}
        assert scored_rows(engine, estimator, form, **only, **options) == expected
        return expected

    return check


def stumps(columns, steps):
    """Each column has a tree, which adds its step where the column is 1, and else takes it away."""
    features = tuple(Feature(f"x{at}", Kind.INTEGER) for at in range(columns))
    trees = [[ThresholdSplit(at, 0, True), (-step,), (step,)] for at, step in enumerate(steps)]
    flags = np.random.default_rng(0).integers(0, 2, (columns, 30))
    table = pa.table(list(flags), [feature.name for feature in features])
    return estimator_of(boosted_of(trees, REGRESSION, [0.0], features)), table


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (random_ensemble("boosting-binary", trees=6), {"label": "yes"}),
        (random_ensemble("boosting-three", trees=6), {}),
        (random_ensemble("forest-binary", trees=4), {"label": "no"}),
        (one_tree(4), {}),
    ],
    ids=["boosting", "predicted-class", "first-class", "tree"],
)
def test_a_select_gives_pythons_reasons(engine, agrees, model, options):
    rows = agrees(engine, estimator_of(model), TABLE, reasons=4, **options)
    assert len({row[1] for row in rows}) > 2
    assert {row[7] for row in rows} == {None}  # the model has three columns


def test_ties_go_to_the_earlier_column(engine, agrees):
    estimator, table = stumps(4, [0.5, 1.0, 1.0, 0.5])
    rows = agrees(engine, estimator, table, reasons=3)
    for row, flags in zip(rows, table.to_pylist(), strict=True):
        raised = [name for name in ("x1", "x2", "x0", "x3") if flags[name]]
        assert list(row[1::2]) == [*raised, None, None, None][:3]


def test_stages_give_the_same(engine, agrees, monkeypatch):
    monkeypatch.setattr(limits, "SCRIPT_STATEMENT_BYTES", 5000)
    monkeypatch.setattr(staged_scoring, "_KEYS_AT_ONCE", 2)
    estimator = estimator_of(random_ensemble("boosting-three", trees=6))
    script = estimator.to_sql(dialect=engine.dialect, form="table", table="t", name="r", reasons=2)
    assert "DROP TABLE" in script
    agrees(engine, estimator, TABLE, "table", reasons=2)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
@pytest.mark.parametrize(
    "model",
    [random_ensemble("forest-three", trees=3, depth=6), one_tree(7)],
    ids=["forest", "tree"],
)
@pytest.mark.parametrize("label", [None, 8])
def test_trees_that_are_cut_into_parts(connect, agrees, monkeypatch, dialect, model, label):
    monkeypatch.setattr(limits, "SCRIPT_STATEMENT_BYTES", 3000)
    agrees(connect(dialect), estimator_of(model), TABLE, "table", reasons=2, label=label)


@pytest.mark.long
def test_a_wide_model_fits_a_table(engine, agrees):
    estimator, table = stumps(300, [1 + at % 7 for at in range(300)])
    agrees(engine, estimator, table, "table", reasons=3)


def test_what_a_query_cannot_hold_is_refused_with_the_remedy(connect, agrees):
    estimator, table = stumps(130, [1 + at % 7 for at in range(130)])
    with pytest.raises(InputError, match=r"130 columns.*form='table'"):
        estimator.to_sql(dialect="sqlite", reasons=1, **SELECT)
    with pytest.raises(InputError, match=r"can rank 50 reasons.*form='table'"):
        estimator.to_sql(reasons=51, **SELECT)
    agrees(connect("sqlite"), estimator, table, "table", reasons=3)
    agrees(connect("duckdb"), *stumps(52, range(1, 53)), "table", reasons=51)
    agrees(connect("sqlite"), *stumps(52, range(1, 53)), reasons=50)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_fitted_models_with_pairs_and_an_exposure(connect, agrees, dialect):
    table = noisy_table(300, 0)
    counts = table.set_column(table.column_names.index("y"), "y", [abs(table["y"].to_numpy())])
    counts = counts.append_column("years", [np.linspace(0.5, 2, 300)]).drop_columns("w")
    estimator = sqltree.GradientBoostingRegressor(
        n_estimators=5, loss="poisson", exposure="years", pair_features="sum"
    ).fit(counts, "y")
    engine = connect(dialect)
    engine.load_numbered("scored", counts)
    rows = scored_rows(engine, estimator, output="score", reasons=9, keep=["row_id"])
    contributions = estimator.contributions(counts, method="path")
    for (score, *reasons), own in zip(rows, contributions, strict=True):
        assert [each for each in reasons[1::2] if each] == sorted(own[:-1][own[:-1] > 0])[::-1]
        assert own.sum() == pytest.approx(score, abs=1e-11)


def test_an_imported_model(connect, agrees):
    lightgbm = pytest.importorskip("lightgbm")
    X = np.random.default_rng(0).normal(size=(300, 3))
    rows = lightgbm.Dataset(X, X[:, 0] * X[:, 1] > 0, feature_name=["a", "b", "c"])
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, rows, 5)
    table = pa.table(list(X.T), ["a", "b", "c"])
    agrees(connect("duckdb"), sqltree.from_lightgbm(booster), table, reasons=2)


@pytest.mark.filterwarnings("ignore:the model never predicts")
@pytest.mark.parametrize("form", ["select", "table"])
def test_a_model_without_a_split_has_no_reasons(connect, agrees, form):
    estimator = estimator_of(boosted_of([[(0.5,)]], BINARY, [0.0]))
    rows = agrees(connect("duckdb"), estimator, TABLE, form, reasons=1, label="yes")
    assert set(rows) == {("yes", None, None)}


def test_a_view_has_them_after_the_outputs_and_under_other_names():
    estimator, db = estimator_of(random_ensemble("boosting-three")), duckdb.connect()
    db.register("scored", TABLE.select([1, 2, 3]))
    names = {"reason_1": "why"}
    db.execute(
        estimator.to_sql(form="view", name="v", table="scored", reasons=1, output_names=names)
    )
    assert db.table("v").columns[3:7] == ["probability_8", "why", "contribution_1", "x"]


@pytest.mark.parametrize("dialect", ["snowflake", "sqlserver"])
def test_the_dialects_that_are_not_run_parse(dialect):
    estimator = estimator_of(random_ensemble("boosting-three", trees=6))
    sql = estimator.to_sql(dialect=dialect, reasons=2, **SELECT)
    query = sqlglot.parse_one(sql, read={"sqlserver": "tsql"}.get(dialect, dialect))
    assert "contribution_2" in query.named_selects


def test_sql_servers_way_to_rank_on_an_engine_that_runs_it(connect, agrees, monkeypatch):
    from sqltree.sql import dialects

    ours, template = DIALECTS["duckdb"], DIALECTS["sqlserver"].ensembles.greatest_below
    changed = replace(ours, ensembles=replace(ours.ensembles, greatest_below=template))
    monkeypatch.setitem(dialects._BY_ANY_NAME, "duckdb", changed)
    agrees(connect("duckdb"), *stumps(4, [0.5, 1.0, 1.0, 0.5]), reasons=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reasons": 2}, "reasons does not apply to form 'expression'"),
        ({"reasons": 2, "form": "macro", "name": "m"}, "reasons does not apply to form 'macro'"),
        ({"reasons": -1, **SELECT}, "reasons must be a whole number from 0"),
        ({"reasons": True, **SELECT}, "reasons must be a whole number from 0"),
        ({"reasons": 1, "keep": ["reason_1"], **SELECT}, "tell them apart with output_names"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        estimator_of(random_ensemble("boosting-regression")).to_sql(**options)
