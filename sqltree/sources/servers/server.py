"""A connection to a database server: running statements, stopping them, and naming what failed."""

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import pyarrow as pa

from sqltree.errors import DiskFullError, EngineError, InputError, ResourceError, SqltreeError
from sqltree.interrupts import wait_or_cancel
from sqltree.masking import log_statement
from sqltree.model.columns import Kind
from sqltree.sql.dialects import Dialect
from sqltree.sql.quoting import identifier
from sqltree.storage.credentials import remember_password
from sqltree.storage.library_errors import summarize_error
from sqltree.storage.locations import SourceSpec

_Result = TypeVar("_Result")

Settings: TypeAlias = Mapping[str, object]
"""The server's own, for one statement. Afterwards the connection has those that it had."""

_LOCKS: "weakref.WeakKeyDictionary[Any, threading.Lock]" = weakref.WeakKeyDictionary()
"""Calls that share a caller's connection take turns, a statement at a time."""


class Column(NamedTuple):
    stored: str
    """The SQL that reads it as it is."""
    plain: str
    """The SQL that reads it as the server's usual type for its kind. An enum is text, for one."""
    type: pa.DataType


class Relation(NamedTuple):
    """A table or a query."""

    sql: str
    """What follows FROM."""
    columns: Mapping[str, Column]


class Cause(Enum):
    """Why a statement failed, as its message says."""

    RIGHT = "denied a right that this call needs"
    TIMEOUT = "stopped a statement that took too long, or was cancelled there"
    DISK = "has no room for a table or a sort"
    MEMORY = "has too little memory for a statement"
    SCHEMA = "has no such schema"
    SIZE = "cannot take a row or a statement of this size"
    CONNECTION = "cannot be reached, or the connection was lost"
    OTHER = "failed"


class MissingRightError(InputError):
    """The server does not allow this user something."""


_ERRORS: Mapping[Cause, tuple[type[SqltreeError], str]] = {
    Cause.RIGHT: (
        MissingRightError,
        "work there reads the source, and makes tables: temporary ones, or in scratch_schema "
        "(--scratch-schema). Backend 'duckdb' copies the rows out, and only reads",
    ),
    Cause.TIMEOUT: (EngineError, "raise this user's time limit, or fit fewer rows"),
    Cause.DISK: (DiskFullError, "free some space there, or name another scratch_schema"),
    Cause.MEMORY: (ResourceError, "raise memory_limit or this user's limit, or fit fewer columns"),
    Cause.SCHEMA: (InputError, "check the table's name, and scratch_schema (--scratch-schema)"),
    Cause.SIZE: (ResourceError, "use fewer columns or trees, or copy with backend 'duckdb'"),
    Cause.CONNECTION: (EngineError, "any table that this leaves has a name that starts sqltree_"),
}


class Server(ABC):
    """An adapter says how its client connects, runs and cancels, and what its types mean.

    A connection that was made from a URL is closed when nothing refers to it any more.
    """

    dialect: ClassVar[Dialect]
    title: ClassVar[str]

    def __init__(self, spec: SourceSpec) -> None:
        self.spec = spec

    @cached_property
    def client(self) -> Any:
        location = self.spec.location
        if not isinstance(location, str):
            return location
        remember_password(location)
        try:
            client = self._connect(location, self.spec.storage_options)
        except SqltreeError:
            raise
        except Exception as error:
            message = f"cannot connect to '{self.spec.place}': {summarize_error(error)}"
        else:
            weakref.finalize(self, _close_quietly, client)
            return client
        raise InputError(message)  # outside the handler, since the client's error may hold a secret

    def is_at(self, spec: SourceSpec) -> bool:
        """Whether the same URL, or the same connection, names it there."""
        return bool(spec.location == self.spec.location)

    def quote(self, parts: Iterable[str]) -> str:
        return ".".join(identifier(part, self.dialect) for part in parts)

    def rows(self, sql: str, settings: Settings | None = None) -> list[tuple[Any, ...]]:
        return self.call(lambda: self._rows(sql, settings or {}), sql)

    def fetch(self, sql: str, settings: Settings | None = None) -> pa.Table:
        return self.call(lambda: self._fetch(sql, settings or {}), sql)

    def execute(self, sql: str, settings: Settings | None = None) -> None:
        self.call(lambda: self._execute(sql, settings or {}), sql)

    def stream(self, sql: str, settings: Settings | None = None) -> Iterator[pa.RecordBatch]:
        """A query's rows in their order. No other statement runs until they are used up."""
        log_statement(sql)
        batches = self._stream(sql, settings or {})
        with self._lock:
            try:
                while (batch := self._wait_for(lambda: next(batches, None), sql)) is not None:
                    yield batch
            finally:
                with suppress(Exception):  # a connection that was lost has said so already
                    batches.close()

    def call(self, work: Callable[[], _Result], sql: str | None = None) -> _Result:
        """Use the client in a way that Ctrl-C can stop, and translate its failures."""
        if sql:
            log_statement(sql)
        with self._lock:
            return self._wait_for(work, sql)

    @abstractmethod
    def describe(
        self, item: str, trained: Callable[[Sequence[str]], Mapping[str, Kind]]
    ) -> Relation:
        """The columns of a table, or of a query in parentheses.

        `trained` gives the kinds that some columns had in training, for types that leave it open.
        """

    @abstractmethod
    def list_tables(self) -> Iterable[tuple[str, ...]]:
        """The tables and views nearby, each under every name that leads to it."""

    @abstractmethod
    def _connect(self, url: str, options: Mapping[str, str]) -> Any: ...

    @abstractmethod
    def _stream(self, sql: str, settings: Settings) -> Generator[pa.RecordBatch, None, None]: ...

    @abstractmethod
    def _rows(self, sql: str, settings: Settings) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def _fetch(self, sql: str, settings: Settings) -> pa.Table: ...

    def _execute(self, sql: str, settings: Settings) -> None:
        self._rows(sql, settings)

    @abstractmethod
    def _cancel(self) -> None:
        """Stop the statement that another thread is waiting for."""

    @abstractmethod
    def _find_cause(self, error: Exception) -> Cause: ...

    @property
    def _lock(self) -> threading.Lock:
        return _LOCKS.setdefault(self.client, threading.Lock())

    def _wait_for(self, work: Callable[[], _Result], sql: str | None) -> _Result:
        def cancel() -> None:
            with suppress(Exception):  # it is tried again until the statement ends
                self._cancel()

        try:
            with ThreadPoolExecutor(1, "sqltree") as runner:
                return wait_or_cancel(runner.submit(work), cancel)
        except SqltreeError:
            raise
        except Exception as error:
            failure = self._translate(error, sql)
        raise failure  # outside the handler, since the client's error may hold a secret

    def _translate(self, error: Exception, sql: str | None) -> SqltreeError:
        cause, detail = self._find_cause(error), summarize_error(error)
        if cause is Cause.OTHER:
            return EngineError(f"{self.title} failed: {detail}", sql)
        kind, advice = _ERRORS[cause]
        return kind(f"{self.title} {cause.value} ({detail}); {advice}")


def from_rows(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> pa.RecordBatch:
    """For a client that gives Python's values."""
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    return pa.record_batch(list(map(pa.array, columns)), list(names))


def alias_columns(item: str, count: int) -> str:
    """A FROM item whose columns are c0, c1 and so on, whatever their own names hold."""
    return f"{item} AS given ({', '.join(f'c{at}' for at in range(count))})"


def unusable_type(type_name: str, server: str) -> pa.DataType:
    """For a column that no tree can use. If it leaves the server, it does so as text."""
    return pa.opaque(pa.string(), type_name, server)


def _close_quietly(client: Any) -> None:
    with suppress(Exception):
        client.close()
