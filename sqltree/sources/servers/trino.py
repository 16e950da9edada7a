"""Trino, through its own Python client."""

import getpass
import re
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from sqltree.errors import InputError
from sqltree.model.columns import Kind
from sqltree.sources.batches import BATCH_ROWS
from sqltree.sources.extras import import_extra
from sqltree.sources.schemas import check_names
from sqltree.sources.servers.server import (
    Cause,
    Column,
    Relation,
    Server,
    Settings,
    alias_columns,
    from_rows,
    unusable_type,
)
from sqltree.sql.dialects import DIALECTS

_TYPES = {
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
}
_TEXTS = ("varchar", "char", "uuid", "ipaddress")
_MICROSECOND_DIGITS = 6
# By Trino's own name for the error.
_CAUSES = {
    r"PERMISSION_DENIED|READ_ONLY_VIOLATION": Cause.RIGHT,
    r"EXCEEDED_(TIME|CPU)_LIMIT|ADMINISTRATIVELY_|USER_CANCELED": Cause.TIMEOUT,
    r"EXCEEDED_SPILL_LIMIT|OUT_OF_SPILL_SPACE|MEMORY_LIMIT_EXCEEDED": Cause.DISK,
    r"EXCEEDED_\w+_MEMORY_LIMIT|CLUSTER_OUT_OF_MEMORY": Cause.MEMORY,
    r"(SCHEMA_|CATALOG_)?NOT_FOUND": Cause.SCHEMA,
    r"QUERY_HAS_TOO_MANY_STAGES|QUERY_TEXT_TOO_LARGE|COMPILER_ERROR": Cause.SIZE,
    r"SERVER_SHUTTING_DOWN|SERVER_STARTING_UP": Cause.CONNECTION,
}


class TrinoServer(Server):
    dialect = DIALECTS["trino"]
    title = "Trino"
    _cursor: Any = None
    """That of the statement which ran last."""

    def describe(
        self, item: str, trained: Callable[[Sequence[str]], Mapping[str, Kind]]
    ) -> Relation:
        sql = f"SELECT * FROM {item} AS given LIMIT 0"
        fields = self.call(lambda: self._query(sql)[0], sql)
        check_names([field.name for field in fields], "the query")
        columns = {f.name: _column_of(f"c{at}", f.type_code) for at, f in enumerate(fields)}
        return Relation(alias_columns(item, len(fields)), columns)

    def list_tables(self) -> Iterable[tuple[str, ...]]:
        return self.rows("SHOW TABLES") if self.client.schema else []

    def _connect(self, url: str, options: Mapping[str, str]) -> Any:
        trino = import_extra("trino", "trino", "Trino")
        parts = urlsplit(url)
        catalog, schema, *more = [*map(unquote, parts.path.split("/")[1:]), "", ""]
        if parts.query or any(more):
            raise InputError(
                "a URL of Trino is trino://user@host:port/catalog/schema; for other options, "
                "pass an open connection in its place"
            )
        user = options.get("user") or unquote(parts.username or "") or getpass.getuser()
        password = options.get("password") or unquote(parts.password or "")
        is_secure = bool(password) or parts.port == 443
        return trino.dbapi.connect(
            host=parts.hostname,
            port=parts.port or (443 if is_secure else 8080),
            http_scheme="https" if is_secure else "http",
            auth=trino.auth.BasicAuthentication(user, password) if password else None,
            user=user,
            catalog=catalog or None,
            schema=schema or None,
        )

    def _rows(self, sql: str, settings: Settings) -> list[tuple[Any, ...]]:
        return list(map(tuple, self._query(sql)[1]))

    def _fetch(self, sql: str, settings: Settings) -> pa.Table:
        fields, rows = self._query(sql)
        return pa.table(from_rows([field.name for field in fields], rows))

    def _stream(self, sql: str, settings: Settings) -> Generator[pa.RecordBatch, None, None]:
        # Otherwise the ORDER BY of a caller's query is dropped, since that is a subquery here.
        properties = self.client._client_session.properties
        self.client._client_session.properties = properties | {"skip_redundant_sort": "false"}
        try:
            cursor = self._start(sql)
        finally:
            self.client._client_session.properties = properties
        with closing(cursor):
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield from_rows([field.name for field in cursor.description], rows)

    def _cancel(self) -> None:
        self._cursor.cancel()

    def _find_cause(self, error: Exception) -> Cause:
        name = getattr(error, "error_name", None)
        if name is None:
            is_lost = isinstance(error, OSError) or type(error).__name__ == "TrinoConnectionError"
            return Cause.CONNECTION if is_lost else Cause.OTHER
        return next(
            (cause for names, cause in _CAUSES.items() if re.match(names, name)), Cause.OTHER
        )

    def _start(self, sql: str) -> Any:
        self._cursor = self.client.cursor(legacy_primitive_types=False)
        return self._cursor.execute(sql)

    def _query(self, sql: str) -> tuple[Sequence[Any], list[Any]]:
        cursor = self._start(sql)
        rows = cursor.fetchall()
        return cursor.description, rows


def _column_of(stored: str, type_name: str) -> Column:
    family, digits = type_name.partition("(")[0], list(map(int, re.findall(r"\d+", type_name)))
    unit = "ns" if digits and digits[0] > _MICROSECOND_DIGITS else "us"
    has_zone = type_name.endswith("with time zone")
    if family in _TYPES:
        return Column(stored, stored, _TYPES[family])
    if family in _TEXTS:
        return Column(stored, f"CAST({stored} AS VARCHAR)", pa.string())
    if family == "decimal":
        return Column(stored, stored, pa.decimal128(*digits))
    if family.startswith("timestamp"):
        return Column(stored, stored, pa.timestamp(unit, "UTC" if has_zone else None))
    if family == "time" and not has_zone:
        return Column(stored, stored, pa.time64(unit))
    return Column(stored, f"format('%s', {stored})", unusable_type(type_name, "Trino"))
