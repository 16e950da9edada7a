"""The survey: statements that count rows, values and grid cells, so that bins can be chosen.

Each is given `keyed`, a query for the source's columns as the keys of `sqltree.training.keys`.
"""

from collections.abc import Iterable, Sequence

from sqltree.model.columns import Field
from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.query import Query, group_by, named, select, union_all, where
from sqltree.sql.training.strategies import Aggregation
from sqltree.training.binning.grid import Grid
from sqltree.training.binning.sampling import KeySample
from sqltree.training.draws import TAKEN
from sqltree.training.keys import TARGET, WEIGHT, as_double
from sqltree.training.weighting import Weighting


def select_summary(a: SqlAlgebra, keyed: str, weight_field: Field | None) -> str:
    """One row, with the fields of a `Summary`."""
    query = Query(a, keyed=keyed)
    if weight_field is None:
        counts = {"total": "count(*)", "positive": "count(*)", "kept": f"count({TARGET})"}
        return query.finish(select(named(counts), "keyed"))
    weight = as_double(a, a.column(WEIGHT), weight_field)
    query.select("weighed", [TARGET, f"{weight} AS weight"], "keyed")
    of_kept_rows = f"FILTER (WHERE weight > 0 AND {TARGET} IS NOT NULL)"
    is_valid = f"weight >= 0 AND weight < {a.constant(float('inf'))}"
    is_fractional = f"weight > {a.floor(a.column('weight'))}"
    counts = {
        "total": "count(*)",
        "positive": "count(*) FILTER (WHERE weight > 0)",
        "kept": f"count(*) {of_kept_rows}",
        "bad": f"count(*) - count(*) FILTER (WHERE {is_valid})",
        "fractional": f"count(CASE WHEN {is_fractional} THEN 1 END) {of_kept_rows}",
        "lightest": f"min(weight) {of_kept_rows}",
        "heaviest": f"max(weight) {of_kept_rows}",
    }
    return query.finish(select(named(counts), "weighed"))


def start_with_kept_rows(
    a: SqlAlgebra, keyed: str, items: Iterable[str], weighting: Weighting
) -> Query:
    """Start a query with the CTE `kept`: the rows that have a target and a positive weight."""
    query = Query(a, keyed=keyed)
    query.add_scan("kept", select(items, "keyed", where(weighting.keeps(a))))
    return query


def select_sample(
    a: SqlAlgebra,
    keyed: str,
    names: Sequence[str],
    sample: KeySample,
    weighting: Weighting,
) -> str:
    """The named keys of the kept rows that are in the sample."""
    query = Query(a, keyed=keyed)
    kept = query.select("kept", names, "keyed", where(weighting.keeps(a)))
    drawn = query.add_layers(kept, names, sample.layers(a))
    return query.finish(select(names, drawn, where(TAKEN), f"LIMIT {sample.limit}"))


def select_quantiles(a: SqlAlgebra, table: str, names: Sequence[str], points: int) -> str:
    """Rows of (position in `names`, distinct keys, key, rows up to it), as in `Quantiles`."""
    query, count = Query(a), a.syntax.signed_count.format
    counts = (
        select(
            [f"{index} AS feature", f"{name} AS value", f"{count('count(*)')} AS n"],
            table,
            f"WHERE {name} IS NOT NULL",
            group_by(name),
        )
        for index, name in enumerate(names)
    )
    query.add("counted", union_all(counts))
    in_order = "PARTITION BY feature ORDER BY value"
    running = {
        "place": count(f"row_number() OVER ({in_order})"),
        "rows_up_to": a.sum_as_int64("n", f"OVER ({in_order} ROWS UNBOUNDED PRECEDING)"),
        "size": count("count(*) OVER (PARTITION BY feature)"),
    }
    query.select("ranked", ["feature", "value", "n", *named(running)], "counted")
    step = a.greatest([a.quotient(a.column("size"), points), 1])
    is_kept = f"WHERE (place - 1) % {step} = 0 OR place = size OR n >= {step}"
    return query.finish(select(["feature", "size", "value", "rows_up_to"], "ranked", is_kept))


def select_cell_counts(
    a: SqlAlgebra, aggregation: Aggregation, keyed: str, grids: Sequence[Grid], weighting: Weighting
) -> str:
    """Rows of (position in `grids`, low, high, weight limbs...).

    The keys have one type. The cell of missing keys has a NULL low.
    """
    weights = weighting.limb_terms(a)
    columns = [grid.column for grid in grids]
    query = start_with_kept_rows(a, keyed, [*columns, *named(weights)], weighting)
    return query.finish(aggregation.select_grid_cells(query, grids, list(weights), weighting.rows))
