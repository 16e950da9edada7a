"""A model's scores as SQL: the sums of its trees' CASE expressions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from sqltree.export.sql.bindings import Binding, new_binding, position, unused_prefix
from sqltree.export.sql.case import FeatureConditions, case_lines, feature_conditions, literals
from sqltree.export.sql.conditions import ScoredColumns
from sqltree.export.sql.doubles import SqlDoubles
from sqltree.export.sql.prepared import PreparedColumns
from sqltree.model.columns import Kind
from sqltree.model.links import FEW_CLASSES, in_groups
from sqltree.model.model import SCORE_UNIT, Model
from sqltree.model.outputs import Output
from sqltree.model.scores import Combination
from sqltree.sql.algebra import Sql
from sqltree.sql.dialects import Dialect
from sqltree.sql.quoting import text

_MAX_CALLS = 9  # of other methods from one, since each call passes every column that it reads
_NESTING_AROUND = 3  # what the subqueries, calls and CASE around a tree use up of an engine's depth
_NESTING_TO_PREPARE = 2  # and what preparing the columns adds to that
_MAX_UNITS = 2**53  # a double holds every whole number up to this


class _Block(Sql):
    """An expression kept as lines, since indenting finished text would alter a multi-line name."""

    def __init__(self, lines: Sequence[str]) -> None:
        super().__init__("\n".join(lines))
        self.lines = lines


@dataclass(frozen=True)
class Addend:
    """What one tree adds to a score."""

    tree: int
    results: Mapping[int, str]
    """The SQL for each leaf."""
    is_integer: bool = False
    condition: str = ""
    """If there is one, the tree adds nothing to a row that does not meet it."""


Total: TypeAlias = Callable[[Sequence[Sql | Addend]], Sql]
"""Adds terms in the order of `grouped_sum`."""


@dataclass
class SumWriter:
    """Writes a model's trees, and adds them up into its scores."""

    model: Model
    dialect: Dialect
    columns: ScoredColumns
    prepared: PreparedColumns | None = None
    """If there are any, each tree is compact: one line, which reads these and not `columns`."""
    indent: str = ""
    """What each level of nesting adds to the margin."""
    trees_as_columns: bool = False
    """Whether a sum only names its trees, and leaves it to a subquery to compute them."""
    shares_leaves: bool = False
    """Whether such a column numbers each tree's leaves, by which many sums look addends up."""
    tree_columns: dict[str, str] = field(default_factory=dict, init=False)
    """The SQL of each tree that has been named so far, by that name."""

    @cached_property
    def combination(self) -> Combination:
        return Combination(self.model)

    @cached_property
    def doubles(self) -> SqlDoubles:
        return SqlDoubles(self.dialect)

    def bind_scores(self, refer_to: Callable[[Binding], Sequence[Sql]]) -> list[Binding]:
        """The bindings that compute each tree once. The last of them holds the scores.

        `refer_to` gives the SQL that reads each value of an earlier binding.
        """
        scores = range(self.combination.count)
        if not self.combination.is_forest or len(scores) == 1:
            return [new_binding("score", [self.score(score) for score in scores], self.columns)]

        # Each tree of this forest adds to every score, so it gives a list of the classes' shares.
        lists = [self._list_shares(tree) for tree in range(len(self.model.trees))]
        trees = new_binding("tree", lists, self.columns)
        trees = replace(trees, one_for_each="trees", holds_lists=True)
        references = refer_to(trees)

        def mean(score: int) -> Sql:
            def share(tree: int) -> Sql:
                return Sql(self.dialect.ensembles.item.format(references[tree], **position(score)))

            return self.combination.score(self.doubles, score, share, self.total)

        return [trees, new_binding("score", [mean(score) for score in scores], self.columns)]

    def score(self, score: int, total: Total | None = None) -> Sql:
        """One score. `total` adds up its terms, if they are not to be one expression."""
        add: Any = total or self.total  # a sum's terms and its result have different types here
        trees = self.combination.trees(score)
        addends = {tree: self.combination.addends(tree, score) for tree in trees}
        if self.prepared and self._is_in_units(score, addends):
            return self._score_from_units(score, addends, add)

        def addend(tree: int) -> Any:
            return Addend(tree, literals(Output(Kind.FLOAT, addends[tree]), self.dialect))

        result: Sql = self.combination.score(self.doubles, score, addend, add)
        return result

    def total(self, terms: Sequence[Sql | Addend]) -> Sql:
        return in_groups([self._write_term(term) for term in terms], self.add)

    def case(self, tree: int, results: Mapping[int, str], root: int = 0) -> Sql:
        """A tree, or the part of it from `root` down to the nodes that have `results`."""
        is_compact = self.prepared is not None
        first, *rest = case_lines(
            self.model.trees[tree],
            results,
            self._conditions,
            self.dialect,
            root=root,
            nesting_around=_NESTING_AROUND + (_NESTING_TO_PREPARE if is_compact else 0),
            compact=is_compact,
        )
        if not self.indent:
            rest = [line.lstrip() for line in rest]
        if self.indent or is_compact:
            first = f"/* tree {tree} */ {first}"
        return self._in_own_method([first, *rest])

    def as_term(self, addend: Addend, sql: Sql) -> Sql:
        """The term of a sum, from `sql`, which gives the result of the addend's tree."""
        if addend.is_integer:
            double = self.dialect.type_names[Kind.FLOAT]
            sql = Sql(self.dialect.to_double.format(sql, double=double))
        if addend.condition:
            sql = self.doubles.where(Sql(addend.condition), sql, self.doubles.constant(0.0))
        return sql

    def add(self, terms: Sequence[Sql]) -> Sql:
        """One group of a sum, from left to right."""
        if self.dialect.limits.columns_per_method and len(terms) > _MAX_CALLS:
            terms = [self.add(terms[:_MAX_CALLS]), *terms[_MAX_CALLS:]]
        lines: list[str] = []
        for term in terms:
            first, *rest = term.lines if isinstance(term, _Block) else [str(term)]
            lines += [f"+ {first}" if lines else first, *rest]
        return self._in_own_method(["(", *(self.indent + line for line in lines), ")"])

    def choose(self, subject: str, keys: Sequence[object], results: Sequence[str]) -> str:
        """The result of the first key that is equal to the subject, of which there is one."""
        lookup, indent = self.dialect.ensembles.lookup, self.indent
        if lookup and len(keys) > FEW_CLASSES:
            return lookup.format(
                subject=subject, keys=", ".join(map(str, keys)), results=", ".join(results)
            )
        branches = "".join(
            f"{indent}WHEN {key} THEN {result}\n"
            for key, result in zip(keys[:-1], results[:-1], strict=True)
        )
        return f"CASE {subject}\n{branches}{indent}ELSE {results[-1]}\nEND"

    @cached_property
    def _conditions(self) -> FeatureConditions:
        if self.prepared:
            return self.prepared.conditions
        return feature_conditions(self.model, self.dialect, self.columns)

    @cached_property
    def _tree_prefix(self) -> str:
        return unused_prefix("sqltree", self.columns)

    def _list_shares(self, tree: int) -> Sql:
        """A tree whose result is the list of every class's share."""
        found = self.model.trees[tree]
        lists = {leaf: self._list_literal(found.nodes[leaf].shares) for leaf in found.leaves}
        return self.case(tree, lists)

    def _list_literal(self, shares: Sequence[float]) -> str:
        syntax = self.dialect.ensembles
        if not syntax.json_number:
            return syntax.array.format(", ".join(str(self.doubles.constant(s)) for s in shares))
        items = (syntax.json_number.format(self._json_digits(share)) for share in shares)
        return text(f"[{', '.join(items)}]", self.dialect)

    def _json_digits(self, share: float) -> str:
        """The shortest digits, unless the engine needs all of them to find the same double."""
        are_exact = (share * 1024).is_integer()  # as those of 0.25 are
        return f"{share:.16e}" if self.dialect.misreads_doubles and not are_exact else repr(share)

    def _is_in_units(self, score: int, addends: Mapping[int, Mapping[int, float]]) -> bool:
        """Whether every sum of the steps, in any order, is an exact multiple of `SCORE_UNIT`."""
        if not self.model.baselines:
            return False
        choices = [[self.model.baselines[score]], *(each.values() for each in addends.values())]
        reach = sum(max(map(abs, steps)) for steps in choices)
        return 2 * reach < _MAX_UNITS * SCORE_UNIT and all(
            step % SCORE_UNIT == 0 for steps in choices for step in steps
        )

    def _score_from_units(
        self, score: int, addends: Mapping[int, Mapping[int, float]], total: Total
    ) -> Sql:
        """Each leaf is a count of units above its tree's lowest, which is shorter than a double."""
        terms, offset = [], self.model.baselines[score]
        for tree, steps in addends.items():
            lowest = min(steps.values())
            units = {leaf: str(round((step - lowest) / SCORE_UNIT)) for leaf, step in steps.items()}
            terms.append(Addend(tree, units, is_integer=True))
            offset += lowest
        return total(terms) / self.doubles.constant(1 / SCORE_UNIT) + self.doubles.constant(offset)

    def _write_term(self, term: Sql | Addend) -> Sql:
        if isinstance(term, Sql):
            return term
        if self.shares_leaves:
            return self.as_term(replace(term, is_integer=False), self._look_up(term))
        sql = self.case(term.tree, term.results)
        if self.trees_as_columns:
            name = f"{self._tree_prefix}_{len(self.tree_columns)}"
            self.tree_columns[name] = str(sql)
            sql = Sql(name)
        return self.as_term(term, sql)

    def _look_up(self, addend: Addend) -> Sql:
        """The addend's item in a list, at the number of the row's leaf."""
        leaves, name = self.model.trees[addend.tree].leaves, f"{self._tree_prefix}_{addend.tree}"
        if name not in self.tree_columns:
            places = {leaf: str(place) for place, leaf in enumerate(leaves, 1)}
            self.tree_columns[name] = str(self.case(addend.tree, places))
        numbers = ",".join(addend.results[leaf].strip("()").removesuffix("e0") for leaf in leaves)
        return Sql(self.dialect.compact.leaf_lookup.format(numbers=numbers, place=name))

    def _in_own_method(self, lines: Sequence[str]) -> Sql:
        """Have the lines compiled apart, in an engine that limits the size of a method."""
        before, after = self.dialect.own_method.split("{}")
        return _Block([*before.splitlines(), *lines, *after.splitlines()[1:]])
