"""Runs the tests that every backend takes inside a server, though their rows are in this process.

A server's name then serves as a backend. Whatever an engine is asked, the rows are first loaded
into the server, and the real engine does the work there.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqltree.engines import selection
from sqltree.engines.duckdb.engine import open_duckdb
from sqltree.engines.outputs import name_outputs
from sqltree.engines.server.engine import open_server
from sqltree.matching.rows import MatchedRows
from sqltree.sources.arrow_types import convert, plain_type
from sqltree.sources.servers.opening import open_in_server
from sqltree.storage.locations import for_backend
from sqltree.training.keys import key_fields

_ROW = "sqltree test row"


@contextmanager
def standing_in(host):
    real = selection._open_backend

    def open_backend(name, resources, source):
        return _open(host, resources) if name == host.name else real(name, resources, source)

    with (
        mock.patch.object(selection, "BACKENDS", (*selection.BACKENDS, host.name)),
        mock.patch.object(selection, "_open_backend", open_backend),
    ):
        yield


@contextmanager
def _open(host, resources):
    with ExitStack() as stack:
        yield _StandIn(host, resources, stack)


class _StandIn:
    def __init__(self, host, resources, stack):
        self._host, self._resources, self._stack = host, resources, stack

    def preparer(self, source, problem, progress):
        engine, table = self._load(source, [field.name for field in key_fields(problem).values()])
        return engine.preparer(table, problem, progress)

    def relation(self, rows, outputs, keys):
        engine, table = self._load(rows.source, rows.names_to_scan([f.name for f in keys.values()]))
        return engine.relation(MatchedRows(table, rows.model, rows.empty), outputs, keys)

    def numbers(self, rows, outputs):
        engine, table = self._load(rows.source, rows.names_to_scan())
        matched = MatchedRows(table, rows.model, rows.empty)
        sql = engine.select_predictions(matched, [_ROW], name_outputs(outputs))
        found = sorted(table.server.rows(sql))
        return np.array([row[1:] for row in found]).reshape(-1, len(outputs))

    def write_predictions(self, *arguments):
        """As in the product, a file is scored in this process."""
        with open_duckdb(self._resources) as engine:
            engine.write_predictions(*arguments)

    def write_folds(self, source, assignment, paths):
        engine, table = self._load(source, assignment.names)
        stored = engine.store_folds(table, assignment)
        for fold, path in enumerate(paths):
            pq.write_table(stored.open([fold]).copy_out().read_table(assignment.names), path)
        return stored.rows

    def _load(self, source, names):
        """The columns get plain names in the server, and the same types as here."""
        host, names = self._host, list(dict.fromkeys(names))
        rows = source.read_table(names or source.schema.names[:1])
        types = [plain_type(rows[name].type) for name in names]
        columns = [
            convert(rows[name], pa.float64() if pa.types.is_null(wanted) else wanted)
            for name, wanted in zip(names, types, strict=True)
        ]
        for column in columns:
            held = host.engine.storable(column.combine_chunks())
            if held.type != column.type or held.null_count != column.null_count:
                pytest.xfail(f"{host.name} cannot hold these values of type {column.type}")
        columns.append(pa.array(range(len(rows)), pa.int64()))
        spec = host.load(pa.table(columns, [f"given{at}" for at in range(len(columns))]))
        self._stack.callback(host.engine.run, f"DROP TABLE {spec.table}")
        table = open_in_server(for_backend(spec, "database"), None)
        found = zip(table.handle.columns.values(), columns, strict=True)
        typed = [stored._replace(type=given.type) for stored, given in found]
        relation = table.handle._replace(columns=dict(zip([*names, _ROW], typed, strict=True)))
        schema = pa.schema(zip([*names, _ROW], [*types, pa.int64()], strict=True))
        table = replace(table, schema=schema, handle=relation)
        return self._stack.enter_context(open_server(self._resources, table)), table
