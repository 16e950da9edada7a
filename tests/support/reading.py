"""Fixtures that write tables, and read them as an engine does."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqltree.engines.duckdb.scan import scan
from sqltree.engines.duckdb.session import Session
from sqltree.engines.resources import Resources
from sqltree.sources import open_source


@pytest.fixture
def session():
    with Session(Resources()) as session:
        yield session


@pytest.fixture
def read(session):
    """What DuckDB sees of some data, as lists by column name."""

    def read(data, names=None, wanted=()):
        source = open_source(data, wanted)
        names = names or source.schema.names
        return session.fetch(scan(session, source, names)).rename_columns(names).to_pydict()

    return read


@pytest.fixture
def write(tmp_path):
    """Write columns to a Parquet file below the test's directory."""

    def write(name, columns, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path, **options)
        return path

    return write
