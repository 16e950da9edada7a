"""The plugin for dbt-duckdb. In `profiles.yml`, add `module: sqltree.dbt` under `plugins`."""

from typing import Any

from dbt.adapters.duckdb.plugins import BasePlugin

from sqltree.duckdb_plugin.functions import install


class Plugin(BasePlugin):  # type: ignore[misc]
    """Gives every model of a dbt project the functions of `sqltree.install`."""

    def configure_cursor(self, cursor: Any) -> None:
        """Each model has a cursor of its own, which lacks its connection's temporary macros."""
        install(cursor)
