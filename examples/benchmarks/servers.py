"""Time a tree of depth 8 inside each server, beside a peer on the same rows.

    python examples/benchmarks/servers.py --clickhouse --postgres URL --trino URL

ClickHouse runs in this process, as chdb, and its peer is DuckDB on the Parquet file. For the other
two the peer copies the rows out and fits in DuckDB. Each gets a table sqltree_benchmark, which is
dropped again. Needs the bench and engines extras: pip install ".[bench,engines,postgres]"
"""

import argparse
import json
import logging
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

import sqltree
from contenders import digest_saved_model, fit_sqltree
from run import positive
from shapes import SHAPES

SHAPE = SHAPES["classification"]
TABLE = "sqltree_benchmark"
ROWS = {"clickhouse": 10_000_000, "postgres": 1_000_000, "trino": 200_000}
_TRINO_ROWS_AT_ONCE = 2_000  # a statement may have a million characters
_TRINO_TYPES = {"float": "REAL", "double": "DOUBLE", "int32": "INTEGER", "string": "VARCHAR"}

Contenders = Mapping[str, tuple[object, dict[str, Any]]]
"""By name, the data and the parameters of each fit. The first is the peer."""


class Statements(logging.Handler):
    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1


@contextmanager
def in_clickhouse(path: Path, _: object) -> Iterator[Contenders]:
    import clickhouse_connect

    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        client = clickhouse_connect.get_client(interface="chdb", path=directory)
        columns = ", ".join(
            f"{f.name} {_clickhouse_type(f.name, f.type)}" for f in pq.read_schema(path)
        )
        client.command(f"CREATE TABLE {TABLE} ({columns}) ENGINE = MergeTree ORDER BY tuple()")
        client.command(f"INSERT INTO {TABLE} SELECT * FROM file('{path}', Parquet)")
        client.command(f"OPTIMIZE TABLE {TABLE} FINAL")  # or merges would run beside the fits
        table = sqltree.source(client, table=TABLE)
        yield {"DuckDB": (path, {}), "inside": (table, {"backend": "database"})}
        client.close()


def _clickhouse_type(name: str, stored: pa.DataType) -> str:
    from tables import NULLABLE

    types = {"float": "Float32", "double": "Float64", "int32": "Int32"}
    plain = types.get(str(stored), "LowCardinality(String)")
    return f"Nullable({plain})" if name in NULLABLE else plain


@contextmanager
def in_postgres(path: Path, url: str) -> Iterator[Contenders]:
    import adbc_driver_postgresql.dbapi as adbc

    with adbc.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest(TABLE, pq.read_table(path), mode="replace")
        cursor.execute(f"VACUUM ANALYZE {TABLE}")
        table, inside = sqltree.source(url, table=TABLE), {"backend": "database"}
        yield {
            "copy and fit": (table, {}),
            "inside": (table, inside),
            "inside, scratch_schema": (table, inside | {"scratch_schema": "public"}),
        }
        cursor.execute(f"DROP TABLE {TABLE}")


@contextmanager
def in_trino(path: Path, url: str) -> Iterator[Contenders]:
    import trino

    address, rows = urlsplit(url), pq.read_table(path)
    _, catalog, schema = address.path.split("/")
    connection = trino.dbapi.Connection(
        str(address.hostname), address.port, address.username, catalog=catalog, schema=schema
    )
    cursor = connection.cursor()
    types = [_TRINO_TYPES[str(field.type)] for field in rows.schema]
    declared = ", ".join(f"{n} {t}" for n, t in zip(rows.column_names, types, strict=True))
    cursor.execute(f"CREATE TABLE {TABLE} ({declared})").fetchall()
    cells = ", ".join(f"CAST(cells[{at}] AS {each})" for at, each in enumerate(types, 1))
    for batch in rows.cast(pa.schema((n, pa.string()) for n in rows.column_names)).to_batches(
        _TRINO_ROWS_AT_ONCE
    ):
        written = json.dumps([list(row.values()) for row in batch.to_pylist()])
        parsed = f"CAST(json_parse('{written}') AS ARRAY(ARRAY(VARCHAR)))"
        cursor.execute(
            f"INSERT INTO {TABLE} SELECT {cells} FROM UNNEST({parsed}) AS t (cells)"
        ).fetchall()
    table = sqltree.source(url, table=TABLE)
    yield {"copy and fit": (table, {"backend": "duckdb"}), "inside": (table, {})}
    cursor.execute(f"DROP TABLE {TABLE}").fetchall()


def compare(server: str, rows: int, contenders: Contenders, repeats: int) -> None:
    """Contenders take turns, so that a slow spell of the machine falls on all of them."""
    statements, log = Statements(), logging.getLogger("sqltree.sql")
    log.setLevel(logging.DEBUG)
    log.addHandler(statements)
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    found = {}
    for name in list(contenders) * repeats:
        data, parameters = contenders[name]
        statements.count, started = 0, time.perf_counter()
        model = fit_sqltree(data, SHAPE, **parameters)
        seconds[name].append(time.perf_counter() - started)
        found[name] = f"{statements.count} | {digest_saved_model(model)}"
    log.removeHandler(statements)
    peer = statistics.median(next(iter(seconds.values())))
    for name, runs in seconds.items():
        median = statistics.median(runs)
        print(
            f"| {server} | {rows:,} | {name} | {median:.1f} | {median / peer:.2f} | {found[name]} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--clickhouse", action="store_true")
    add("--postgres", metavar="URL")
    add("--trino", metavar="URL", help="such as trino://me@localhost:8080/memory/default")
    add("--tables", type=Path, default=Path(tempfile.gettempdir()) / "sqltree-benchmark")
    add("--rows", type=positive, help="in place of each server's own number")
    add("--repeats", type=positive, default=3)
    options = parser.parse_args()
    print("| Server | Rows | Contender | Median s | Time ratio | Statements | Model |")
    print("|---|--:|---|--:|--:|--:|---|")
    for server, load in [
        ("clickhouse", in_clickhouse),
        ("postgres", in_postgres),
        ("trino", in_trino),
    ]:
        if address := getattr(options, server):
            rows = options.rows or ROWS[server]
            with load(SHAPE.table(options.tables, rows), address) as contenders:
                compare(server, rows, contenders, options.repeats)


if __name__ == "__main__":
    main()
