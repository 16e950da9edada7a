"""ClickHouse, through clickhouse-connect."""

import re
import secrets
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import pyarrow as pa

from sqltree.model.columns import Kind
from sqltree.sources.extras import import_extra
from sqltree.sources.schemas import check_names
from sqltree.sources.servers.server import Cause, Column, Relation, Server, Settings, unusable_type
from sqltree.sql.dialects import DIALECTS

_NUMBERS = {
    **{f"Int{bits}": pa.type_for_alias(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"UInt{bits}": pa.type_for_alias(f"uint{bits}") for bits in (8, 16, 32, 64)},
    "Float32": pa.float32(),
    "Float64": pa.float64(),
    "Bool": pa.bool_(),
    "Date": pa.date32(),
    "Date32": pa.date32(),
}
_TEXTS = ("String", "FixedString", "Enum8", "Enum16", "UUID", "IPv4", "IPv6")
_WRAPPER = re.compile(
    r"(?:Nullable\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)", re.DOTALL
)
_MAX_DIGITS, _MICROSECOND_DIGITS = 38, 6
_DAY_SECONDS = 86_400

# Under the other choices, a limit that is reached cuts a result short without a word.
_OVERFLOWS = (
    "read",
    "result",
    "group_by",
    "sort",
    "set",
    "join",
    "distinct",
    "transfer",
    "timeout",
)
_ALWAYS: Settings = {
    **{f"{name}_overflow_mode": "throw" for name in _OVERFLOWS},
    "limit": 0,
    "offset": 0,
    "use_query_cache": 0,
    "skip_unavailable_shards": 0,
    "insert_null_as_default": 0,
    # A model's SQL is large.
    "max_query_size": 2**28,
    "max_ast_elements": 10**8,
    "max_expanded_ast_elements": 10**8,
    "output_format_arrow_string_as_string": 1,
    "output_format_arrow_low_cardinality_as_dictionary": 0,
}
# By ClickHouse's own code for the error.
_CAUSES = {
    "164": Cause.RIGHT,
    "452": Cause.RIGHT,
    "497": Cause.RIGHT,
    "159": Cause.TIMEOUT,
    "160": Cause.TIMEOUT,
    "394": Cause.TIMEOUT,
    "243": Cause.DISK,
    "241": Cause.MEMORY,
    "81": Cause.SCHEMA,
    "209": Cause.CONNECTION,
    "210": Cause.CONNECTION,
}


class ClickHouseServer(Server):
    dialect = DIALECTS["clickhouse"]
    title = "ClickHouse"

    def describe(
        self, item: str, trained: Callable[[Sequence[str]], Mapping[str, Kind]]
    ) -> Relation:
        fields = [row[:2] for row in self.rows(f"DESCRIBE (SELECT * FROM {item})")]
        names = [name for name, _ in fields]
        check_names(names, "the query")
        kinds = trained(names)
        columns = {
            name: _column_of(f"c{position}", type_name, kinds.get(name))
            for position, (name, type_name) in enumerate(fields)
        }
        # Qualified, since an alias would stand for its expression wherever its name is written.
        items = (f"named.{self.quote([name])} AS {each.stored}" for name, each in columns.items())
        return Relation(f"(SELECT {', '.join(items)} FROM {item} AS named) AS given", columns)

    def list_tables(self) -> Iterable[tuple[str, ...]]:
        return self.rows("SELECT name FROM system.tables WHERE database = currentDatabase()")

    def _connect(self, url: str, options: Mapping[str, str]) -> Any:
        module = import_extra("clickhouse_connect", "clickhouse", "ClickHouse")
        if url.startswith("chdb:"):
            return module.get_client(dsn=url)
        login = {"username": options.get("user"), "password": options.get("password", "")}
        return module.get_client(dsn=url, send_receive_timeout=_DAY_SECONDS, **login)

    def _rows(self, sql: str, settings: Settings) -> list[tuple[Any, ...]]:
        columns = self._fetch(sql, settings).columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def _fetch(self, sql: str, settings: Settings) -> pa.Table:
        stream = self.client.raw_query(sql, settings=self._complete(settings), fmt="ArrowStream")
        return pa.ipc.open_stream(stream).read_all()

    def _execute(self, sql: str, settings: Settings) -> None:
        self.client.command(sql, settings=self._complete(settings))

    def _stream(self, sql: str, settings: Settings) -> Generator[pa.RecordBatch, None, None]:
        complete = self._complete({"query_plan_remove_redundant_sorting": 0, **settings})
        with closing(self.client.raw_stream(sql, settings=complete, fmt="ArrowStream")) as stream:
            yield from pa.ipc.open_stream(stream)

    def _cancel(self) -> None:
        """A session runs one statement at a time, so this takes another."""
        kill = f"KILL QUERY WHERE Settings['log_comment'] = '{self._tag}' ASYNC"
        if not self.client.uri.startswith("chdb:"):
            self.client.command(kill, settings={"session_id": f"{self._tag}_kill"})
            return
        with closing(type(self.client)(self.client.path)) as other:
            other.command(kill)

    def _find_cause(self, error: Exception) -> Cause:
        if code := re.search(r"\b[Cc]ode:? (\d+)", str(error)):
            return _CAUSES.get(code[1], Cause.OTHER)
        is_lost = type(error).__name__ in ("OperationalError", "ProtocolError")
        return Cause.CONNECTION if is_lost else Cause.OTHER

    @cached_property
    def _tag(self) -> str:
        return f"sqltree_{secrets.token_hex(8)}"

    def _complete(self, settings: Settings) -> dict[str, object]:
        """Temporary tables live in a session, which must outlast the work between statements."""
        known = self.client.server_settings
        wanted = {**_ALWAYS, "log_comment": self._tag, **settings}
        complete = {n: v for n, v in wanted.items() if n in known and not known[n].readonly}
        session = self.client.get_client_setting("session_id") or self._tag
        return complete | {"session_id": session, "session_timeout": 3_600}


def _column_of(stored: str, type_name: str, trained: Kind | None) -> Column:
    while wrapped := _WRAPPER.fullmatch(type_name):
        type_name = wrapped[1]
    family, digits = (
        type_name.partition("(")[0],
        list(map(int, re.findall(r"\d+(?=[,)])", type_name))),
    )
    if family in _NUMBERS:
        return Column(stored, stored, _NUMBERS[family])
    if family in _TEXTS:
        return Column(stored, f"toString({stored})", pa.string())
    if family == "Decimal" and digits[0] <= _MAX_DIGITS:
        return Column(stored, stored, pa.decimal128(*digits))
    unit = "ns" if digits and digits[0] > _MICROSECOND_DIGITS else "us"
    if family in ("Time", "Time64"):
        with_ticks = stored if family == "Time64" else f"toTime64({stored}, 0)"
        return Column(stored, with_ticks, pa.time64(unit))
    if family not in ("DateTime", "DateTime64"):
        return Column(stored, f"toString({stored})", unusable_type(type_name, "ClickHouse"))
    if trained is not Kind.TIMESTAMP:  # ClickHouse has only instants
        with_ticks = stored if family == "DateTime64" else f"toDateTime64({stored}, 0)"
        return Column(stored, with_ticks, pa.timestamp(unit, "UTC"))
    # As in exported SQL, a timestamp that had no zone in training is read on the column's clock.
    on_its_clock = f"toDateTime64(toString({stored}), {9 if unit == 'ns' else 6}, 'UTC')"
    return Column(stored, on_its_clock, pa.timestamp(unit))
