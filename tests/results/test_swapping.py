"""Replacing a table's rows in ClickHouse and Trino, where a copy takes the table's name."""

import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import sqltree
from sqltree.engines.server.session import ServerSession

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning"),
]

ROWS = pa.table({"id": range(4), "x": [0.5, 1.5, 3.5, 4.5], "y": ["a", "a", "b", "b"]})
OURS = "COMMENT 'Predictions written by sqltree'"


class Job:
    """Scores the same rows into the same table each night."""

    def __init__(self, host):
        self.host, self.run = host, host.engine.run
        self.model = sqltree.DecisionTreeClassifier(exclude=["id"]).fit(ROWS, "y")
        self.rows, self.name = host.load(ROWS).table, host.fresh_name()

    def score(self, mode=None, key="t.id", **options):
        source = self.host.source(query=f"SELECT {key} AS id, x FROM {self.rows} AS t")
        self.model.set_params(backend="database")
        return self.model.predict_to(
            source, self.host.source(self.name), mode, keep=["id"], **options
        )

    def create(self, definition):
        """An earlier result, with one row."""
        self.run(f"CREATE TABLE {self.name} {definition}")
        self.run(f"INSERT INTO {self.name} (id, prediction) VALUES (9, 'c')")

    def describe(self):
        return self.run(f"SHOW CREATE TABLE {self.name}")[0][0]

    def read(self, column="id", table=None):
        found = self.run(f"SELECT {column} FROM {table or self.name} ORDER BY id")
        return [value for (value,) in found]


@pytest.fixture(params=["clickhouse", "trino"])
def job(request, hosts):
    return Job(hosts(request.param))


@pytest.fixture
def clickhouse(hosts):
    return Job(hosts("clickhouse"))


@pytest.fixture
def trino(hosts):
    return Job(hosts("trino"))


@pytest.fixture
def before(monkeypatch):
    """Has another program act once, just before a statement of sqltree's with one of the words."""

    def arrange(words, act):
        execute, pending = ServerSession.execute, [act]

        def execute_second(session, sql):
            if pending and any(word in sql for word in words):
                pending.pop()()
            execute(session, sql)

        monkeypatch.setattr(ServerSession, "execute", execute_second)

    return arrange


def test_clickhouse_keeps_a_definition_as_columns_are_added_and_widened(clickhouse):
    job = clickhouse
    job.create(
        "(id Int8 COMMENT 'the loan' CODEC(ZSTD(3)), prediction LowCardinality(String), "
        "twice Int64 MATERIALIZED length(prediction) * 2, day Date MATERIALIZED today(), "
        "INDEX by_class prediction TYPE set(9) GRANULARITY 1, CONSTRAINT known CHECK id >= 0) "
        "ENGINE = MergeTree PARTITION BY day ORDER BY prediction TTL day + INTERVAL 30 DAY "
        f"SETTINGS index_granularity = 128 {OURS}"
    )
    job.run(f"CREATE VIEW {job.name}_view AS SELECT prediction FROM {job.name}")
    first = job.describe()
    job.score()
    assert job.describe() == first

    job.score(key="toInt64(assumeNotNull(t.id) + 1000)", leaf=True)
    lines = [line for line in job.describe().splitlines() if "`leaf`" not in line]
    assert lines == first.replace("`id` Int8", "`id` Int64").splitlines()
    assert job.read() == [1000, 1001, 1002, 1003]
    assert sorted(job.run(f"SELECT * FROM {job.name}_view")) == [("a",), ("a",), ("b",), ("b",)]
    assert len(set(job.read("leaf"))) == 2


def test_trino_keeps_a_definition_as_columns_are_added_and_widened(trino):
    job = trino
    job.create(
        "(id tinyint COMMENT 'the loan''s, (\n)', prediction varchar COMMENT 'class', "
        f"\"a, b\" row(c integer, d varchar) COMMENT 'for later') {OURS}"
    )
    first = job.describe()
    job.score()
    assert job.describe() == first

    job.score(key="t.id + 1000", leaf=True)
    widened = first.replace("id tinyint", "id bigint")
    assert job.describe().startswith(widened[: widened.index("'for later'")])
    assert job.read() == [1000, 1001, 1002, 1003]
    assert len(set(job.read("leaf"))) == 2


def test_a_number_does_not_turn_into_text(job):
    job.score(key="CAST(t.id AS varchar)")
    job.score()
    assert job.read() == [0, 1, 2, 3]


def test_an_earlier_models_classes_are_null(clickhouse):
    job = clickhouse
    job.score(probabilities=True)
    job.model.set_params(backend="auto").fit(ROWS.drop(["y"]), ["a", "a", "c", "c"])
    for _ in range(2):
        job.score(probabilities=True)
        assert job.read("probability_b") == [None] * 4
        assert job.read("probability_c") == [0, 0, 1, 1]


def test_a_sorting_key_that_is_outgrown_is_refused(clickhouse):
    job = clickhouse
    job.create(f"(id Int8, prediction String) ENGINE = MergeTree ORDER BY id {OURS}")
    first, scratch = job.describe(), job.host.scratch_tables()
    with pytest.raises(sqltree.InputError, match=r"needs 'id' as .*Int64.*another table"):
        job.score(key="t.id + 1000")
    assert (job.describe(), job.read(), job.host.scratch_tables()) == (first, [9], scratch)


def test_a_column_is_not_widened_under_a_view_that_would_wrap_it(clickhouse):
    job, view = clickhouse, f"{clickhouse.name}_view"
    job.score(key="toInt8(t.id)")
    job.run(f"CREATE VIEW {view} AS SELECT * FROM {job.name}")
    with pytest.raises(sqltree.InputError, match=f"view '{view}' would still cast it"):
        job.score(key="t.id + 1000")
    assert job.read(table=view) == [0, 1, 2, 3]


def test_a_table_whose_rows_are_elsewhere_is_refused(clickhouse):
    job, name = clickhouse, clickhouse.name
    job.run(f"CREATE TABLE {name}_rows (id Int64, prediction String) ENGINE = Memory")
    engine = f"Buffer(currentDatabase(), {name}_rows, 1, 0, 0, 0, 0, 0, 0)"
    job.create(f"(id Int64, prediction String) ENGINE = {engine} {OURS}")
    with pytest.raises(sqltree.InputError, match=r"Buffer.*mode='append'"):
        job.score()
    assert job.read() == [9]
    job.run(f"DROP TABLE {name}")


def test_a_materialized_view_is_not_passed_by(clickhouse):
    job, name = clickhouse, clickhouse.name
    job.score()
    job.run(f"CREATE MATERIALIZED VIEW {name}_log ENGINE = Memory AS SELECT id FROM {name}")
    with pytest.raises(sqltree.InputError, match=f"{name}_log.*mode='append'"):
        job.score()
    job.run(f"TRUNCATE TABLE {name}")
    job.score("append")
    assert job.read(table=f"{name}_log") == job.read() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("asked", "answer", "error"),
    [
        ("table_privileges", [("ann", "USER", "SELECT", "NO")], "grants to 'ann'"),
        ("connector_name", [("postgresql",)], "postgresql connector"),
    ],
)
def test_what_trino_cannot_copy_is_refused(trino, monkeypatch, asked, answer, error):
    """The test server has only the memory connector, which has no grants."""
    trino.create(f"(id bigint, prediction varchar) {OURS}")
    rows = ServerSession.rows

    def answer_otherwise(session, sql):
        found = rows(session, sql)
        is_of_copy = "_result1" in sql
        return answer if asked in sql and not is_of_copy else found

    monkeypatch.setattr(ServerSession, "rows", answer_otherwise)
    with pytest.raises(sqltree.InputError, match=f"{error}.*mode='append'"):
        trino.score()
    assert trino.read() == [9]


def test_rows_that_are_added_while_the_copy_is_filled_stay(job, before):
    job.score()
    before(["INSERT"], lambda: job.run(f"INSERT INTO {job.name} VALUES (9, 'c')"))
    with pytest.raises(sqltree.InputError, match=r"changed it.*left as it is"):
        job.score(key="t.id + 10")
    assert job.read() == [0, 1, 2, 3, 9]


def test_rows_that_are_added_just_before_the_swap_are_kept(job, before):
    job.score()
    before(["EXCHANGE", "RENAME"], lambda: job.run(f"INSERT INTO {job.name} VALUES (9, 'c')"))
    with pytest.raises(sqltree.EngineError, match="kept as") as raised:
        job.score(key="t.id + 10")
    kept = str(raised.value).partition("kept as ")[2].partition(";")[0]
    assert (job.read(), job.read(table=kept)) == ([10, 11, 12, 13], [0, 1, 2, 3, 9])
    job.run(f"DROP TABLE {kept}")


def test_an_insert_that_outlasts_the_swap_is_kept(clickhouse, before):
    job = clickhouse
    job.score()
    slow = f"INSERT INTO {job.name} SELECT 9 + sleep(1), 'c'"

    def start():
        pool.submit(job.run, slow)
        time.sleep(0.3)

    before(["EXCHANGE"], start)
    with ThreadPoolExecutor(1) as pool, pytest.raises(sqltree.EngineError) as raised:
        job.score()
    kept = str(raised.value).partition("kept as ")[2].partition(";")[0]
    assert job.read(table=kept) == [0, 1, 2, 3, 9]
    job.run(f"DROP TABLE {kept}")


def test_a_row_that_takes_anothers_place_is_noticed(clickhouse, before):
    job = clickhouse
    job.create(f"(id Int64, prediction String) ENGINE = ReplacingMergeTree ORDER BY id {OURS}")

    def overrule():
        job.run(f"INSERT INTO {job.name} VALUES (9, 'd')")
        job.run(f"OPTIMIZE TABLE {job.name} FINAL")

    before(["INSERT"], overrule)
    with pytest.raises(sqltree.InputError, match="changed it"):
        job.score()
    assert job.read("prediction") == ["d"]


def test_replacing_gives_up_late_rows_but_not_a_late_definition(clickhouse, before):
    job = clickhouse
    job.score()
    before(["INSERT"], lambda: job.run(f"INSERT INTO {job.name} VALUES (9, 'c')"))
    job.score("replace")
    assert job.read() == [0, 1, 2, 3]
    before(["INSERT"], lambda: job.run(f"ALTER TABLE {job.name} COMMENT COLUMN id 'late'"))
    with pytest.raises(sqltree.InputError, match="changed it"):
        job.score("replace")
    assert "late" in job.describe()


@pytest.mark.parametrize("is_name_taken", [False, True])
def test_the_old_rows_outlive_a_failed_renaming(trino, before, is_name_taken):
    job = trino
    job.create(f"(id bigint, prediction varchar) {OURS}")

    def interfere():
        if not is_name_taken:
            raise KeyboardInterrupt
        job.run(f"CREATE TABLE {job.name} (id bigint)")

    before(["result1 RENAME"], interfere)
    with pytest.raises(sqltree.EngineError if is_name_taken else KeyboardInterrupt) as raised:
        job.score()
    kept = str(raised.value).partition("kept as ")[2].partition(";")[0] or job.name
    assert job.read(table=kept) == [9]
    job.run(f"DROP TABLE {kept}")


def test_null_is_not_stored_as_a_default(clickhouse):
    job, with_null = clickhouse, "nullIf(toString(t.id), '0')"
    job.create(f"(id LowCardinality(String), prediction String) ENGINE = Memory {OURS}")
    with pytest.raises(sqltree.InputError, match=r"'id' .* cannot hold NULL.*Nullable\(String\)"):
        job.score("append", key=with_null)
    assert job.read() == ["9"]
    job.score(key=with_null)
    assert job.read() == ["1", "2", "3", None]
    assert "LowCardinality(Nullable(String))" in job.describe()
