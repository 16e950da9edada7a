"""A row's reasons as SQL: the columns with the greatest path contributions.

Each column has a *key*: its contribution, which is a whole number of units, with the column's
number in the low bits. No two keys are equal, and of equal contributions the earlier column has the
greater key. So a reason is the greatest key below the last one, and no engine has to sort.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sqltree.export.reasons import Reasons
from sqltree.export.sql.case import literals
from sqltree.export.sql.sums import Addend, SumWriter
from sqltree.model.columns import Kind
from sqltree.model.outputs import Output, vote_output
from sqltree.model.path_contributions import path_contributions
from sqltree.sql.algebra import Sql
from sqltree.sql.quoting import literal, text


@dataclass(frozen=True)
class ReasonColumns:
    reasons: Reasons
    names: Sequence[str]
    """Quoted, in the order of `Reasons.names`."""


class ReasonWriter:
    """Writes the keys, ranks them, and reads the reasons back out of them."""

    def __init__(self, sums: SumWriter, wanted: ReasonColumns) -> None:
        self._sums, self._wanted = sums, wanted
        self._model, self._dialect, self._doubles = sums.model, sums.dialect, sums.doubles
        self._paths = path_contributions(sums.model)
        self.columns = self._paths.columns
        """Those that have a key."""
        self.ranks = min(wanted.reasons.count, len(self.columns))
        """How many reasons a row can have. Any further ones are NULL."""
        self._numbers = {column: len(self.columns) - at for at, column in enumerate(self.columns)}
        self._follows_vote = sums.combination.count > 1 and wanted.reasons.label is None

    @property
    def needed_outputs(self) -> list[Output]:
        """The index of the predicted class, as a double, if the reasons are for that class."""
        if not self._follows_vote:
            return []
        vote = vote_output(self._model)
        indexes = {at: float(index) for at, index in vote.values.items()}
        return [replace(vote, kind=Kind.FLOAT, values=indexes)]

    def key_terms(self, column: int, vote: Sql | None) -> list[Sql | Addend]:
        """The terms whose sum is a column's key. `vote` reads the one of the `needed_outputs`."""
        terms: list[Sql | Addend] = [self._doubles.constant(float(self._numbers[column]))]
        for score, addend in self._addends[column]:
            terms.append(replace(addend, condition=f"{vote} = {score}") if vote else addend)
        return terms

    def rank(self, keys: Sequence[Sql], store: Callable[[str, Sql], Sql]) -> list[Sql]:
        """The greatest keys in order, or 0. `store` takes a name and a value, and can read it."""
        greatest: list[Sql] = []
        for place in range(1, min(self.ranks, len(keys)) + 1):
            found = self._greatest_below(keys, greatest[-1] if greatest else None)
            greatest.append(store(f"rank{place}", found))
        return greatest

    def decode(self, ranked: Sequence[Sql]) -> dict[str, str]:
        """The SQL of each of the result's columns, from the keys that `rank` gave."""
        written = [sql for key in ranked for sql in self._decode_key(key)]
        absent = [literal(None, kind, self._dialect) for kind in (Kind.STRING, Kind.FLOAT)]
        written += absent * (self._wanted.reasons.count - len(ranked))
        return dict(zip(self._wanted.names, written, strict=True))

    @cached_property
    def _addends(self) -> dict[int, list[tuple[int, Addend]]]:
        """For each column, what each tree that tests it adds, and to which score."""
        combination, label = self._sums.combination, self._wanted.reasons.label
        scores: Sequence[int] = range(combination.count)
        if combination.count > 1 and label is not None:
            scores = [label]
        is_negated = combination.count == 1 and label == 0  # the one score is the second class's
        found = defaultdict(list)
        for score in scores:
            for tree in combination.trees(score):
                for column, amounts in self._paths.by_leaf(tree, score).items():
                    if is_negated:
                        amounts = {leaf: 0.0 - amount for leaf, amount in amounts.items()}
                    if any(amounts.values()):
                        results = literals(Output(Kind.FLOAT, amounts), self._dialect)
                        found[column].append((score, Addend(tree, results)))
        return found

    def _greatest_below(self, keys: Sequence[Sql], bound: Sql | None) -> Sql:
        zero = self._doubles.constant(0.0)
        if template := self._dialect.ensembles.greatest_below:
            rows = ", ".join(f"({key})" for key in (zero, *keys))
            return Sql(template.format(rows=rows, bound=bound or self._doubles.constant(2.0**53)))
        if bound:
            keys = [self._doubles.where(key < bound, key, zero) for key in keys]
        return self._doubles.greatest([zero, *keys])

    def _decode_key(self, key: Sql) -> tuple[str, str]:
        paths, constant = self._paths, self._doubles.constant
        spacing = constant(float(paths.spacing))
        units = Sql(self._dialect.ensembles.floor.format(key / spacing)) * spacing
        names = [text(self._model.features[at].name, self._dialect) for at in self.columns]
        numbers = [constant(float(number)) for number in self._numbers.values()]
        name = names[0] if len(names) == 1 else self._sums.choose(str(key - units), numbers, names)
        is_reason = key >= constant(float(paths.noise + paths.spacing))
        amount = units * constant(paths.unit)
        return f"CASE WHEN {is_reason} THEN {name} END", f"CASE WHEN {is_reason} THEN {amount} END"
