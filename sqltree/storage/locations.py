"""The function `sqltree.source`, which says where data is and opens nothing yet."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time
from numbers import Integral
from typing import Any, TypeAlias

from sqltree.errors import InputError
from sqltree.masking import mask_secrets
from sqltree.storage.credentials import parse_options, remember_password, shown

Location: TypeAlias = str | os.PathLike[str]
"""A file, a directory, a glob or a URL, as the user wrote it."""
Version: TypeAlias = int | datetime | str
"""A Delta version or an Iceberg snapshot id; a moment; or an Iceberg branch or tag."""

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+:]+)://")
# SQLAlchemy's URLs count too, which add a driver's name, as in postgresql+psycopg://.
_SERVER_SCHEMES = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "clickhouse": "clickhouse",
    "clickhousedb": "clickhouse",
    "chdb": "clickhouse",
    "trino": "trino",
}
_SERVER_CLIENTS = {"psycopg": "postgresql", "clickhouse_connect": "clickhouse", "trino": "trino"}
_FINAL_SEMICOLON = re.compile(r";[ \t]*(--[^\n']*)?(\s*\n\s*--.*)*\s*\Z")


@dataclass(frozen=True, repr=False)
class SourceSpec:
    """The checked arguments of `source`. One that names only a path can stand for that path."""

    location: Any = None
    table: str | Sequence[str] | None = None
    query: str | None = None
    version: Version | None = None
    storage_options: Mapping[str, str] = field(default_factory=dict)
    version_text: str | None = None
    """The version as it was written. An Iceberg tag may look like a number or a time."""
    backend: str = "auto"
    """That of the call which reads it. It decides whether a server's rows stay there."""

    @property
    def is_path(self) -> bool:
        is_whole = self.table is None and self.query is None and self.version is None
        return is_whole and isinstance(self.location, str | os.PathLike)

    @property
    def place(self) -> str:
        """What messages call the location. It has no password."""
        if isinstance(self.location, str | os.PathLike):
            return shown(self.location)
        return f"<{server_of(self) or type(self.location).__name__} connection>"

    def __fspath__(self) -> str:
        if not self.is_path:
            raise InputError(f"a path is needed here, and {self!r} is more than one")
        return str(os.fspath(self.location))

    def __str__(self) -> str:
        return shown(self) if self.is_path else repr(self)

    def __repr__(self) -> str:
        query = mask_secrets(self.query) if self.query else self.query
        given = {"table": self.table, "query": query, "version": self.version}
        arguments = [f"{name}={value!r}" for name, value in given.items() if value is not None]
        if isinstance(self.location, str | os.PathLike):
            arguments.insert(0, repr(shown(self.location)))
        elif self.location is not None:
            arguments.insert(0, f"<{type(self.location).__name__}>")
        return f"source({', '.join(arguments)})"


def source(
    location: object = None,
    *,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    version: int | str | datetime | None = None,
    storage_options: Mapping[str, object] | None = None,
) -> SourceSpec:
    """Say where data is, to pass as the rows of `fit`, `predict` or any other method.

    A bare path or URL needs no call. The same value can name the result of `predict_to`, and a
    model file for `save` and `load`. Databases are opened read-only, unless they take a result.

    Args:
        location: A file, glob or directory, or a list of them, which may be `s3://`, `gs://` or
            `abfs://` URLs; what `sqltree.csv` returns; the root of a Delta or Iceberg table, or
            its table object; a DuckDB or SQLite file; a `postgresql://`, `clickhouse://` or
            `trino://` URL; or an open connection of psycopg, clickhouse-connect or trino.
        table: A table or view of that database, such as "loans" or "bank.loans".
        query: A SELECT in that database's dialect. With no location, DuckDB runs it over files
            and lake tables, which it names by their paths. With a lake table as the location, it
            calls that by any one plain name.
        version: The Delta version or Iceberg snapshot id to read, or a time, or an Iceberg branch
            or tag. By default, the latest.
        storage_options: Credentials and addresses, such as `endpoint_url`, `region`,
            `access_key_id`, `secret_access_key` or `password`. By default each store looks in its
            usual environment variables and files. They are never logged or saved.

    Example:
        >>> import sqltree
        >>> loans = sqltree.source(query="SELECT range AS debt, debt > 6 AS bad FROM range(10)")
        >>> tree = sqltree.DecisionTreeClassifier().fit(loans, "bad")
        >>> scored = sqltree.source("bank.duckdb", table="scored")
        >>> tree.predict_to(loans, scored)
        10
        >>> tree.score(scored, "bad")
        1.0
    """
    if isinstance(location, SourceSpec):
        raise InputError("location is itself a source; give all the arguments in one call")
    if location is None and (query is None or table is not None):
        raise InputError("a source needs a location, such as a path or a URL, or else only a query")
    if table is not None and query is not None:
        raise InputError("give a table or a query, not both; a query can name its own tables")
    if query is not None and not (isinstance(query, str) and query.strip()):
        raise InputError(f"query must be the text of a SELECT; got {query!r}")
    if version is not None and (table is not None or location is None):
        raise InputError("version is for a Delta or Iceberg table that is given as the location")
    remember_password(query or "")
    return SourceSpec(
        location=location,
        table=table,
        query=None if query is None else _FINAL_SEMICOLON.sub("", query).strip(),
        version=None if version is None else _parse_version(version),
        storage_options=parse_options({} if storage_options is None else storage_options),
        version_text=version if isinstance(version, str) else None,
    )


def scheme_of(location: object) -> str:
    """The start of a URL, such as "s3". Anything else has none."""
    place = location.location if isinstance(location, SourceSpec) else location
    match = _SCHEME.match(place) if isinstance(place, str) else None
    return match[1].lower() if match else ""


def is_postgres(location: object) -> bool:
    """Whether it is a URL of PostgreSQL."""
    return bool(scheme_of(location)) and server_of(location) == "postgresql"


def server_of(location: object) -> str | None:
    """The kind of database server that a URL or an open connection leads to, if any."""
    place = location.location if isinstance(location, SourceSpec) else location
    if isinstance(place, str):
        return _SERVER_SCHEMES.get(scheme_of(place).partition("+")[0])
    packages = (kind.__module__.partition(".")[0] for kind in type(place).__mro__)
    return next((_SERVER_CLIENTS[each] for each in packages if each in _SERVER_CLIENTS), None)


def for_backend(data: object, backend: object) -> object:
    """The same data, to be read by this backend."""
    if not server_of(data):
        return data
    spec = data if isinstance(data, SourceSpec) else SourceSpec(data)
    return replace(spec, backend=str(backend))


def options_of(location: object) -> Mapping[str, str]:
    return location.storage_options if isinstance(location, SourceSpec) else {}


def with_options(location: Location, options: Mapping[str, str]) -> Location:
    """The path, carrying the options with which it is to be opened."""
    if not options:
        return location
    return SourceSpec(os.fspath(location), storage_options={**options, **options_of(location)})


def _parse_version(given: object) -> Version:
    """Text is read as a number or a time if it is one. A time with no zone is in UTC."""
    if isinstance(given, str):
        with suppress(ValueError):
            given = int(given) if re.fullmatch(r"-?\d+", given) else datetime.fromisoformat(given)
    if isinstance(given, date):
        moment = given if isinstance(given, datetime) else datetime.combine(given, time())
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if isinstance(given, Integral) and not isinstance(given, bool) and int(given) >= 0:
        return int(given)
    if isinstance(given, str) and given:
        return given
    raise InputError(
        f"version must be a whole number from 0, a time, or the name of a branch; got {given!r}"
    )
