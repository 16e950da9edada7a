"""Time the exported SQL of 100 boosting rounds of depth 6, against LightGBM's `predict`.

Every run starts from the text of the model or its SQL, so planning is on the clock. LightGBM and
DuckDB read a Parquet file and end with the probabilities in a NumPy array. Spark and PostgreSQL
add them up. The last two contenders export one model of scikit-learn's, and run it in DuckDB.
Needs the bench and engines extras, and orbital: pip install ".[bench,engines]" orbital
"""

import argparse
import os
import statistics
import tempfile
import timeit
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq

import sqltree
from contenders import fit_sqltree
from run import positive
from scoring import lightgbm_scorer
from shapes import SHAPES
from tables import FLOAT_COLUMNS, NULLABLE

SHAPE = SHAPES["boosting"]
TRAINING_ROWS = 100_000
SCIKIT_LEARN_ROWS = 10_000  # its exact search is slow, and these already fill the trees
SELECT: dict[str, Any] = {"form": "select", "table": "data", "output": "probability", "keep": []}


@dataclass(frozen=True)
class Scorer:
    text: str
    """The SQL, or LightGBM's model."""
    load: Callable[[Path], Callable[[], object]]
    """Does what is off the clock for a table, and returns the call that scores it."""


def main() -> None:
    options = parse_options()
    training = SHAPE.table(options.tables, TRAINING_ROWS, seed=3)
    paths = [SHAPE.table(options.tables, rows) for rows in options.rows]
    print("| Contender | KB |", " | ".join(f"{rows:,} rows, s" for rows in options.rows), "|")
    print("|---|--:|" + "--:|" * len(paths))
    for name in options.contenders:
        with CONTENDERS[name](training) as scorer:
            runs = (timeit.repeat(scorer.load(p), number=1, repeat=options.repeats) for p in paths)
            seconds = " | ".join(f"{statistics.median(each):.3g}" for each in runs)
        print(f"| {name} | {len(scorer.text) / 1000:,.0f} | {seconds} |", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    tables = Path(tempfile.gettempdir()) / "sqltree-benchmark"
    add("--tables", type=Path, default=tables, help="where tables are kept between runs")
    add("--rows", nargs="+", type=positive, default=[10, 1_000_000], help="sizes of the table")
    add("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="who runs")
    add("--repeats", type=positive, default=3, help="runs for each contender and size")
    options = parser.parse_args()
    if "postgres" in options.contenders and "SQLTREE_TEST_POSTGRES" not in os.environ:
        parser.error("postgres needs a server's URL in SQLTREE_TEST_POSTGRES; see docs/testing.md")
    return options


@cache
def our_model(training: Path) -> Any:
    return fit_sqltree(training, SHAPE)


@cache
def scikit_learn_model(training: Path) -> Any:
    """On the floats that have no NULL, since orbital needs columns of one type."""
    from sklearn.ensemble import GradientBoostingClassifier
    from sklearn.pipeline import make_pipeline

    frame = pq.read_table(training).slice(0, SCIKIT_LEARN_ROWS).to_pandas()
    features = frame.iloc[:, :FLOAT_COLUMNS].drop(columns=list(NULLABLE))
    model = GradientBoostingClassifier(max_depth=SHAPE.depth, max_features=3, random_state=0)
    return make_pipeline(model).fit(features, frame[SHAPE.target])


@contextmanager
def lightgbm(training: Path) -> Iterator[Scorer]:
    score: Any = lightgbm_scorer(training, SHAPE).fit
    yield Scorer(score.args[0], lambda path: partial(score, path, SHAPE))


@contextmanager
def in_duckdb(sql: str) -> Iterator[Scorer]:
    def load(path: Path) -> Callable[[], object]:
        connection.read_parquet(str(path)).create_view("data")
        return lambda: connection.execute(sql).fetchnumpy()

    with duckdb.connect() as connection:
        yield Scorer(sql, load)


@contextmanager
def spark(training: Path) -> Iterator[Scorer]:
    from spark_costs import start

    sql = our_model(training).to_sql(dialect="spark", **SELECT)

    def load(path: Path) -> Callable[[], object]:
        session.read.parquet(str(path)).createOrReplaceTempView("data")
        session.sql("SELECT sum(f0) FROM data").collect()  # warms the JVM up
        return lambda: session.sql(summed(sql)).collect()

    with tempfile.TemporaryDirectory() as events, start(events, "8g") as session:
        yield Scorer(sql, load)


@contextmanager
def postgres(training: Path) -> Iterator[Scorer]:
    import psycopg
    import pyarrow as pa
    import pyarrow.csv

    types = {pa.float32(): "real", pa.int32(): "integer", pa.float64(): "float8"}
    sql = our_model(training).to_sql(dialect="postgres", **SELECT)

    def load(path: Path) -> Callable[[], object]:
        table, text = pq.read_table(path), pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, text)
        columns = ", ".join(f"{each.name} {types.get(each.type, 'text')}" for each in table.schema)
        cursor.execute(f"DROP TABLE IF EXISTS data; CREATE TABLE data ({columns})")
        with cursor.copy("COPY data FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(text.getvalue().to_pybytes())
        cursor.execute("ANALYZE data")
        return lambda: cursor.execute(summed(sql)).fetchall()

    with psycopg.connect(os.environ["SQLTREE_TEST_POSTGRES"]) as connection:
        cursor, schema = connection.cursor(), f"sqltree_{uuid.uuid4().hex}"
        cursor.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}; SET jit = off")
        yield Scorer(sql, load)
        connection.rollback()


def summed(sql: str) -> str:
    return f"SELECT sum(probability) FROM ({sql}) AS scored"


def select(training: Path) -> str:
    return str(our_model(training).to_sql(**SELECT))


def expression(training: Path) -> str:
    return f"SELECT {our_model(training).to_sql(output='probability')} FROM data"


def imported(training: Path) -> str:
    return sqltree.from_sklearn(scikit_learn_model(training)).to_sql(**SELECT)


def by_orbital(training: Path) -> str:
    """With a column for each tree, which is its quickest form in DuckDB."""
    import orbital

    pipeline = scikit_learn_model(training)
    features = {name: orbital.types.FloatColumnType() for name in pipeline.feature_names_in_}
    parsed = orbital.parse_pipeline(pipeline, features)
    return str(orbital.export_sql("data", parsed, separate_trees=True))


def exported_by(export: Callable[[Path], str]) -> Callable[[Path], AbstractContextManager[Scorer]]:
    return lambda training: in_duckdb(export(training))


CONTENDERS: dict[str, Callable[[Path], AbstractContextManager[Scorer]]] = {
    "lightgbm": lightgbm,
    "duckdb": exported_by(select),
    "duckdb-expression": exported_by(expression),
    "spark": spark,
    "postgres": postgres,
    "imported": exported_by(imported),
    "orbital": exported_by(by_orbital),
}

if __name__ == "__main__":
    main()
