"""The statements that stage the rows: they turn each feature's keys into small integer codes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqltree.model.columns import Field
from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.dialects import Dialect
from sqltree.sql.query import Query, Supply, group_by, named, select, where
from sqltree.sql.training.keys import key_type
from sqltree.sql.training.strategies import Aggregation, Strategies
from sqltree.sql.training.unnest import select_unnested
from sqltree.training.binning.codings import MISSING, Bins, Listed, Ranks, code_name
from sqltree.training.binning.edge_lookup import build_edge_lookup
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
    carried: Sequence[str] = (),
) -> str:
    """The kept rows as these features' codes. The first feature brings what the statistics need.

    `dictionaries` names the table of each ranked feature. If `fields` are only some of the
    features, the rows keep the source's order, for `select_side_by_side`. An engine that cannot
    join by order passes the other columns on, as `carried`.
    """
    a, statistics = SqlAlgebra(dialect), plan.statistics
    query = Query(a, keyed=keyed)
    is_part = len(fields) < len(plan.codings) and not carried
    unnested = {}
    if strategies.unnests_ranks:
        unnested = {feature: dictionaries[feature] for feature in fields if feature in dictionaries}
    source = "keyed"
    if is_part or unnested:
        numbered = ["*", "row_number() OVER () AS number"]
        source = query.select("numbered", numbered, source, shared=bool(unnested))

    coder = _Coder(query, supply)
    unnested_ranks = coder.join_rank_lists(unnested)
    columns = {}
    for feature, field in fields.items():
        coding = plan.codings[feature]
        if isinstance(coding, Bins):
            code = coder.look_up_bin(feature, coding, key_type(field, dialect))
        elif isinstance(coding, Ranks) and unnested:
            code = unnested_ranks[feature]
        elif isinstance(coding, Ranks):
            code = coder.join_dictionary(feature, dictionaries[feature])
        elif strategies.maps_categories:
            code = coder.look_up_category(feature, coding, key_type(field, dialect))
        else:
            code = coder.join_categories(feature, coding, key_type(field, dialect))
        columns[code_name(feature)] = a.narrow(code, coding.last_code)
    if 0 in fields:
        columns |= statistics.staged(a)
        if isinstance(statistics, ClassStatistics):
            columns[OUTCOME] = a.narrow(columns[OUTCOME], len(statistics.classes))

    source = query.join_arrays(source, supply)
    is_kept = statistics.weighting.keeps(a)
    fence = a.syntax.fence if coder.prepared else ""  # it would keep parallel workers out
    query.select("prepared", ["*", *named(coder.prepared)], source, where(is_kept), fence)
    order = "ORDER BY number" if is_part else ""
    return query.finish(select([*named(columns), *carried], "prepared", *coder.joins, order))


def select_side_by_side(a: SqlAlgebra, parts: Sequence[str]) -> str:
    return select(["*"], f" {a.syntax.positional_join} ".join(parts))


class _Coder:
    """Writes the term for a feature's code, and collects what the statement needs for it."""

    def __init__(self, query: Query, supply: Supply) -> None:
        self._query = query
        self._a = query.a
        self._supply = supply
        self.prepared: dict[str, Sql] = {}
        """Columns that must be computed before the codes."""
        self.joins: list[str] = []

    def look_up_bin(self, feature: int, bins: Bins, type_name: str) -> Sql:
        a = self._a
        if a.syntax.bucket:
            below = a.count_edges_up_to(a.column(key_name(feature)), bins.lows[1:], type_name)
            return a.or_else(below + a.constant(MISSING + 1), a.constant(MISSING))
        if bins.lookup:
            return bins.lookup.code(a)
        lookup = build_edge_lookup(key_name(feature), bins)
        self.prepared[f"below{feature}"] = lookup.edges_below(a)
        return lookup.code(a, a.column(f"below{feature}"))

    def look_up_category(self, feature: int, coding: Listed, type_name: str) -> Sql:
        a, unlisted = self._a, self._code_if_unlisted(feature, coding)
        if not coding.keys:
            return unlisted
        keys = a.cast(a.array(map(a.constant, coding.keys)), a.syntax.array_type.format(type_name))
        key = a.column(key_name(feature))
        position = a.syntax.map_lookup.format(array=keys, size=len(coding.keys), key=key)
        return a.or_else(Sql(position), unlisted)

    def join_categories(self, feature: int, coding: Listed, type_name: str) -> Sql:
        keys = coding.keys or (None,)  # a table needs a row, and NULL matches nothing
        code_type = self._a.syntax.integer_holding(coding.last_code)
        table = {"value": (type_name, keys), "code": (code_type, range(1, len(keys) + 1))}
        return self._join(feature, self._supply(table), self._code_if_unlisted(feature, coding))

    def join_dictionary(self, feature: int, dictionary: str) -> Sql:
        codes = select(["value", "code"], dictionary, f"WHERE feature = {feature}")
        return self._join(feature, codes, self._a.constant(MISSING))

    def join_rank_lists(self, dictionaries: Mapping[int, str]) -> dict[int, Sql]:
        """The codes of these ranked features, by one join for all that share a dictionary.

        Each `numbered` row is unnested into its keys, and their codes are gathered into a list.
        """
        a, query = self._a, self._query
        keys_by_table: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for feature, table in dictionaries.items():
            keys_by_table[table][feature] = key_name(feature)
        listed = a.syntax.sorted_array.format(value=f"coalesce(code, {MISSING})", key="feature")
        items = ["number", f"{listed} AS codes"]
        codes = {}
        for table, keys in keys_by_table.items():
            rows = query.add("unnested", select_unnested(a, "numbered", keys, "value", ["number"]))
            source = f"{rows} LEFT JOIN {table} USING (feature, value)"
            lists = query.select("rank_lists", items, source, group_by("number"))
            self.joins.append(f"JOIN {lists} USING (number)")
            for position, feature in enumerate(keys):
                codes[feature] = a.element(f"{lists}.codes", position)
        return codes

    def _join(self, feature: int, codes: str, if_unmatched: Sql) -> Sql:
        """`codes` selects a `value` and its `code`."""
        a, table = self._a, self._query.add(f"codes{feature}", codes)
        self.joins.append(f"LEFT JOIN {table} ON {table}.value = {key_name(feature)}")
        return a.or_else(a.column(f"{table}.code"), if_unmatched)

    def _code_if_unlisted(self, feature: int, coding: Listed) -> Sql:
        """A key that the coding does not list is missing, or else in the pool of rare ones."""
        a = self._a
        is_present = a.is_present(a.column(key_name(feature)))
        return a.where(is_present, a.constant(coding.last_code), a.constant(MISSING))
