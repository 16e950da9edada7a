"""A Trino server with the memory connector. Each connection has a schema of its own."""

import json
import uuid
from urllib.parse import urlsplit

import pyarrow as pa

from tests.support.engines.base import Engine, driver, server_address
from tests.support.engines.literals import as_text

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_STATEMENT_CHARACTERS = 800_000


class Trino(Engine):
    dialect = "trino"
    double = "double"
    max_rows = 1000

    def __init__(self):
        url = urlsplit(server_address("SQLTREE_TEST_TRINO"))
        self.schema = f"sqltree_{uuid.uuid4().hex}"
        self.url = f"trino://sqltree@{url.netloc}/memory/{self.schema}"
        self.connection = driver("trino.dbapi").connect(
            host=url.hostname,
            port=url.port,
            user="sqltree",
            catalog="memory",
            schema=self.schema,
            timezone="UTC",
            request_timeout=300,
        )
        self.run(f"CREATE SCHEMA {self.schema}")

    def close(self):
        listed = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema ="
        for name, kind in self.run(f"{listed} '{self.schema}'"):
            self.run(f"DROP {kind.removeprefix('BASE ')} {self.quote(name)}")
        self.run(f"DROP SCHEMA {self.schema}")
        self.connection.close()

    def run(self, sql):
        # The client's protocol takes no closing semicolon.
        rows = self.connection.cursor().execute(sql.rstrip().removesuffix(";")).fetchall()
        return list(map(tuple, rows))

    def create(self, name, table):
        """The rows go as JSON strings, since Trino takes minutes to plan a long VALUES."""
        rows = list(zip(*map(as_text, table.columns), strict=True))
        parts = 1 + len(json.dumps(rows)) // _STATEMENT_CHARACTERS
        columns = ", ".join(
            f"CAST(cells[{place}] AS {_type_name(field.type)}) AS {self.quote(field.name)}"
            for place, field in enumerate(table.schema, 1)
        )
        self.run(f"DROP TABLE IF EXISTS {self.quote(name)}")
        for part in range(parts):
            parsed = "json_parse('" + json.dumps(rows[part::parts]).replace("'", "''") + "')"
            start = "INSERT INTO {}" if part else "CREATE TABLE {} AS"
            self.run(
                f"{start.format(self.quote(name))} SELECT {columns} "
                f"FROM UNNEST(CAST({parsed} AS ARRAY(ARRAY(VARCHAR)))) AS loaded (cells)"
            )

    def type_of(self, expression, name):
        return self.run(f"SELECT typeof({expression}) FROM {name}")[0][0]

    def set_time_zone(self, hours):
        self.connection._client_session._timezone = f"{hours:+03d}:00"


def _type_name(kind):
    if pa.types.is_timestamp(kind):
        return f"TIMESTAMP({_DIGITS[kind.unit]})" + " WITH TIME ZONE" * bool(kind.tz)
    if pa.types.is_time(kind):
        return f"TIME({_DIGITS[kind.unit]})"
    if pa.types.is_decimal(kind):
        return f"DECIMAL({kind.precision}, {kind.scale})"
    if pa.types.is_unsigned_integer(kind):
        return "DECIMAL(20, 0)" if kind.bit_width == 64 else "BIGINT"
    if pa.types.is_integer(kind):
        return {8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT"}[kind.bit_width]
    if pa.types.is_floating(kind):
        return {32: "REAL", 64: "DOUBLE"}[kind.bit_width]
    if pa.types.is_date(kind):
        return "DATE"
    return "BOOLEAN" if pa.types.is_boolean(kind) else "VARCHAR"
