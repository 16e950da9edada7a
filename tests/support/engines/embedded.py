"""Engines that run inside the test process."""

import sqlite3
import tempfile
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from tests.support.engines.base import (
    Engine,
    driver,
    has_clock,
    members,
    null_where,
    rows_of,
    to_microseconds,
)


class DuckDB(Engine):
    dialect = "duckdb"
    double = "DOUBLE"
    schema = "main"

    def __init__(self):
        self.connection = duckdb.connect()

    def run(self, sql):
        result = self.connection.sql(sql)
        return [] if result is None else rows_of(result.to_arrow_table())

    def create(self, name, table):
        self.run(f"DROP TABLE IF EXISTS {self.quote(name)}")
        self.connection.register("loaded", table)
        self.run(f"CREATE TABLE {self.quote(name)} AS FROM loaded")
        self.connection.unregister("loaded")
        for field in table.schema:
            if pa.types.is_dictionary(field.type):
                values = ", ".join(_standard_text(each) for each in members(table[field.name]))
                column = self.quote(field.name)
                self.run(f"ALTER TABLE {self.quote(name)} ALTER {column} TYPE ENUM({values})")

    def type_of(self, expression, name):
        return self.run(f"SELECT typeof({expression}) FROM {name}")[0][0]

    def set_time_zone(self, hours):
        self.run(f"SET TimeZone = 'Etc/GMT{-hours:+d}'")


class SQLite(Engine):
    """Dates and clocks are ISO text as Python writes it, and instants are in UTC with no offset."""

    dialect = "sqlite"
    double = "real"
    schema = "main"

    def __init__(self):
        self.connection = sqlite3.connect(":memory:", isolation_level=None)

    def run(self, sql):
        return self.connection.execute(sql).fetchall()

    def tables(self):
        return {name for (name,) in self.run("SELECT name FROM sqlite_master")}

    def storable(self, column):
        if has_clock(column):
            return to_microseconds(column)
        if pa.types.is_decimal(column.type):
            return null_where([_is_too_long(value) for value in column.to_pylist()], column)
        if column.type == pa.uint64():
            return null_where(pc.greater_equal(column, pa.scalar(2**63, pa.uint64())), column)
        return column

    def create(self, name, table):
        for statement in self.create_statements(name, table, self._type_name):
            self.run(statement)
        rows = zip(*map(self._values, table.columns), strict=True)
        marks = ", ".join("?" * table.num_columns)
        self.connection.executemany(f"INSERT INTO {self.quote(name)} VALUES ({marks})", rows)

    def type_of(self, expression, name):
        return self.run(f"SELECT typeof({expression}) FROM {name}")[0][0]

    def set_time_zone(self, hours):
        """A SQLite session has no time zone."""

    def _type_name(self, column):
        if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
            return "INTEGER"
        if pa.types.is_temporal(column.type):
            return {"date": "DATE", "time": "DATETIME"}[str(column.type)[:4]]
        if pa.types.is_decimal(column.type):
            return "DECIMAL"
        return "REAL" if pa.types.is_floating(column.type) else "TEXT"

    def _values(self, column):
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us"))
        if pa.types.is_temporal(column.type) or pa.types.is_decimal(column.type):
            return [None if value is None else str(value) for value in column.to_pylist()]
        return column.to_pylist()


class ClickHouse(Engine):
    dialect = "clickhouse"
    double = "Float64"
    schema = "default"

    def __init__(self):
        # Not a Session, whose tables the clients of clickhouse-connect would not see.
        self.connection = driver("chdb").connect()

    def quote(self, name):
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"

    def run(self, sql):
        result = self.connection.query(sql, "Arrow").bytes()
        return rows_of(pa.ipc.open_file(result).read_all()) if result else []

    def storable(self, column):
        if pa.types.is_date(column.type):
            days = column.cast(pa.date32()).cast(pa.int32())
            is_outside = pc.or_(pc.less(days, -25_567), pc.greater(days, 120_529))  # 1900 to 2299
            return null_where(is_outside, column)
        return column

    def create(self, name, table):
        # Arrow's reader takes a dot in a name for a nested column, so the file has plain names.
        plain = table.rename_columns([f"c{index}" for index in range(table.num_columns)])
        selected = ", ".join(
            f"{self._typed(f'loaded.c{index}', column)} AS {self.quote(table.field(index).name)}"
            for index, column in enumerate(table.columns)
        )
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.arrow")
            with pa.ipc.new_file(path, plain.schema) as writer:
                writer.write_table(plain)
            self.run(f"DROP TABLE IF EXISTS {self.quote(name)}")
            self.run(
                f"CREATE TABLE {self.quote(name)} ENGINE = Memory "
                f"AS SELECT {selected} FROM file('{path}', Arrow) AS loaded"
            )

    def type_of(self, expression, name):
        return self.run(f"SELECT toTypeName({expression}) FROM {name}")[0][0]

    def set_time_zone(self, hours):
        self.run(f"SET session_timezone = 'Etc/GMT{-hours:+d}'")

    def _typed(self, source, column):
        if pa.types.is_dictionary(column.type):
            values = ", ".join(
                _standard_text(each.replace("\\", "\\\\")) for each in members(column)
            )
            return f"CAST(CAST({source} AS Nullable(String)) AS Nullable(Enum({values})))"
        if pa.types.is_timestamp(column.type) and not column.type.tz:
            # A column with no zone of its own holds the wall clock in the session's.
            digits = {"s": 0, "ms": 3, "us": 6, "ns": 9}[column.type.unit]
            return f"CAST(toString({source}, 'UTC') AS Nullable(DateTime64({digits})))"
        return source


def _standard_text(value):
    return "'" + value.replace("'", "''") + "'"


def _is_too_long(decimal):
    """SQLite keeps a decimal as a double."""
    return decimal is not None and Decimal(f"{float(decimal):.15g}") != decimal
