"""The six engines that execute exported SQL. Tests get them from fixtures in conftest.py."""

from tests.support.engines.embedded import ClickHouse, DuckDB, SQLite
from tests.support.engines.servers import MariaDB, PostgreSQL
from tests.support.engines.spark import Spark

ENGINES = {
    engine.dialect: engine for engine in (DuckDB, SQLite, PostgreSQL, MariaDB, ClickHouse, Spark)
}
