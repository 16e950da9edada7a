"""The servers in which sqltree trains, each with the connection that a user would give it."""

import uuid
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from unittest import mock

import sqltree
from sqltree.engines.server.profiles import PROFILES
from tests.support.engines.base import Engine, driver

SERVERS = ("postgres", "clickhouse", "trino")


@dataclass
class Host:
    engine: Engine

    @property
    def name(self):
        return self.engine.dialect

    @property
    def url(self):
        return "chdb://" if self.name == "clickhouse" else self.engine.url

    @cached_property
    def connection(self):
        if self.name == "clickhouse":  # in one process, all of chdb's clients have the same tables
            return driver("clickhouse_connect").get_client(interface="chdb")
        return self.engine.connection

    def source(self, table=None, **query):
        return sqltree.source(self.connection, table=table, **query)

    def fresh_name(self):
        return f"t{uuid.uuid4().hex[:12]}"

    def load(self, table):
        """A new table with these rows."""
        self.engine.load(name := self.fresh_name(), table)
        return self.source(name)

    def read(self, source, *columns):
        selected = ", ".join(map(self.engine.quote, columns))
        return sorted(self.engine.run(f"SELECT {selected} FROM {source.table}"))

    @contextmanager
    def in_another_time_zone(self):
        try:
            self._set_time_zone(-9)
            yield
        finally:
            self._set_time_zone(0)

    def _set_time_zone(self, hours):
        if self.name == "clickhouse":
            self.connection.set_client_setting("session_timezone", f"Etc/GMT{-hours:+d}")
        else:
            self.engine.set_time_zone(hours)

    def staging_in_turns_of(self, features):
        profile = replace(PROFILES[self.name], joins_at_once=features)
        return mock.patch.dict(PROFILES, {self.name: profile})

    def scratch_tables(self):
        """Those of any connection, but for ClickHouse's temporary ones."""
        if self.name == "postgres":
            listed = self.engine.run("SELECT relname::text FROM pg_class WHERE relkind = 'r'")
        elif self.name == "clickhouse":
            listed = self.connection.query("SELECT name FROM system.tables").result_rows
        else:
            listed = self.engine.run("SHOW TABLES")
        return {name for (name,) in listed if name.startswith("sqltree_")}
