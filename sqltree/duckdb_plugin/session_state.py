"""What the calling session sees.

A Python function cannot query the session that calls it, and a second session has its own
settings, no temporary objects and no uncommitted ones. So the macro lists these in the caller's
session, and passes them along as an argument.
"""

import json
from dataclasses import dataclass
from typing import NamedTuple, Self

from sqltree.engines.duckdb.catalog import Catalog
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.quoting import identifier, text

# The settings that decide what a name means, or which rows a view gives. The column `name` is
# renamed because the macros have a parameter of that name.
_SETTINGS = """
SELECT map(list(setting), list(value)) FROM duckdb_settings() AS s(setting) WHERE setting IN (
  'search_path', 'file_search_path', 'TimeZone', 'Calendar', 'default_collation', 'default_order',
  'default_null_order', 'integer_division', 'ieee_floating_point_ops'
)"""

_ENTRIES = """
SELECT coalesce(list(entry), []) FROM (
  SELECT [database_name, schema_name, table_name, 'table', NULL, table_oid::VARCHAR] AS entry
  FROM duckdb_tables() WHERE NOT internal
  UNION ALL
  SELECT [database_name, schema_name, view_name, 'view', sql, view_oid::VARCHAR]
  FROM duckdb_views() WHERE NOT internal
  UNION ALL
  SELECT [database_name, schema_name, function_name, function_type, macro_definition, NULL]
  FROM duckdb_functions() WHERE NOT internal
)"""

SESSION_STATE = f"(SELECT to_json({{'settings': ({_SETTINGS}), 'entries': ({_ENTRIES})}})::VARCHAR)"
"""An expression for the text that `SessionState.parse` reads."""


class Entry(NamedTuple):
    """A table, view or macro."""

    database: str
    schema: str
    name: str
    type: str
    definition: str | None
    oid: str | None
    """It tells a table from the one that replaced it."""

    @property
    def is_relation(self) -> bool:
        return self.type in ("table", "view")

    @property
    def is_temporary(self) -> bool:
        return self.database == "temp"


@dataclass(frozen=True)
class SessionState:
    """The settings and the catalog of one session."""

    settings: dict[str, str]
    entries: frozenset[Entry]

    @classmethod
    def parse(cls, document: str) -> Self:
        found = json.loads(document)
        return cls(found["settings"], frozenset(Entry(*entry) for entry in found["entries"]))

    @classmethod
    def read(cls, catalog: Catalog) -> Self:
        return cls.parse(catalog.value(f"SELECT {SESSION_STATE}"))

    def apply_settings(self, catalog: Catalog) -> None:
        for name, current in self.read(catalog).settings.items():
            value = self.settings.get(name, current)
            if value != current:
                catalog.run(f"SET SESSION {identifier(name, DUCKDB)} = {text(value, DUCKDB)}")
