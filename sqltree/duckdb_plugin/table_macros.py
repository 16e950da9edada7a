"""The table macros that describe a schema's stored models, in any client and without Python.

DuckDB looks a macro's tables up on the caller's search path, where it might find another schema's.
So these read no table of sqltree's: they hold their answers, and are made anew at every change.
"""

import string
import uuid
from collections.abc import Callable, Mapping

import pyarrow as pa

from sqltree.display.rules import rule_table
from sqltree.duckdb_plugin.evaluation import SOURCE, select_metrics
from sqltree.engines.duckdb.catalog import Catalog, qualified
from sqltree.errors import InputError, listing
from sqltree.model.classes import class_of_interest
from sqltree.model.importances import column_importances
from sqltree.model.model import Method, Model
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.quoting import text

EVALUATE, RULES = "sqltree_evaluate", "sqltree_rules"
IMPORTANCES, HISTORY = "sqltree_importances", "sqltree_history"
NAMES = (EVALUATE, RULES, IMPORTANCES, HISTORY)
COMMENT = "Describes the models of sqltree_fit"

_TABLE_NAMED_BY_SOURCE = (
    "'query_table(''' || replace(CAST(source AS VARCHAR), '''', '''''') || ''')'"
)


def name_key(name: str) -> str:
    """SQL for what two spellings of a model's name share: DuckDB ignores the case of ASCII."""
    letters = f"'{string.ascii_uppercase}', '{string.ascii_lowercase}'"
    return f'translate({name}, {letters}) COLLATE "binary"'


def write_queries(catalog: Catalog, model: Model) -> dict[str, str]:
    """By macro, an expression for the text of its query about this model. History has no part."""
    writers: dict[str, Callable[[], str]] = {
        EVALUATE: lambda: select_metrics(model),
        RULES: lambda: _select_table(catalog, _list_rules(model)),
        IMPORTANCES: lambda: _select_table(catalog, _list_importances(model)),
    }
    queries = {}
    for macro, write in writers.items():
        try:
            pieces = (text(piece, DUCKDB) for piece in write().split(SOURCE))
            queries[macro] = f" || {_TABLE_NAMED_BY_SOURCE} || ".join(pieces)
        except InputError as error:
            queries[macro] = refusal(macro, str(error))
    return queries


def refusal(macro: str, reason: str) -> str:
    return f"error({text(f'{macro}: {reason}', DUCKDB)})"


def select_constant(rows: str, type_name: str) -> str:
    """A query for some rows, from the text of a list of structs, and that list's type."""
    return f"SELECT unnest(CAST({text(rows, DUCKDB)} AS {type_name}), max_depth := 2)"


def define(catalog: Catalog, queries: Mapping[str, Mapping[str, str]]) -> None:
    """`queries` has, by each model's `name_key`, those of `write_queries` and its history's."""
    advice = f"choose from {listing(queries)}" if queries else "sqltree_fit makes one"
    for macro in NAMES:
        unknown = (
            f"error(concat('{macro}: there is no model ''', name, '''; ', {text(advice, DUCKDB)}))"
        )
        undeployed = refusal(macro, "no version of this model has met its requirements")
        branches = "".join(
            f"WHEN {text(key, DUCKDB)} THEN {own.get(macro, undeployed)}\n"
            for key, own in queries.items()
        )
        choice = f"CASE {name_key('name')}\n{branches}ELSE {unknown} END" if queries else unknown
        parameters = "name, source" if macro == EVALUATE else "name"
        # A read-only database of an earlier release gets them for this connection alone.
        place = qualified("temp", "main", macro) if catalog.is_read_only else catalog.here(macro)
        verb = "CREATE OR REPLACE TEMP" if catalog.is_read_only else "CREATE OR REPLACE"
        catalog.run(
            f"{verb} MACRO {place}({parameters}) AS TABLE FROM query(CAST({choice} AS VARCHAR))"
        )
        catalog.run(f"COMMENT ON MACRO TABLE {place} IS '{COMMENT}'")


def _list_rules(model: Model) -> pa.Table:
    if model.method is not Method.TREE:
        raise InputError(f"a {model.estimator} has many trees, and no rules; see {IMPORTANCES}")
    return rule_table(model, class_of_interest(model)).to_arrow()


def _list_importances(model: Model) -> pa.Table:
    names = [column.name for column in model.columns]
    table = pa.table({"feature": names, "importance": column_importances(model)})
    return table.sort_by([("importance", "descending")])


def _select_table(catalog: Catalog, table: pa.Table) -> str:
    name = f"sqltree_{uuid.uuid4().hex}"
    catalog.connection.register(name, table.combine_chunks())
    try:
        [found] = catalog.run(f"SELECT list({name})::VARCHAR, typeof(list({name})) FROM {name}")
    finally:
        catalog.connection.unregister(name)
    return select_constant(*found)
