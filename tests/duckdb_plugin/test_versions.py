"""A model's life in a database: versions, requirements, rollback, and the tables about it."""

import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import sqltree
from sqltree import InputError
from sqltree.analysis.metrics.tables import metrics_of
from sqltree.model.format import digest
from tests.support.ensembles import noisy_table

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

EARLIER = Path(__file__).parent / "saved"


@pytest.fixture
def db(tmp_path):
    with duckdb.connect(tmp_path / "bank.duckdb") as connection:
        store(connection, "loans", noisy_table(600, 2).drop_columns("w"))
        sqltree.install(connection)
        yield connection


def store(db, name, table):
    db.from_arrow(table).create(name)


def fit(db, options="NULL", name="risk", source="loans"):
    return db.execute(f"SELECT sqltree_fit(?, ?, 'y', {options})", [name, source]).fetchall()[0][0]


def history(db, name="risk"):
    return db.execute(f"SELECT version, deployed FROM sqltree_history('{name}')").fetchall()


def assert_deployed(db, version):
    """The macros, `load_from` and the tables agree on it."""
    wanted, rows = sqltree.load_from(db, "risk", version), db.table("loans")
    assert sqltree.load_from(db, "risk").model_ == wanted.model_
    chances = db.sql("SELECT risk_probability(l) FROM loans l").fetchall()
    assert [each for (each,) in chances] == pytest.approx(wanted.predict_proba(rows)[:, 1])
    deployed = db.sql("SELECT version, sha256 FROM sqltree_history('risk') WHERE deployed")
    assert deployed.fetchall() == [(version, digest(wanted.model_))]
    assert len(db.sql("FROM sqltree_rules('risk')")) == len(wanted.rules())


def test_a_worse_model_is_kept_but_not_deployed(db):
    gate = "holdout: 0.3, require: ['auc>=current', 'rows>100']"
    first = fit(db, f"{{max_depth: 3, {gate}}}")
    tree = sqltree.DecisionTreeClassifier(max_depth=3)
    expected = sqltree.holdout(tree, db.table("loans"), "y", fraction=0.3)
    assert first["metrics"]["auc"] == pytest.approx(expected.auc)
    assert (first["version"], first["deployed"], first["evaluated_on"]) == (1, True, "holdout")

    worse = fit(db, f"{{features: ['c'], max_depth: 1, {gate}}}")
    assert (worse["version"], worse["deployed"]) == (2, False)
    assert "not deployed, since auc>=current is not met" in worse["warnings"][-1]
    assert_deployed(db, 1)

    assert fit(db, f"{{max_depth: 3, {gate}}}")["deployed"]  # a model is as good as itself
    assert history(db) == [(1, False), (2, False), (3, True)]


def test_a_rollback_undoes_deployments_in_turn(db):
    def roll_back(*version):
        return db.execute(
            f"SELECT sqltree_rollback('RISK'{', ?' * len(version)})", version
        ).fetchall()[0][0]

    fit(db, "{max_depth: 1}")
    fit(db, "{max_depth: 2, require: 'auc>1'}")
    fit(db, "{max_depth: 3}")
    assert roll_back() == 1
    assert_deployed(db, 1)
    fit(db, "{max_depth: 4}")
    assert roll_back() == 1  # and not 3, which was withdrawn
    with pytest.raises(duckdb.Error, match="version 1 of model 'RISK' replaced no other"):
        roll_back()
    assert roll_back(2) == 2
    assert_deployed(db, 2)
    for version, message in [
        (9, "has no version 9; choose from 1, 2, 3, 4"),
        ("x", "whole number"),
    ]:
        with pytest.raises(duckdb.Error, match=message):
            roll_back(version)
    db.execute("SELECT sqltree_drop('risk')").fetchall()
    assert fit(db)["version"] == 1


def test_a_first_model_that_fails_leaves_nothing_to_score_with(db):
    assert not fit(db, "{require: 'auc>1'}")["deployed"]
    assert history(db) == [(1, False)] and not db.sql("FROM sqltree_models").fetchall()
    with pytest.raises(InputError, match="no version of model 'risk' has met its requirements"):
        sqltree.load_from(db, "risk")
    with pytest.raises(duckdb.Error, match="no version of this model has met"):
        db.sql("FROM sqltree_rules('risk')")


def test_a_struct_is_what_its_json_is(db):
    fit(db, "{max_depth: 2, ccp_alpha: 0.001, class_weight: MAP {'1': 2.5}, exclude: ['c']}")
    fit(
        db, """'{"max_depth": 2, "ccp_alpha": 0.001, "class_weight": {"1": 2.5}, "exclude": "c"}'"""
    )
    assert sqltree.load_from(db, "risk", 1).model_ == sqltree.load_from(db, "risk", 2).model_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("{require: 'auk>0.5'}", "did you mean 'auc'"),
        ("{require: 5}", "expected a bound in quotes"),
        ("{require: 'rmse<1'}", "a classification has no rmse"),
        ("{holdout: 2}", "holdout must be a share"),
        ("{holdout: 0.2, cv: 3}", "not both"),
        ("{stratify: true}", "needs holdout or cv"),
        ("[1]", "or a struct such as"),
    ],
)
def test_bad_options_store_nothing(db, options, message):
    with pytest.raises(duckdb.Error, match=message):
        fit(db, options)
    assert not db.sql("FROM sqltree_versions").fetchall()


def counts(table):
    y = abs(table["y"].to_numpy()).round()
    return table.set_column(table.column_names.index("y"), "y", [y])


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, "max_depth: 3"),
        (2, "model: 'boosting', n_estimators: 4, pos_label: 0"),
        (3, "model: 'forest', n_estimators: 3, max_depth: 3"),
        (3, "model: 'boosting', n_estimators: 2"),
        (0, "max_depth: 3"),
        (0, "model: 'boosting', n_estimators: 4, loss: 'quantile', quantile: 0.8"),
        (0, "model: 'boosting', n_estimators: 4, loss: 'poisson', exposure: 'w'"),
        (0, "model: 'boosting', n_estimators: 4, loss: 'tweedie'"),
    ],
)
def test_the_metrics_in_sql_are_pythons(db, classes, options):
    old, new = (noisy_table(300, classes, seed) for seed in (0, 1))
    if not classes:
        old, new = (
            counts(t).drop_columns("w").append_column("w", [[0.5, 1, 3] * 100]) for t in (old, new)
        )
    store(db, "old", old), store(db, "new", new)
    db.execute("UPDATE new SET y = NULL WHERE rowid < 5")
    if classes:
        db.execute("UPDATE new SET y = 7 + rowid % 2 WHERE rowid > 290")  # labels it never saw
    fit(db, f"{{{options}, task: '{'classification' if classes else 'regression'}'}}", source="old")
    for rows in ("new", "alike"):
        db.execute("CREATE OR REPLACE VIEW alike AS FROM new WHERE y = 1")
        expected = sqltree.load_from(db, "risk").evaluate(db.table(rows))
        found = db.execute(f"FROM sqltree_evaluate('risk', '{rows}')").fetchall()
        assert found[0] == ("rows", expected.rows, expected.rows)
        for column, side in ((1, expected), (2, expected.baseline)):
            values = {row[0]: math.nan if row[column] is None else row[column] for row in found[1:]}
            assert values == pytest.approx(metrics_of(side), rel=1e-9, abs=1e-12, nan_ok=True)


def test_the_tables_need_no_python_and_follow_the_file(db, tmp_path):
    labels = ['it\'s, [a] \\ "b"', " NULL "]
    odd = pa.table({"a'{x}": [labels[at % 2] for at in range(40)], "y": labels * 20})
    db.execute('CREATE SCHEMA "x y"; USE "x y"')
    store(db, "odd", odd)
    fit(db, name="it's", source="odd")
    model = sqltree.load_from(db, "it's")
    db.close()
    shutil.copy(tmp_path / "bank.duckdb", tmp_path / "copy.duckdb")

    plain = duckdb.connect()
    plain.execute(f"ATTACH '{tmp_path / 'copy.duckdb'}' AS other (READ_ONLY)")
    plain.register("it's here", odd)

    def table(call):
        return plain.sql(f'FROM other."x y".sqltree_{call}').to_arrow_table().to_pydict()

    assert table("rules('it''s')") == model.rules(label=labels[0]).to_arrow().to_pydict()
    assert table("importances('IT''S')") == {"feature": ["a'{x}"], "importance": [1.0]}
    assert table("history('it''s')")["version"] == [1]
    assert table("evaluate('it''s', '\"it''s here\"')")["value"][:2] == [40, 1]
    with pytest.raises(duckdb.Error, match="sqltree_rules: there is no model 'x'; choose from"):
        table("rules('x')")
    with pytest.raises(duckdb.Error, match="there is no model 'it's'; sqltree_fit makes one"):
        plain.sql("FROM other.main.sqltree_history('it''s')")


def test_what_the_tables_refuse(db):
    fit(db, "{model: 'forest', n_estimators: 2}")
    db.execute("CREATE VIEW nothing AS FROM loans LIMIT 0")
    with pytest.raises(duckdb.Error, match="has many trees, and no rules"):
        db.sql("FROM sqltree_rules('risk')")
    with pytest.raises(duckdb.Error, match="there is no row with a value in 'y'"):
        db.sql("FROM sqltree_evaluate('risk', 'nothing')").fetchall()


def test_threads_store_their_models_side_by_side(db):
    def fit_on_cursor(number):
        with db.cursor() as cursor:
            sqltree.install(cursor)
            return fit(cursor, "{max_depth: 1}", name=f"m{number % 2}")["version"]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(fit_on_cursor, range(4))) == [1, 1, 2, 2]
    assert history(db, "m0") == history(db, "m1") == [(1, False), (2, True)]


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_database_of_an_earlier_release(tmp_path, release, read_only):
    with duckdb.connect(tmp_path / "old.duckdb") as db:
        db.execute((EARLIER / f"{release}.sql").read_text())
        scores = db.sql("SELECT risk_probability(l) FROM loans l").fetchall()
        stored = db.sql("SELECT * EXCLUDE fitted_at FROM sqltree_models").fetchall()
    with duckdb.connect(tmp_path / "old.duckdb", read_only=read_only) as db:
        assert sqltree.load_from(db, "risk", 1).model_ == sqltree.load_from(db, "risk").model_
        sqltree.install(db)
        assert history(db) == [(1, True)]
        assert db.sql("SELECT * EXCLUDE fitted_at FROM sqltree_models").fetchall() == stored
        assert db.sql("FROM sqltree_evaluate('risk', 'loans')").fetchall()[0][1] == len(scores)
        if not read_only:
            assert fit(db, "{max_depth: 1}")["version"] == 2
            db.execute("SELECT sqltree_rollback('risk')").fetchall()
        assert db.sql("SELECT risk_probability(l) FROM loans l").fetchall() == scores


def test_a_tree_is_pruned_by_cross_validation(db):
    result = fit(db, "{ccp_alpha: 'cv', max_depth: 5, cv: 3}")
    tree = sqltree.DecisionTreeClassifier(max_depth=5)
    alpha = sqltree.choose_ccp_alpha(tree, db.table("loans"), "y", folds=3).alpha
    assert sqltree.load_from(db, "risk").ccp_alpha == alpha > 0
    assert result["evaluated_on"] == "cross-validation"
    with pytest.raises(duckdb.Error, match="ccp_alpha 'cv' has folds too"):
        fit(db, "{ccp_alpha: 'cv', holdout: 0.2}")
    with pytest.raises(duckdb.Error, match="needs model 'tree'"):
        fit(db, "{ccp_alpha: 'cv', model: 'forest'}")
