"""One call's work in a server: its statements, and the scratch tables that it must drop again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from sqltree.engines.resources import Resources
from sqltree.engines.server.profiles import PROFILES, Profile
from sqltree.engines.sql.scratch import Scratch
from sqltree.errors import InputError
from sqltree.interrupts import exiting_on_sigterm
from sqltree.sources.servers.server import Server
from sqltree.sources.servers.table import ServerTable


@contextmanager
def open_session(server: Server, resources: Resources) -> Iterator["ServerSession"]:
    """On exit none of its tables is left."""
    session = ServerSession(server, resources)
    with exiting_on_sigterm(), session.scratch:
        yield session


class ServerSession:
    """Meets `Connection`."""

    def __init__(self, server: Server, resources: Resources) -> None:
        self.server = server
        self.profile = PROFILES[server.dialect.name]
        self._schema = resources.scratch_schema
        self._limits = self.profile.limits(resources)
        self._settings = {**self.profile.settings, **self._limits}
        qualifier = f"{server.quote(self._schema)}." if self._schema else ""
        # Not a method, which would make a cycle, and so keep a connection open after the call.
        self.drop_if_exists = partial(_drop_if_exists, server, self.profile)
        self.scratch = Scratch(self.drop_if_exists, qualifier)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.server.rows(sql, self._settings)

    def fetch(self, sql: str) -> pa.Table:
        return self.server.fetch(sql, self._settings)

    def execute(self, sql: str) -> None:
        self.server.execute(sql, self._settings)

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        return self.server.stream(sql, self._settings)

    def store(self, stem: str, sql: str, *, reads_source: bool = False) -> str:
        """Keep a query's result. One that `reads_source` runs under the user's own settings."""
        name = self.scratch.reserve_name(stem)
        self.create(name, sql, reads_source=reads_source)
        return name

    def snapshot(self, source: ServerTable, names: Sequence[str]) -> str:
        """A table of these columns. One statement makes it, so it is one state of the source."""
        if len(names) > self.profile.max_columns:
            raise InputError(
                f"this call reads {len(names):,} columns, and inside {self.server.title} the limit "
                f"is {self.profile.max_columns:,}; choose fewer features, or use backend 'duckdb'"
            )
        return self.store("source", source.select(names), reads_source=True)

    def create(self, name: str, sql: str, *, reads_source: bool = False) -> None:
        template = self.profile.create_in_schema
        if not self._schema and self.profile.create_temporary:
            template = self.profile.create_temporary
        elif not self._schema and not self.server.client.schema:
            raise InputError(
                f"{self.server.title} has no temporary tables, and the connection names no schema; "
                "give scratch_schema (--scratch-schema), such as 'hive.work'"
            )
        settings = self._limits if reads_source else self._settings
        self.server.execute(template.format(name=name, query=sql), settings)
        if self.profile.analyze:
            self.execute(self.profile.analyze.format(name=name))


def _drop_if_exists(server: Server, profile: Profile, name: str) -> None:
    server.execute(profile.drop.format(name=name))
