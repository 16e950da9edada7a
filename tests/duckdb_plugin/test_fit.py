import json
import logging
import subprocess
import sys
import warnings

import duckdb
import pyarrow as pa
import pytest

import sqltree

SCORE = """
import duckdb, sys
print(duckdb.connect(sys.argv[1]).execute("SELECT list(risk(l)) FROM loans l").fetchone()[0])
assert "sqltree" not in sys.modules
"""


def value(connection, sql, *parameters):
    [(result,)] = connection.execute(sql, parameters).fetchall()
    return result


def fit(connection, source="loans", target="BAD", name="risk", **options):
    options = json.dumps({"max_depth": 2} | options)
    return value(connection, "SELECT sqltree_fit(?, ?, ?, ?)", name, source, target, options)


def test_it_fits_the_model_that_python_fits(connection):
    result = fit(connection, class_weight={"1": 3}, sample_weight="id")
    source = '"bank"."main"."loans"'
    result = {name: result[name] for name in ("name", "task", "source", "training_rows")}
    assert result == {
        "name": "risk",
        "task": "classification",
        "source": source,
        "training_rows": 199,
    }
    expected = sqltree.DecisionTreeClassifier(max_depth=2, class_weight={1: 3})
    expected.fit(connection.table("loans"), "BAD", "id")
    assert sqltree.load_from(connection, "Risk").model_ == expected.model_


@pytest.mark.parametrize("options", [{"model": "forest"}, {"model": "boosting", "subsample": 0.5}])
def test_an_ensemble_reports_the_table_s_rows_and_not_a_sample_s(connection, options):
    rows = value(connection, "SELECT count(BAD) FROM loans")
    assert fit(connection, n_estimators=1, **options)["training_rows"] == rows
    assert value(connection, "SELECT training_rows FROM sqltree_models") == rows
    assert sqltree.load_from(connection, "risk").model_.training_rows == rows


@pytest.mark.slow
def test_a_new_process_scores_without_sqltree(connection, path):
    connection.execute("SELECT sqltree_fit('risk', 'loans', 'BAD')")
    expected = sqltree.load_from(connection, "risk").predict(connection.table("loans"))
    connection.close()
    scored = subprocess.run([sys.executable, "-c", SCORE, path], capture_output=True, check=True)
    assert json.loads(scored.stdout) == expected.tolist()
    with duckdb.connect(path) as reopened:
        sqltree.install(reopened)
        assert fit(reopened, target="debt")["task"] == "regression"
        assert value(reopened, "SELECT list(task) FROM sqltree_models") == ["regression"]


def test_it_runs_once_for_each_call(connection, caplog):
    call = "sqltree_fit('risk', 'loans', 'BAD', '{\"max_depth\": 1}')"
    with caplog.at_level(logging.DEBUG, "sqltree.sql"):
        connection.execute(f"EXPLAIN SELECT {call}")
        connection.execute(f"PREPARE again AS SELECT r.* FROM (SELECT {call} AS r FROM loans)")
        for _ in range(2):
            connection.execute("EXECUTE again").fetchall()
    assert sum("VALUES (now()" in message for message in caplog.messages) == 2


def test_arguments_may_be_columns(connection):
    jobs = "(VALUES ('one', 'loans', 'BAD'), ('two', 'loans', 'job')) jobs(name, source, target)"
    with pytest.warns(sqltree.SqltreeWarning, match="skipped"):
        connection.execute(f"SELECT sqltree_fit(name, source, target) FROM {jobs}").fetchall()
    stored = connection.execute("SELECT name, target FROM sqltree_models").fetchall()
    assert sorted(stored) == [("one", "BAD"), ("two", "job")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "source", "table", "rows"),
    [
        ("USE other", "loans", '"other"."main"."loans"', 50),
        ('USE other."a b"', "LOANS", '"other"."a b"."loans"', 40),
        ("SET search_path = 'empty,other.main'", "loans", '"other"."main"."loans"', 50),
        ("USE other", "bank.loans", '"bank"."main"."loans"', 200),
        ("USE other", '"a b".loans', '"other"."a b"."loans"', 40),
        ("CREATE TEMP TABLE loans (x INT)", "bank.main.loans", '"bank"."main"."loans"', 200),
        ('CREATE VIEW "x.""y AS " AS FROM loans', '"x.""y AS "', '"bank"."main"."x.""y AS "', 200),
        ("CREATE VIEW v AS FROM loans; CREATE VIEW other.v AS FROM loans; USE other", "v",
         '"other"."main"."v"', 50),
        ("SET TimeZone = 'Asia/Tokyo';"
         "CREATE VIEW v AS FROM loans WHERE id < hour(to_timestamp(0))",
         "v", '"bank"."main"."v"', 9),
    ],
)  # fmt: skip
def test_names_mean_what_they_mean_to_the_caller(connection, setup, source, table, rows):
    connection.execute(
        """ATTACH ':memory:' AS other; CREATE SCHEMA other."a b"; CREATE SCHEMA empty;
        CREATE TABLE other.loans AS FROM loans LIMIT 50;
        CREATE TABLE other."a b".loans AS FROM loans LIMIT 40;"""
        + setup
    )
    result = fit(connection, source)
    assert (result["source"], result["training_rows"]) == (table, rows)
    assert value(connection, f"SELECT count(risk(l)) FROM {source} l") == rows
    assert value(connection, "SELECT source FROM sqltree_models") == table


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "source", "message"),
    [
        ("CREATE TEMP TABLE LOANS AS FROM loans LIMIT 5", "loans", "temporary table"),
        ("CREATE TEMP VIEW loans AS SELECT 1", "main.loans", "temporary table"),
        ("", "registered", "registered object"),
        ("CREATE VIEW v AS FROM loans; CREATE VIEW w AS FROM v; CREATE TEMP TABLE loans (x INT)",
         "w", "'loans' is a temporary"),
        ("CREATE MACRO m() AS TABLE FROM registered; CREATE VIEW v AS FROM m()", "v", "temporary"),
        ("CREATE VIEW v AS FROM query_table('registered')", "v", "temporary"),
        ("SET VARIABLE n = 5; CREATE VIEW v AS FROM loans LIMIT getvariable('n')", "v", "variable"),
        ("BEGIN; CREATE OR REPLACE TABLE loans AS FROM loans LIMIT 5", "loans", "COMMIT first"),
        ("CREATE VIEW v AS FROM loans; DROP TABLE loans", "v", "loans does not exist"),
        ("", "loan", "no table or view 'loan'.*loans"),
        ("", "loans; DROP TABLE loans", "no table or view"),
        ("", "absent/*.parquet", "matches no file"),
        ("SET enable_external_access = false", "*.parquet", "forbids files"),
        ("", None, "source is NULL"),
    ],
)  # fmt: skip
def test_other_rows_are_never_used(connection, setup, source, message):
    connection.execute("CREATE TABLE registered AS FROM loans")
    connection.register("registered", pa.table({"x": [1, 2], "BAD": [0, 1]}))
    connection.execute(f"SELECT 1; {setup}")
    with pytest.raises(duckdb.Error, match=message):
        fit(connection, source)


def test_a_parquet_path(connection, tmp_path):
    file = str(tmp_path / "some loans.parquet")
    connection.sql("FROM loans LIMIT 30").write_parquet(file)
    result = fit(connection, file, task="regression")
    result = {name: result[name] for name in ("name", "task", "source", "training_rows")}
    assert result == {"name": "risk", "task": "regression", "source": file, "training_rows": 30}


def test_it_reads_committed_rows_and_commits_on_its_own(connection):
    connection.execute("SET checkpoint_threshold = '1KB'; BEGIN; DELETE FROM loans WHERE id < 50")
    assert fit(connection)["training_rows"] == 200
    connection.rollback()
    assert value(connection, "SELECT count(risk(l)) FROM loans l") == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'badd'", "did you mean 'BAD'"),
        ("'BAD', '[4]'", "must be a JSON object"),
        ("'BAD', '{depth'", "must be a JSON object"),
        ("""'BAD', '{"maxdepth": 1}'""", "did you mean 'max_depth'"),
        ("""'BAD', '{"max_depth": -1}'""", "max_depth must be"),
        ("""'BAD', '{"task": "rank"}'""", "choose from 'classification', 'regression'"),
        ("""'BAD', '{"class_weight": {"x": 1}}'""", "labels of kind integer"),
    ],
)
def test_a_mistake_is_one_message(connection, arguments, message):
    with pytest.raises(duckdb.InvalidInputException, match=message) as raised:
        connection.execute(f"SELECT sqltree_fit('risk', 'loans', {arguments})").fetchall()
    assert ".py" not in str(raised.value)


def test_a_replacement_that_fails_midway_leaves_the_old_model(connection):
    fit(connection)
    state = "SELECT (list(risk_leaf(l)), (SELECT list(model) FROM sqltree_models)) FROM loans l"
    before = value(connection, state)
    with connection.cursor() as rival:
        rival.execute("BEGIN; DROP MACRO risk_probability")
        with pytest.raises(duckdb.Error, match="conflict"):
            fit(connection, max_depth=1)
    assert value(connection, state) == before


def test_the_users_own_objects_are_kept(connection):
    fit(connection)
    with pytest.raises(sqltree.InputError, match="sqltree_drop first"):
        sqltree.load_from(connection, "risk").register(connection, "risk")
    connection.execute("CREATE OR REPLACE MACRO risk(x) AS 7; CREATE TEMP MACRO brief(x) AS 8")
    for name in ("risk", "brief", "abs"):
        with pytest.raises(duckdb.Error, match="choose another name"):
            fit(connection, name=name)
    connection.execute("SELECT sqltree_drop('risk')").fetchall()
    assert value(connection, "SELECT risk(0)") == 7
    connection.execute("CREATE OR REPLACE TABLE sqltree_models AS SELECT 1 AS mine")
    with pytest.raises(duckdb.Error, match="not made by sqltree"):
        fit(connection, name="new")


def test_drop_removes_the_model_and_its_macros(connection):
    name = 'it\'s "risk"; --'
    fit(connection, name=name)
    assert value(connection, "SELECT sqltree_drop(?)", name) == name
    assert value(connection, "SELECT count(*) FROM sqltree_models") == 0
    macros = "SELECT count(*) FROM duckdb_functions() WHERE database_name = 'bank' AND NOT internal"
    assert value(connection, macros) == 4  # sqltree_history and the like
    with pytest.raises(duckdb.Error, match="there is no model"):
        value(connection, "SELECT sqltree_drop(?)", name)
    with pytest.raises(sqltree.InputError, match="there is no model"):
        sqltree.load_from(connection, name)


def test_it_can_be_installed_again_and_on_other_connections(connection):
    sqltree.install(connection)
    with connection.cursor() as other:
        sqltree.install(other)
        fit(other)
    assert fit(connection)["training_rows"] == 200


def test_a_validation_table_is_refused_by_name(connection):
    with pytest.raises(duckdb.Error, match="reads one table, so it takes no option 'X_val'"):
        fit(connection, model="boosting", X_val="loans")


def test_it_stops_on_auc_and_refuses_by_name_what_only_python_does(connection):
    fit(connection, model="boosting", n_estimators=3, n_iter_no_change=2, scoring="auc")
    assert "validation_auc" in sqltree.load_from(connection, "risk").history_
    for option in ("init_model", "callback", "calibrate"):
        with pytest.raises(duckdb.Error, match=f"takes no option '{option}'; do that in Python"):
            fit(connection, model="boosting", **{option: "risk"})


def test_it_fits_counts_with_an_exposure(connection):
    connection.execute("CREATE TABLE insured AS SELECT *, 1 + id % 2 AS years FROM loans")
    options = {"model": "boosting", "loss": "poisson", "exposure": "years", "exclude": ["id"]}
    fit(connection, "insured", n_estimators=2, **options)
    premium = "risk({'debt': 20, 'job': 'a', 'years': %d})"
    assert value(connection, f"SELECT {premium % 3} / {premium % 1}") == pytest.approx(3)


@pytest.mark.slow
def test_each_call_gives_its_own_warnings(connection):
    connection.execute("CREATE TABLE leaky AS SELECT debt, BAD AS written_off, BAD FROM loans")
    with warnings.catch_warnings(record=True, action="default") as shown:
        results = [fit(connection, "leaky") for _ in range(4)]
    for result in results:
        (warning,) = result["warnings"]
        assert "'written_off' alone predicts the target" in warning
    assert len(shown) == 4
    assert fit(connection, "leaky", exclude=["written_off"])["warnings"] == []


def test_early_stopping_follows_groups_and_time(connection):
    fit(connection, model="boosting", n_estimators=2, n_iter_no_change=1, groups="job", time="id")
    model = sqltree.load_from(connection, "risk")
    assert list(model.feature_names_in_) == ["id", "debt"]
    assert model.model_.trees[0].nodes[0].rows == 200
    fit(connection, model="boosting", n_estimators="auto", learning_rate=0.5, time="id")
    refitted = sqltree.load_from(connection, "risk")
    assert len(refitted.validation_loss_) == refitted.n_estimators_
    with pytest.raises(duckdb.Error, match="groups is for holdout, cv or early stopping"):
        fit(connection, groups="job")


@pytest.mark.parametrize(
    "options", [{"date_parts": ["seen"]}, {"model": "forest", "n_estimators": 3}]
)
def test_date_parts_are_in_utc_whatever_the_sessions_zone(connection, options):
    connection.execute("SET TimeZone = 'Asia/Tokyo'")
    connection.execute(
        "CREATE TABLE visits AS SELECT to_timestamp(i * 18000) AS seen, "
        "(i * 5 // 24 % 7 = 2)::INTEGER AS saturday FROM range(400) AS numbers(i)"
    )
    fit(connection, "visits", "saturday", max_depth=3, **options)
    model = sqltree.load_from(connection, "risk")
    assert "seen is a Saturday" in model.to_text()
    found = value(connection, "SELECT list(risk(v) ORDER BY seen) FROM visits v")
    assert found == model.predict(connection.sql("FROM visits ORDER BY seen")).tolist()
