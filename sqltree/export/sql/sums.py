"""An ensemble's scores, class and probabilities as SQL, from its trees' CASE expressions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

from sqltree.export.sql.case import FeatureConditions, case_lines, feature_conditions, literals
from sqltree.export.sql.conditions import ScoredColumns
from sqltree.export.sql.pairs import as_double
from sqltree.export.sql.prepared import PreparedColumns
from sqltree.expr.names import unused_name
from sqltree.model.columns import Kind
from sqltree.model.links import FEW_CLASSES, in_groups
from sqltree.model.model import SCORE_UNIT, Model
from sqltree.model.outputs import Output, OutputKind
from sqltree.model.scores import Combination
from sqltree.sql.algebra import Sql
from sqltree.sql.dialects import Dialect
from sqltree.sql.quoting import literal, text

_MAX_ARGUMENTS = 100  # SQLite and Trino allow 127
_MAX_CALLS = 9  # of other methods from one, since each call passes every column that it reads
_NESTING_AROUND = 3  # what the subqueries, calls and CASE around a tree use up of an engine's depth
_NESTING_TO_PREPARE = 2
_MAX_UNITS = 2**53


class _Block(Sql):
    """An expression kept as lines, since indenting finished text would alter a multi-line name."""

    def __init__(self, lines: Sequence[str]) -> None:
        super().__init__("\n".join(lines))
        self.lines = lines


@dataclass(frozen=True)
class Binding:
    """Values that are read several times, and must be computed once."""

    name: str
    values: Mapping[str, str]
    """The SQL of each value, by the name of its column."""
    holds_lists: bool = False


@dataclass(frozen=True)
class Addend:
    """What one tree adds to a score."""

    tree: int
    results: Mapping[int, str]
    """The SQL for each leaf."""
    is_integer: bool = False


Total: TypeAlias = Callable[[Sequence[Sql | Addend]], Sql]
"""Adds terms in the order of `grouped_sum`."""


class SumWriter:
    """Writes an ensemble's scores and outputs, for an expression or a query to put together.

    Given `prepared` columns, it writes compact trees that read them.
    """

    def __init__(
        self,
        model: Model,
        dialect: Dialect,
        columns: ScoredColumns,
        *,
        indents: bool = False,
        prepared: PreparedColumns | None = None,
        in_query: bool = False,
    ) -> None:
        self.combination = Combination(model)
        self.tree_columns: dict[str, str] = {}
        """The trees that the SQL so far reads from a subquery, by their columns' names."""
        self._names_trees = in_query and dialect.compact.trees_as_columns
        self._model = model
        self._dialect = dialect
        self._syntax = dialect.ensembles
        self._compact = prepared is not None
        self._conditions: FeatureConditions = (
            prepared.conditions if prepared else feature_conditions(model, dialect, columns)
        )
        self._indent = "  " * indents
        self._exposure = None
        if (at := model.exposure) is not None:
            self._exposure = Sql(f"({as_double(model.features[at].kind, columns[at], dialect)})")
        self._taken = [column.sql for column in columns.values()]

    def bindings(self, refer: Callable[[Binding, int], str]) -> list[Binding]:
        """The bindings that compute each tree once. The last of them holds the scores.

        `refer` writes a reference to a value of an earlier binding.
        """
        scores = range(self.combination.count)
        if not self.combination.is_forest or len(scores) == 1:
            return [self._binding("score", [self.score(score) for score in scores])]
        shares = [self._shares(tree) for tree in range(len(self._model.trees))]
        trees = self._binding("tree", shares, holds_lists=True)

        def mean(score: int) -> Sql:
            def share(tree: int) -> Sql:
                return Sql(self._syntax.item.format(refer(trees, tree), **position(score)))

            result: Sql = self.combination.score(self, score, share, self._total)
            return result

        return [trees, self._binding("score", [mean(score) for score in scores])]

    def score(self, score: int, total: Total | None = None) -> Sql:
        add: Any = total or self._total
        trees = self.combination.trees(score)
        addends = {tree: self.combination.addends(tree, score) for tree in trees}
        if self._compact and self._is_in_units(score, addends):
            return self._score_from_units(score, addends, add)

        def addend(tree: int) -> Any:
            return Addend(tree, literals(Output(Kind.FLOAT, addends[tree]), self._dialect))

        result: Sql = self.combination.score(self, score, addend, add)
        return result

    def case(self, tree: int, results: Mapping[int, str], root: int = 0) -> Sql:
        """A tree, or the part of it from `root` down to the nodes that have `results`."""
        first, *rest = case_lines(
            self._model.trees[tree],
            results,
            self._conditions,
            self._dialect,
            root=root,
            nesting_around=_NESTING_AROUND + _NESTING_TO_PREPARE * self._compact,
            compact=self._compact,
        )
        if not self._indent:
            rest = [line.lstrip() for line in rest]
        if self._indent or self._compact:
            first = f"/* tree {tree} */ {first}"
        return self._apart([first, *rest])

    def term(self, addend: Addend, sql: Sql) -> Sql:
        """The SQL for the result of an addend's tree, as a double."""
        if not addend.is_integer:
            return sql
        double = self._dialect.type_names[Kind.FLOAT]
        return Sql(self._dialect.to_double.format(sql, double=double))

    def add(self, terms: Sequence[Sql]) -> Sql:
        """One group of a sum, from left to right."""
        if self._dialect.limits.columns_per_method and len(terms) > _MAX_CALLS:
            terms = [self.add(terms[:_MAX_CALLS]), *terms[_MAX_CALLS:]]
        lines = []
        for at, term in enumerate(terms):
            first, *rest = term.lines if isinstance(term, _Block) else [str(term)]
            lines += [f"+ {first}" if at else first, *rest]
        return self._apart(["(", *(self._indent + line for line in lines), ")"])

    def result(self, output: Output, score_of: Callable[[int], Sql]) -> str:
        if output.reading is OutputKind.LEAF:
            return str(self.case(output.index, literals(output, self._dialect)))
        if output.reading is OutputKind.SCORE:
            score = score_of(output.index)
            return str(-score if output.is_negated else score)
        if output.reading is OutputKind.RESPONSE:
            return str(self.combination.response(self, score_of, output.index, self._exposure))
        if output.reading is OutputKind.EXPOSURE:
            return str(self._exposure)
        labels = list(literals(output, self._dialect).values())
        if self.combination.count == 1:
            wins = score_of(0) > self.constant(output.cutoff)
            return f"CASE WHEN {wins} THEN {labels[1]} ELSE {labels[0]} END"
        scores = [score_of(score) for score in range(len(labels))]
        return self.choice(str(self.greatest(scores)), scores, labels)

    def results(
        self, score_of: Callable[[int], Sql], bind: Callable[[Binding], Sql]
    ) -> Callable[[Output], str]:
        """A function like `result`, for several outputs of one row.

        `bind` is given each value that the probabilities share, and returns the SQL that reads it.
        """

        @cache
        def probabilities() -> Callable[[int], Sql]:
            return self.combination.probabilities(
                self, score_of, lambda noun, term: bind(self._binding(noun, [term]))
            )

        def write(output: Output) -> str:
            if output.reading is OutputKind.RESPONSE and self._model.is_classifier:
                return str(probabilities()(output.index))
            return self.result(output, score_of)

        return write

    def choice(self, subject: str, keys: Sequence[object], results: Sequence[str]) -> str:
        """The result of the first key that is equal to the subject, of which there is one."""
        if self._syntax.lookup and len(keys) > FEW_CLASSES:
            return self._syntax.lookup.format(
                subject=subject, keys=", ".join(map(str, keys)), results=", ".join(results)
            )
        *others, (_, last) = zip(keys, results, strict=True)
        branches = "".join(f"{self._indent}WHEN {key} THEN {result}\n" for key, result in others)
        return f"CASE {subject}\n{branches}{self._indent}ELSE {last}\nEND"

    def constant(self, value: float) -> Sql:
        return Sql(literal(value, Kind.FLOAT, self._dialect))

    def exp(self, term: Sql) -> Sql:
        return Sql(self._syntax.exp.format(term))

    def greatest(self, terms: Sequence[Sql]) -> Sql:
        def call(some: Sequence[Sql]) -> Sql:
            return Sql(f"{self._syntax.greatest}({', '.join(map(str, some))})")

        return in_groups(terms, call, _MAX_ARGUMENTS)

    def clamp(self, term: Sql, bound: float) -> Sql:
        raised = f"{self._syntax.greatest}({term}, {self.constant(-bound)})"
        return Sql(f"{self._syntax.least}({raised}, {self.constant(bound)})")

    def unless_negative(self, term: Sql) -> Sql:
        test = f"{term} >= 0"
        if self._dialect.has_nan:
            test += f" AND {self._dialect.not_nan.format(term)}"
        return Sql(f"(CASE WHEN {test} THEN {term} END)")

    def _binding(self, noun: str, values: Sequence[Sql], *, holds_lists: bool = False) -> Binding:
        name = self._free(f"sqltree_{noun}")
        prefix = self._free(f"{noun}_")
        named = {f"{prefix}{index}": str(value) for index, value in enumerate(values)}
        return Binding(name, named, holds_lists)

    def _shares(self, tree: int) -> Sql:
        """A tree whose result is the list of every class's share."""
        found = self._model.trees[tree]
        return self.case(
            tree, {leaf: self._list(found.nodes[leaf].shares) for leaf in found.leaves}
        )

    def _list(self, shares: Sequence[float]) -> str:
        if not self._syntax.json_number:
            return self._syntax.array.format(", ".join(str(self.constant(s)) for s in shares))
        digits = (
            f"{share:.16e}" if self._dialect.misreads_doubles and share * 1024 % 1 else repr(share)
            for share in shares
        )
        return text(f"[{', '.join(map(self._syntax.json_number.format, digits))}]", self._dialect)

    def _is_in_units(self, score: int, addends: Mapping[int, Mapping[int, float]]) -> bool:
        """Whether every sum of the steps, in any order, is an exact multiple of `SCORE_UNIT`."""
        if not self._model.baselines:
            return False
        choices = [[self._model.baselines[score]], *(each.values() for each in addends.values())]
        reach = sum(max(map(abs, steps)) for steps in choices)
        return 2 * reach < _MAX_UNITS * SCORE_UNIT and all(
            step % SCORE_UNIT == 0 for steps in choices for step in steps
        )

    def _score_from_units(
        self, score: int, addends: Mapping[int, Mapping[int, float]], total: Total
    ) -> Sql:
        """Each leaf is a count of units above its tree's lowest, which is shorter than a double."""
        terms, offset = [], self._model.baselines[score]
        for tree, steps in addends.items():
            lowest = min(steps.values())
            units = {leaf: str(round((step - lowest) / SCORE_UNIT)) for leaf, step in steps.items()}
            terms.append(Addend(tree, units, is_integer=True))
            offset += lowest
        return total(terms) / self.constant(1 / SCORE_UNIT) + self.constant(offset)

    def _total(self, terms: Sequence[Sql | Addend]) -> Sql:
        def written(term: Sql | Addend) -> Sql:
            if isinstance(term, Sql):
                return term
            sql = self.case(term.tree, term.results)
            if self._names_trees:
                name = f"{self._free('sqltree')}_{len(self.tree_columns)}"
                self.tree_columns[name], sql = str(sql), Sql(name)
            return self.term(term, sql)

        return in_groups(list(map(written, terms)), self.add)

    def _free(self, name: str) -> str:
        """The name, lengthened until it is no part of a column's."""
        return unused_name(name, self._taken, as_prefix=True)

    def _apart(self, lines: Sequence[str]) -> Sql:
        before, after = self._dialect.own_method.split("{}")
        return _Block([*before.splitlines(), *lines, *after.splitlines()[1:]])


def position(index: int) -> dict[str, int]:
    """A position in a list, as the templates of `EnsembleSyntax` take it."""
    return {"index": index, "place": index + 1}
