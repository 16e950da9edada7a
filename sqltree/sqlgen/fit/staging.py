"""The statements that turn keys into codes, once, by joining each column to a small table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqltree.model.columns import Field, Kind
from sqltree.sqlgen.fit.query import Query, Supply, named, select, union_all, where
from sqltree.sqlgen.fit.spelling import Spelling
from sqltree.sqlgen.fit.terms import Sql, SqlAlgebra
from sqltree.training.backend import Plan
from sqltree.training.codings import MISSING, Bins, Categories, Coding, Ranks, code_name
from sqltree.training.keys import key_name
from sqltree.training.statistics import OUTCOME, ClassStatistics
from sqltree.training.weighting import Weighting


class _Lookup(NamedTuple):
    """A table of (place0, ..., code), what to match with its places, and the code if none does."""

    table: str
    places: Sequence[Sql]
    otherwise: Sql


def key_type(field: Field, spelling: Spelling) -> str:
    if field.kind in (Kind.FLOAT, Kind.STRING):
        return spelling.dialect.type_names[field.usable_kind]
    return spelling.wide_integer if field.is_wide else "BIGINT"


def ranks(a: SqlAlgebra, keyed: str, features: Sequence[int], weighting: Weighting) -> str:
    """Rows of (feature, place0, code): the dictionary of features whose keys have one type."""
    query = Query(a)
    query.add("keyed", keyed)
    query.add(
        "kept", select(map(key_name, features), "keyed", where(weighting.keeps(a))), shared=True
    )
    distinct = (
        f"SELECT DISTINCT {feature} AS feature, {key_name(feature)} AS place0 FROM kept"
        for feature in features
    )
    query.add("seen", union_all(distinct))
    code = a.narrow("row_number() OVER (PARTITION BY feature ORDER BY place0)", weighting.rows)
    return query.finish(
        select(["feature", "place0", f"{code} AS code"], "seen", "WHERE place0 IS NOT NULL")
    )


def ranked_keys(
    a: SqlAlgebra, dictionary: str, codes: Sequence[tuple[int, int]], supply: Supply
) -> str:
    query = Query(a)
    features, wanted = zip(*codes, strict=True)
    query.add("wanted", supply({"feature": ("INTEGER", features), "code": ("BIGINT", wanted)}))
    joined = f"{dictionary} JOIN wanted USING (feature, code)"
    return query.finish(select(["feature", "code", "place0"], joined))


def staged(
    a: SqlAlgebra,
    keyed: str,
    fields: Sequence[Field],
    plan: Plan,
    dictionaries: Mapping[int, str],
    supply: Supply,
) -> str:
    """The kept rows as codes, with what the statistics need."""
    query = Query(a)
    query.add("keyed", keyed)
    codes, joins = {}, []
    for feature, (field, coding) in enumerate(zip(fields, plan.codings, strict=True)):
        lookup = _lookup(a, feature, field, coding, dictionaries, supply)
        code = lookup.otherwise
        if lookup.table:
            name = query.add(f"codes{feature}", lookup.table)
            matches = (f"{name}.place{i} = {place}" for i, place in enumerate(lookup.places))
            joins.append(f"LEFT JOIN {name} ON {' AND '.join(matches)}")
            code = Sql(f"coalesce({name}.code, {code})")
        codes[code_name(feature)] = a.narrow(code, coding.last_code)
    statistics = plan.statistics
    columns = statistics.staged(a)
    if isinstance(statistics, ClassStatistics):
        columns[OUTCOME] = a.narrow(columns[OUTCOME], len(statistics.classes))
    kept = where(statistics.weighting.keeps(a))
    return query.finish(select(named(codes | columns), "keyed", *joins, kept))


def _lookup(
    a: SqlAlgebra,
    feature: int,
    field: Field,
    coding: Coding,
    dictionaries: Mapping[int, str],
    supply: Supply,
) -> _Lookup:
    key, missing = a.column(key_name(feature)), a.constant(MISSING)
    place_type = key_type(field, a.spelling)
    code_type = a.spelling.integer_holding(coding.last_code)
    match coding:
        case Ranks():
            table = select(["place0", "code"], dictionaries[feature], f"WHERE feature = {feature}")
            return _Lookup(table, [key], missing)
        case Bins() if coding.last_code:
            types = [place_type, "DOUBLE"][-len(coding.places) :]
            places = {
                f"place{i}": pair for i, pair in enumerate(zip(types, coding.places, strict=True))
            }
            table = supply(places | {"code": (code_type, coding.codes)})
            return _Lookup(table, coding.grid.place(a), missing)
        case Categories() if coding.keys:
            codes = range(1, coding.last_code)
            table = supply({"place0": (place_type, coding.keys), "code": (code_type, codes)})
            return _Lookup(
                table, [key], a.where(a.is_present(key), a.constant(coding.last_code), missing)
            )
    return _Lookup("", [], missing)
