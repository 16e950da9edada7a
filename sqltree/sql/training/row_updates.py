"""The statements that keep an ensemble's own columns beside the staged rows' codes."""

from collections.abc import Iterable, Sequence

from sqltree.expr.algebra import Formula, Layers
from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.dialects import Dialect
from sqltree.sql.query import Query, Supply, group_by, named, select, summed
from sqltree.sql.training.routing import Router
from sqltree.training.draws import HASH, NUMBER
from sqltree.training.protocol import ROW_GROUP, ROW_VALUE, RowUpdate, leaf_name


def numbered(query: Query, table: str, row_hash: object, order: Iterable[str]) -> str:
    """A SELECT of the table's columns, `HASH` and `NUMBER`, which ignore the rows' order."""
    hashed = query.select("hashed", ["*", f"{row_hash} AS {HASH}"], table)
    number = f"row_number() OVER (PARTITION BY {HASH} ORDER BY {', '.join(order)}) AS {NUMBER}"
    return select(["*", number], hashed)


def with_numbers(a: SqlAlgebra, table: str, columns: Sequence[str], row_hash: Formula) -> str:
    query = Query(a)
    return query.finish(numbered(query, table, row_hash(a), columns))


def updated(router: Router, table: str, columns: Iterable[str], update: RowUpdate) -> str:
    """The table's rows after the update. `columns` are those that it has now."""
    a = SqlAlgebra(router.a.dialect)
    query = Query(a)
    leaves = {leaf_name(i): Sql(router.leaf(root)) for i, root in enumerate(update.trees)}
    layers = [*filter(None, [leaves]), *update.layers(a)]
    if a.arrays:
        table += f" CROSS JOIN {query.add('arrays', router.supply(a.arrays))}"
    last = query.add_layers(table, [*columns, *a.arrays], layers)
    return query.finish(select([*router.plan.code_names, *update.columns], last))


def sums(a: SqlAlgebra, table: str, columns: Iterable[str], addends: Layers) -> str:
    query = Query(a)
    *layers, last = addends(a)
    return query.finish(select(summed(last), query.add_layers(table, columns, layers)))


def group_summaries(
    dialect: Dialect, table: str, columns: Iterable[str], layers: Layers, supply: Supply
) -> str:
    """Rows of (group, lowest, highest, sums...), with the group -1 among them."""
    a = SqlAlgebra(dialect)
    query, computed = Query(a), list(layers(a))
    if a.arrays:
        table += f" CROSS JOIN {query.add('arrays', supply(a.arrays))}"
    last = query.add_layers(table, [*columns, *a.arrays], computed)
    ends = named({"lowest": f"min({ROW_VALUE})", "highest": f"max({ROW_VALUE})"})
    addends = {name: name for name in computed[-1] if name not in (ROW_GROUP, ROW_VALUE)}
    return query.finish(select([ROW_GROUP, *ends, *summed(addends)], last, group_by(ROW_GROUP)))
