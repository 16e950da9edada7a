"""The statements that keep an ensemble's own columns beside the staged rows' codes.

Each is given the staged `table`, and the `columns` that it has now.
"""

from collections.abc import Iterable, Sequence

from sqltree.expr.algebra import Formula, Layers
from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.dialects import Dialect
from sqltree.sql.query import Query, Supply, group_by, named, named_sums, select, unchanged, where
from sqltree.sql.training.routing import Router
from sqltree.training.draws import HASH, NUMBER
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, RowUpdate, leaf_name


def select_numbered_rows(
    a: SqlAlgebra, table: str, columns: Sequence[str], row_hash: Formula
) -> str:
    """The rows with their `HASH` and `NUMBER`, neither of which depends on the rows' order."""
    query = Query(a)
    hashed = query.select("hashed", ["*", f"{row_hash(a)} AS {HASH}"], table)
    number = f"row_number() OVER (PARTITION BY {HASH} ORDER BY {', '.join(columns)})"
    return query.finish(select(["*", f"{number} AS {NUMBER}"], hashed))


def select_updated_rows(
    router: Router, table: str, columns: Iterable[str], update: RowUpdate, only: str | None = None
) -> str:
    """The rows' codes, and the columns that the update keeps. `only` is a condition on them."""
    a = SqlAlgebra(router.a.dialect)  # a new one, so that it has only this statement's arrays
    query = Query(a)
    layers = [*update.look_up_steps(a), *update.layers(a)]
    if update.trees:
        leaves = {leaf_name(i): Sql(router.leaf(root)) for i, root in enumerate(update.trees)}
        layers.insert(0, leaves)
    source = query.join_arrays(table, router.supply)
    computed = query.add_layers(source, [*columns, *a.arrays], layers)
    return query.finish(select([*router.plan.code_names, *update.columns], computed, where(only)))


def select_sums(
    dialect: Dialect, table: str, columns: Iterable[str], addends: Layers, supply: Supply
) -> str:
    """One row, with the sum of each term of the last layer."""
    a = SqlAlgebra(dialect)  # a new one, so that it has only this statement's arrays
    query = Query(a)
    *earlier_layers, last_layer = addends(a)
    source = query.join_arrays(table, supply)
    computed = query.add_layers(source, [*columns, *a.arrays], earlier_layers)
    return query.finish(select(named_sums(a, last_layer), computed))


def select_group_summaries(
    dialect: Dialect, table: str, columns: Iterable[str], layers: Layers, supply: Supply
) -> str:
    """Rows of (group, lowest, highest, sums...), with the group -1 among them."""
    a = SqlAlgebra(dialect)  # a new one, so that it has only this statement's arrays
    query = Query(a)
    written_layers = list(layers(a))
    source = query.join_arrays(table, supply)
    computed = query.add_layers(source, [*columns, *a.arrays], written_layers)
    ends = named({"lowest": f"min({ROW_VALUE})", "highest": f"max({ROW_VALUE})"})
    addends = [name for name in written_layers[-1] if name not in (ROW_GROUP, ROW_VALUE)]
    items = [ROW_GROUP, *ends, *named_sums(a, unchanged(addends))]
    return query.finish(select(items, computed, group_by(ROW_GROUP)))
