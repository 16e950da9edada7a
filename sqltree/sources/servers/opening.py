"""Finding a table or a query in its server."""

from collections.abc import Mapping
from functools import partial

from sqltree.errors import EngineError, InputError
from sqltree.model.matching import trained_kinds
from sqltree.model.model import Model
from sqltree.sources.databases.selection import Selection
from sqltree.sources.servers.clickhouse import ClickHouseServer
from sqltree.sources.servers.postgres import PostgresServer
from sqltree.sources.servers.server import Relation, Server
from sqltree.sources.servers.table import ServerTable
from sqltree.sources.servers.trino import TrinoServer
from sqltree.sources.source import DATABASE, Source
from sqltree.storage.locations import SourceSpec, server_of

_SERVERS: Mapping[str | None, type[Server]] = {
    "postgresql": PostgresServer,
    "clickhouse": ClickHouseServer,
    "trino": TrinoServer,
}


def open_in_server(spec: SourceSpec, model: Model | None) -> Source:
    """The rows where they are, or as a stream if the call's backend copies them."""
    kind, selection = server_of(spec), Selection.parse(spec, spec.place)
    server = _SERVERS[kind](spec)
    try:
        relation = _describe(server, selection, model)
    except EngineError as error:
        raise InputError(f"cannot read {selection.description}: {error}") from None
    origin = selection.origin(str(kind))
    table = ServerTable.from_relation(server, relation, selection.description, origin)
    stays = spec.backend == DATABASE or (spec.backend == "auto" and kind != "postgresql")
    return table if stays else table.copy_out()


def _describe(server: Server, selection: Selection, model: Model | None) -> Relation:
    trained = partial(trained_kinds, model)
    if selection.query:
        return server.describe(f"(\n{selection.query}\n)", trained)
    if not selection.table:
        selection.find_table(server.list_tables())  # which says that one must be named
    try:
        return server.describe(server.quote(selection.table or ()), trained)
    except EngineError:
        tables = list(server.list_tables())
        is_listed_here = any(len(each) == len(selection.table or ()) for each in tables)
        if not is_listed_here:
            raise
    # It may be spelt in another letter case, or else there is one to suggest.
    return server.describe(server.quote(selection.find_table(tables)), trained)
