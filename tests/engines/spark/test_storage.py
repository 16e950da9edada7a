"""Stored tables read as they were written, keep nothing of their past, and are released."""

import pytest

pytest.importorskip("pyspark", reason="it needs the extra `engines`")

from sqltree.engines.resources import Resources
from sqltree.engines.spark.bit_packing import BitPacking
from sqltree.engines.spark.preparer import FIT_SETTINGS
from sqltree.engines.spark.session import BorrowedSession
from sqltree.engines.spark.storage import Storage
from sqltree.errors import ResourceError
from tests.support.spark import lose_stored_blocks, state_of, stored_rdds


@pytest.fixture(params=["local", "reliable"])
def is_reliable(request, spark, tmp_path):
    if request.param == "local":
        yield False
        return
    spark.sparkContext.setCheckpointDir(str(tmp_path))
    yield True
    spark.sparkContext._jsc.sc().setCheckpointDir(None)


def test_a_table_is_rewritten_from_its_predecessor(spark, is_reliable, tmp_path):
    rewrites = 3 if is_reliable else 30
    before, plans = stored_rdds(spark), set()
    with BorrowedSession(Resources()) as session:
        storage = Storage(session)
        table = "scores"
        storage.cache(table, "SELECT id, 0L AS score FROM range(4)")
        for rewrite in range(rewrites):
            previous, table = table, f"scores{rewrite}"
            storage.checkpoint(table, f"SELECT id, score + id AS score FROM {previous}")
            storage.drop(previous)
            plans.add(len(str(spark.table(table)._jdf.logicalPlan()).splitlines()))
        assert sorted(session.rows(f"SELECT * FROM {table}")) == [
            (row, row * rewrites) for row in range(4)
        ]
        assert len(plans) == 1
        # Local checkpoints keep the cache, to be rebuilt from.
        assert stored_rdds(spark) == before + (1 if is_reliable else 2)
        assert len(list(tmp_path.glob("*/rdd-*"))) == is_reliable
    assert stored_rdds(spark) == before
    assert not list(tmp_path.glob("*/*"))


def test_lost_tables_are_rebuilt_through_their_dropped_ancestors(spark):
    with BorrowedSession(Resources()) as session:
        storage, before = Storage(session), state_of(spark)
        storage.cache("root", "SELECT id FROM range(3)")
        storage.checkpoint("parent", "SELECT id + 1 AS id FROM root", ["id * 10 AS tens"])
        storage.checkpoint("first", "SELECT id FROM parent")
        storage.checkpoint("second", "SELECT tens FROM parent")
        storage.drop("root")
        storage.drop("parent")
        views = spark.catalog.listTables()
        lose_stored_blocks(spark)
        storage.checkpoint("both", "SELECT id FROM first UNION ALL SELECT tens FROM second")
        assert sorted(session.rows("SELECT id FROM both")) == [(n,) for n in (1, 2, 3, 10, 20, 30)]
        storage.drop("both")
        assert spark.catalog.listTables() == views

        def lose_and_read():
            lose_stored_blocks(spark)
            return session.rows("SELECT id FROM first")

        with pytest.raises(ResourceError, match=r"keeps losing executors.*spark\.checkpoint\.dir"):
            storage.run(lose_and_read)
        storage.drop("first")
        storage.drop("second")
        assert state_of(spark) == before


def test_a_cache_is_used_by_statements_that_have_ctes_of_their_own(spark):
    with BorrowedSession(Resources()) as session:
        session.configure(FIT_SETTINGS)
        table = "cached"
        Storage(session).cache(table, "WITH r AS (SELECT * FROM range(4)) SELECT * FROM r")
        twice = f"WITH t AS (SELECT * FROM {table}) SELECT * FROM t JOIN {table} USING (id)"
        plan = spark.sql(twice)._jdf.queryExecution().optimizedPlan()
        leaves = plan.collectLeaves()
        assert [leaves.apply(i).nodeName() for i in range(2)] == ["InMemoryRelation"] * 2


def test_words_give_back_their_columns_and_sort_as_they_do(spark):
    greatest = {"none": 0, "bit": 1, "a": 2**31 - 1, "b": 2**31, "byte": 255, "all": 2**63 - 1}
    columns = (f"CASE WHEN id = {i} THEN {n}L ELSE 0 END" for i, n in enumerate(greatest.values()))
    items = ", ".join(f"{column} AS {name}" for column, name in zip(columns, greatest, strict=True))
    sql, words = f"SELECT {items}, id FROM range({len(greatest)})", BitPacking(greatest)
    with BorrowedSession(Resources()) as session:
        storage = Storage(session)
        before = state_of(spark)
        table, names = "packed", ", ".join(words.words)
        storage.cache(table, f"SELECT {', '.join(words.pack())} FROM ({sql})", [*words.unpack()])
        assert len(words.words) == 3
        found = session.rows(f"SELECT * EXCEPT ({names}) FROM {table} ORDER BY {names}")
        assert found == sorted(session.rows(sql))
        storage.drop(table)
        assert state_of(spark) == before
