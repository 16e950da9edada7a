"""Scoring a server's rows into a table of the same server."""

from contextlib import nullcontext

import pyarrow as pa
import pytest

import sqltree

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning"),
]

ROWS = pa.table(
    {"id": range(6), "x": [0.5, 1.5, None, 3.5, 4.5, 5.5], "y": ["it's"] * 3 + ["no"] * 3}
)


@pytest.fixture
def model():
    return (
        sqltree.DecisionTreeClassifier(exclude=["id"]).fit(ROWS, "y").set_params(backend="database")
    )


def expected(rows=ROWS):
    return [(row["id"], row["y"]) for row in rows.to_pylist()]


def test_a_nightly_job(host, model):
    source, scored = host.load(ROWS), host.source(host.fresh_name())
    assert model.predict_to(source, scored, probabilities=True) == 6
    assert host.read(scored, "id", "prediction") == expected()
    assert host.read(scored, "probability_no") == [(0.0,)] * 3 + [(1.0,)] * 3

    fewer = host.source(query=f"SELECT * FROM {source.table} WHERE id > 1")
    assert model.predict_to(fewer, scored, probabilities=True) == 4
    assert host.read(scored, "id", "prediction") == expected(ROWS[2:])

    none = host.source(query=f"SELECT * FROM {source.table} WHERE id < 0")
    with pytest.raises(sqltree.InputError, match="the data has no rows"):
        model.predict_to(none, scored, probabilities=True)
    with pytest.raises(sqltree.InputError, match="values of 'x', 'y' would be lost"):
        model.predict_to(source, scored, keep=["id"], probabilities=True)
    with pytest.raises(sqltree.InputError, match="are read from it"):
        again = host.source(query=f"SELECT id, x, y FROM {scored.table}")
        model.predict_to(again, scored, probabilities=True)

    assert model.predict_to(source, scored, "append", keep=["id"]) == 6
    with pytest.raises(sqltree.InputError, match="added by earlier runs"):
        model.predict_to(source, scored, probabilities=True)
    assert host.read(scored, "id", "prediction") == sorted(expected() + expected(ROWS[2:]))
    assert model.predict_to(source, scored, "replace", keep=["id"], leaf=True) == 6
    assert host.read(scored, "id", "prediction") == expected()


def test_a_table_of_the_users_own(host, model):
    source = host.load(ROWS)
    own = host.load(pa.table({"prediction": ["old"], "id": pa.array([-1], pa.int16())}))
    with pytest.raises(sqltree.InputError, match="not an earlier result"):
        model.predict_to(source, own, keep=["id"])
    with pytest.raises(sqltree.InputError, match="has no column 'x'"):
        model.predict_to(source, own, "append")
    large = host.source(
        query=f"SELECT id + 70000 AS id, x FROM {source.table}".replace("id + ", "t.id + ")
        + " AS t"
    )
    with pytest.raises(sqltree.InputError, match="cannot hold the new values"):
        model.predict_to(large, own, "append", keep=["id"])
    model.predict_to(source, own, "append", keep=["id"])
    assert host.read(own, "id", "prediction") == [(-1, "old"), *expected()]
    if host.name == "trino":
        with pytest.raises(sqltree.InputError, match="cannot replace the rows"):
            model.predict_to(source, own, "replace", keep=["id"])
    else:
        model.predict_to(source, own, "replace", keep=["id"])
        assert host.read(own, "id", "prediction") == expected()


def test_updating_needs_a_transaction(host, model):
    source, scored = host.load(ROWS), host.source(host.fresh_name())
    if host.name != "postgres":
        with pytest.raises(sqltree.InputError, match="needs a transaction"):
            model.predict_to(source, scored, "update", ["id"])
        return
    for _ in range(2):
        assert model.predict_to(source, scored, "update", ["id"]) == 6
    assert host.read(scored, "id", "prediction") == expected()


def test_an_ensemble_on_defaults_and_what_cannot_be_written(host):
    model = sqltree.GradientBoostingRegressor(n_estimators=3, min_samples_leaf=1, exclude=["y"])
    model.fit(ROWS, "id")
    source, scored = host.load(ROWS), host.source(host.fresh_name())
    model.predict_to(source, scored)
    assert host.read(scored, "id", "prediction") == list(enumerate(model.predict(ROWS)))
    with pytest.raises(sqltree.InputError, match="only rows that are scored in its server"):
        model.predict_to(ROWS, scored)
    with pytest.raises(sqltree.InputError, match=r"reasons.*in this process"):
        model.predict_to(source, scored, reasons=1)


@pytest.mark.parametrize("backend", ["auto", "database"])
def test_a_table_that_a_function_reads_is_not_replaced(hosts, model, backend):
    host = hosts("postgres")
    name = host.load(ROWS.append_column("prediction", ROWS["y"])).table
    host.engine.run(
        f"CREATE FUNCTION all_{name}() RETURNS SETOF {name} LANGUAGE plpgsql STABLE "
        f"AS 'BEGIN RETURN QUERY SELECT * FROM {name}; END'"
    )
    source = sqltree.source(host.url, query=f"SELECT * FROM all_{name}()")
    own, other = (sqltree.source(host.url, table=each) for each in (name, host.fresh_name()))
    model.set_params(backend=backend)
    with pytest.raises(sqltree.InputError, match="read"):
        model.predict_to(source, own, "replace", keep=["id"])
    assert host.read(own, "id", "y") == expected()
    for _ in range(2):
        assert model.predict_to(source, other, "replace", keep=["id"]) == 6


@pytest.mark.parametrize("is_in_transaction", [False, True])
def test_a_table_that_a_columns_subquery_reads_is_not_replaced(hosts, model, is_in_transaction):
    host = hosts("postgres")
    source, scored = host.load(ROWS), host.source(host.fresh_name())
    model.predict_to(source, scored, keep=["id"])
    last_id = f"(SELECT max(id) FROM {scored.table})"
    reading = host.source(query=f"SELECT id + {last_id} AS id, x FROM {source.table}")
    with host.connection.transaction() if is_in_transaction else nullcontext():
        assert host.read(scored, "id", "prediction") == expected()  # which takes a lock
        with pytest.raises(sqltree.InputError, match="are read from it"):
            model.predict_to(reading, scored, keep=["id"])
        assert model.predict_to(source, scored, keep=["id"]) == 6


@pytest.mark.parametrize("backend", ["auto", "database"])
def test_a_system_columns_name_is_refused(hosts, model, backend):
    host = hosts("postgres")
    source = sqltree.source(host.url, query=f"SELECT x, x AS xmin FROM {host.load(ROWS).table}")
    scored = sqltree.source(host.url, table=host.fresh_name())
    with pytest.raises(sqltree.InputError, match=r"'xmin' for a system column.*leave it out"):
        model.set_params(backend=backend).predict_to(source, scored)
