"""The statements that stage the rows: they turn each feature's keys into small integer codes."""

from collections.abc import Mapping, Sequence

from sqltree.model.columns import Field
from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.dialects import Dialect
from sqltree.sql.query import Query, Supply, group_by, named, select, where
from sqltree.sql.training.category_lookup import category_codes, unlisted_code
from sqltree.sql.training.keys import key_type
from sqltree.sql.training.strategies import Aggregation, Strategies
from sqltree.sql.training.unnest import unnested
from sqltree.training.binning.codings import MISSING, Bins, Listed, code_name
from sqltree.training.binning.edge_lookup import EdgeLookup
from sqltree.training.keys import key_name
from sqltree.training.plan import Plan
from sqltree.training.statistics import OUTCOME, ClassStatistics


def select_dictionary(
    kept: Query, aggregation: Aggregation, features: Sequence[int], rows: int
) -> str:
    """Rows of (feature, value, code): the dictionary of features whose keys have one type."""
    kept.add("seen", aggregation.select_distinct_values(kept, {f: key_name(f) for f in features}))
    code = kept.a.narrow("row_number() OVER (PARTITION BY feature ORDER BY value)", rows)
    items = ["feature", "value", f"{code} AS code"]
    return kept.finish(select(items, "seen", "WHERE value IS NOT NULL"))


def select_rank_counts(dictionary: str) -> str:
    return select(["feature", "count(*)"], dictionary, group_by("feature"))


def select_ranked_keys(
    a: SqlAlgebra, dictionary: str, codes: Sequence[tuple[int, int]], supply: Supply
) -> str:
    query = Query(a)
    features, wanted = zip(*codes, strict=True)
    query.add(
        "wanted", supply({"feature": (a.int32_type, features), "code": (a.int64_type, wanted)})
    )
    joined = f"{dictionary} JOIN wanted USING (feature, code)"
    return query.finish(select(["feature", "code", "value"], joined))


def select_codes(
    dialect: Dialect,
    strategies: Strategies,
    keyed: str,
    fields: Mapping[int, Field],
    plan: Plan,
    dictionaries: Mapping[int, str],
    supply: Supply,
) -> str:
    """The kept rows as these features' codes. The first feature brings what the statistics need.

    `dictionaries` names the table of each ranked feature. If `fields` are only some of the
    features, the rows keep the source's order, for `select_side_by_side`.
    """
    a, statistics, lookup = SqlAlgebra(dialect), plan.statistics, strategies.category_lookup
    query = Query(a, keyed=keyed)
    is_part = len(fields) < len(plan.codings)
    ranked = {f: dictionaries[f] for f in fields if f in dictionaries and strategies.unnests_ranks}
    source, items = "keyed", ["*"]
    if is_part or ranked:
        numbered = ["*", "row_number() OVER () AS number"]
        source = query.select("numbered", numbered, source, shared=bool(ranked))
    listed_ranks, joins = _add_rank_lists(query, ranked)
    columns = {}
    for feature, field in fields.items():
        coding, key = plan.codings[feature], a.column(key_name(feature))
        if isinstance(coding, Bins) and coding.lookup:
            code = coding.lookup.code(a)
        elif isinstance(coding, Bins):
            edge_lookup = EdgeLookup(key_name(feature), coding)
            items.append(f"{edge_lookup.edges_below(a)} AS below{feature}")
            code = edge_lookup.code(a, a.column(f"below{feature}"))
        elif feature in listed_ranks:
            code = listed_ranks[feature]
        elif lookup and lookup.handles(coding):
            code = lookup.code(a, feature, coding, key_type(field, dialect))
        else:
            if isinstance(coding, Listed):
                code_type = a.syntax.integer_holding(coding.last_code)
                codes = supply(category_codes(coding, key_type(field, dialect), code_type))
                unlisted = unlisted_code(a, key, coding)
            else:
                table = dictionaries[feature]
                codes = select(["value", "code"], table, f"WHERE feature = {feature}")
                unlisted = a.constant(MISSING)
            name = query.add(f"codes{feature}", codes)
            joins.append(f"LEFT JOIN {name} ON {name}.value = {key}")
            code = a.or_else(a.column(f"{name}.code"), unlisted)
        columns[code_name(feature)] = a.narrow(code, coding.last_code)
    if 0 in fields:
        columns |= statistics.staged(a)
        if isinstance(statistics, ClassStatistics):
            columns[OUTCOME] = a.narrow(columns[OUTCOME], len(statistics.classes))
    source = query.join_arrays(source, supply)
    query.select("prepared", items, source, where(statistics.weighting.keeps(a)))
    order = "ORDER BY number" if is_part else ""
    return query.finish(select(named(columns), "prepared", *joins, order))


def _add_rank_lists(
    query: Query, dictionaries: Mapping[int, str]
) -> tuple[dict[int, Sql], list[str]]:
    """List each `numbered` row's codes in each dictionary. Gives the codes, and the joins."""
    codes: dict[int, Sql] = {}
    a, joins = query.a, []
    for table in dict.fromkeys(dictionaries.values()):
        keys = {feature: key_name(feature) for feature, own in dictionaries.items() if own == table}
        values = query.add("unnested", unnested(a, "numbered", keys, "value", ["number"]))
        listed = a.syntax.sorted_array.format(value=f"coalesce(code, {MISSING})", key="feature")
        items = ["number", f"{listed} AS codes"]
        source = f"{values} LEFT JOIN {table} USING (feature, value)"
        name = query.select("rank_lists", items, source, group_by("number"))
        joins.append(f"JOIN {name} USING (number)")
        codes |= {feature: a.element(f"{name}.codes", place) for place, feature in enumerate(keys)}
    return codes, joins


def select_side_by_side(a: SqlAlgebra, parts: Sequence[str]) -> str:
    return select(["*"], f" {a.syntax.positional_join} ".join(parts))
