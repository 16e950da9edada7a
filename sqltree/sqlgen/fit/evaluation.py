"""The statements that judge a model, and that deal rows into folds."""

from collections.abc import Mapping, Sequence

from sqltree.model.model import Model
from sqltree.sqlgen.fit.query import Query, group_by, inline, named, select
from sqltree.sqlgen.fit.spelling import Spelling
from sqltree.sqlgen.fit.terms import Sql, SqlAlgebra
from sqltree.training import folds
from sqltree.training.draws import HASH, NUMBER
from sqltree.training.folds import FOLD, Deal
from sqltree.training.truth import GROUPS, Truth, most_tallies, row_terms, totals


def tallies(spelling: Spelling, scored: str, model: Model, truth: Truth) -> str:
    """Rows with the fields of a `Tally`. `scored` selects the leaf and the truth's keys."""
    a = SqlAlgebra(spelling)
    terms = row_terms(a, model, truth)
    query = Query(a)
    source = query.add("scored", scored)
    if a.arrays:
        source += f" CROSS JOIN {query.add('predictions', inline(a, a.arrays))}"
    query.add("judged", select(named(terms), source))
    sums = {name: f"{function}({term})" for name, (function, term) in totals(a, model).items()}
    items = [*GROUPS, "count(*) AS n", *named(sums)]
    return query.finish(select(items, "judged", group_by(*GROUPS), f"LIMIT {most_tallies(model)}"))


def dealt_rows(
    spelling: Spelling, source: str, kept: Sequence[str], keys: Mapping[str, str], deal: Deal
) -> str:
    """The `kept` columns of a query, and `FOLD`. `keys` computes the deal's keys from them."""
    a = _SqlHashing(spelling)
    query = Query(a)
    query.add("input", source)
    query.add("keyed", select([*kept, *named(keys)], "input"))
    query.add("hashed", select(["*", f"{deal.hash(a)} AS {HASH}"], "keyed"))
    order = ", ".join(f"{key} NULLS LAST" for key in deal.keys)
    number = f"row_number() OVER (PARTITION BY {HASH} ORDER BY {order}) AS {NUMBER}"
    carried = [*kept, *deal.truth.fields, HASH]
    query.add("numbered", select([*carried, number], "hashed"))
    dealt = query.add_layers("numbered", [*carried, NUMBER], deal.draws(a))
    return query.finish(select([*kept, FOLD], dealt))


class _SqlHashing(SqlAlgebra):
    def text_words(self, text: Sql) -> Sequence[Sql]:
        letters, digits = map(self.constant, (folds.HEX_LETTERS.upper(), folds.LETTER_DIGITS))
        ends = (f"{end}(hex({text}), {folds.END_DIGITS})" for end in ("left", "right"))
        numbers = (self.whole(Sql(f"'0' || translate({end}, {letters}, {digits})")) for end in ends)
        return [Sql(f"length(hex({text}))"), *numbers]
