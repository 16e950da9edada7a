"""The CTEs that take staged rows to their nodes.

A route goes down the tree in steps, and a row's `slot` is the position of its node among those of
the current step. The first few steps are one nested CASE, which is the cheapest while each branch
still holds many rows. An engine picks how the later ones are taken: by a `JoinRouter` or a
`FoldRouter`. In a large table, bitmasks take the last steps.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate

from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.query import Query, SmallTable, Supply
from sqltree.sql.training.bitmask_routing import BITS, CODES, Bitmasks, find_bitmasks
from sqltree.sql.training.rows import Rows
from sqltree.training.binning.codings import MISSING, code_name
from sqltree.training.nodes import CutRule, GrowingNode, SetRule
from sqltree.training.plan import Plan
from sqltree.training.tree.routing import Branch, Route

_MIN_ROWS_FOR_BITMASKS = 500_000
# Past this many joins, storing each row's node costs less than routing it again at every level.
_MAX_JOINS = 3


@dataclass(frozen=True)
class Router(ABC):
    a: SqlAlgebra
    plan: Plan
    supply: Supply
    case_depth: int
    """How many steps the first CASE may take."""
    splits_per_lookup: int
    """How many splits in a CASE cost as much as looking up one feature's bitmask."""

    @abstractmethod
    def is_cheap(self, route: Route, *, from_roots: bool, is_last: bool) -> bool:
        """Whether to take the route, or else to store the rows with their nodes first."""

    @abstractmethod
    def _add_later_steps(self, query: Query, table: str, route: Route, columns: list[str]) -> str:
        """Take the rows of a table with a `slot` along the route, and name the last CTE."""

    def add_route(self, query: Query, rows: Rows, route: Route, columns: Sequence[str]) -> str:
        """Add the steps, and name the last: the `columns` of the wanted rows, with their `slot`.

        On the way, rows that are not wanted get the slot `route.width`, which nothing joins.
        """
        tested = {code_name(rule.feature) for step in route.steps for rule, _, _ in step if rule}
        inputs = list(rows.input_columns(columns))
        carried = list(dict.fromkeys([*inputs, *sorted(tested)]))
        found = None
        if route.steps and self.plan.statistics.weighting.rows >= _MIN_ROWS_FOR_BITMASKS:
            found = find_bitmasks(route.steps, self.plan.codings, self.splits_per_lookup)
        stepped = replace(route, steps=route.steps[: found[0]]) if found else route
        last = self._add_steps(query, rows, stepped, carried)
        wanted = f"WHERE slot < {route.width}"
        if not found:
            last = query.select("arrived", ["slot", *inputs], last, wanted)
        else:
            grouped = query.select("grouped", ["*"], last, wanted)
            last = self._add_bitmasks(query, grouped, found[1], inputs)
        return rows.add_remaining_columns(query, last, ["slot", *inputs])

    def _add_steps(self, query: Query, rows: Rows, route: Route, columns: list[str]) -> str:
        steps, nowhere = route.steps, route.width
        table = rows.add_source(query, route.starts)
        if rows.has_nodes and any(node.parent for node in route.starts):
            starts = slot_table(self.a, route.starts, nowhere)
            table += f" JOIN {query.add('starts', self.supply(starts))} USING (node)"
            slot = "slot"
        else:
            # Several trees share the splits that one full tree would be allowed.
            splits = accumulate(map(len, steps[: self.case_depth]))
            in_case = sum(reached < 2**self.case_depth for reached in splits)
            cases = [self._case(steps[:in_case], s, nowhere) for s in range(len(route.starts))]
            slot, steps = cases[0], steps[in_case:]
            if rows.has_nodes:
                whens = (f"WHEN {n.number} THEN {cases[i]}" for i, n in enumerate(route.starts))
                slot = f"CASE node {' '.join(whens)} ELSE {self.a.narrow(nowhere, nowhere)} END"
        last = query.select("step0", [f"{slot} AS slot", *columns], table)
        if not steps:
            return last
        return self._add_later_steps(query, last, replace(route, steps=steps), columns)

    def _add_bitmasks(self, query: Query, table: str, masks: Bitmasks, columns: list[str]) -> str:
        a = SqlAlgebra(self.a.dialect)

        def in_group(stride: int, index: Sql) -> Sql:
            is_one_group = len(masks.slots) == BITS
            return index if is_one_group else a.whole(a.column("slot")) * a.constant(stride) + index

        words = (
            a.look_up(words, in_group(CODES, a.column(code_name(feature))))
            for feature, words in masks.words.items()
        )
        word = reduce(a.bit_and, words)
        bit, wanted = str(a.bit_count(Sql("word - 1"))), "WHERE word > 0"
        if a.syntax.is_word_signed:
            bit, wanted = f"CASE WHEN word < 0 THEN {BITS - 1} ELSE {bit} END", "WHERE word <> 0"
        slot = a.look_up(masks.slots, in_group(BITS, Sql(bit)))
        if a.arrays:
            table += f" CROSS JOIN {query.add('bitmasks', self.supply(a.arrays))}"
        query.select("masked", ["*", f"{word} AS word"], table)
        return query.select("arrived", [f"{slot} AS slot", *columns], "masked", wanted)

    def leaf(self, root: GrowingNode) -> str:
        """Which of the root's leaves a row reaches, as one expression.

        The larger child's WHENs join its parent's, so any tree nests at most log2(leaves) deep.
        """
        leaves = root.leaves()
        places = {leaf: self.a.narrow(place, len(leaves)) for place, leaf in enumerate(leaves)}
        sizes = dict.fromkeys(leaves, 1)
        for node in reversed(list(root.preorder())):
            if node.fork:
                sizes[node] = sizes[node.fork.left] + sizes[node.fork.right]

        def case(node: GrowingNode) -> str:
            whens = []
            while fork := node.fork:
                test, nested, node = self._goes_left(fork.rule), fork.left, fork.right
                if sizes[nested] > sizes[node]:
                    test, nested, node = f"NOT ({test})", node, nested
                whens.append(f"WHEN {test} THEN {case(nested)}")
            return f"CASE {' '.join(whens)} ELSE {places[node]} END" if whens else str(places[node])

        return case(root)

    def _case(self, steps: Sequence[Sequence[Branch]], slot: int | None, nowhere: int) -> str:
        if slot is None or not steps:
            return str(self.a.narrow(nowhere if slot is None else slot, nowhere))
        rule, left, right = steps[0][slot]
        if rule is None:
            return self._case(steps[1:], left, nowhere)
        sides = (self._case(steps[1:], side, nowhere) for side in (left, right))
        return "CASE WHEN {} THEN {} ELSE {} END".format(self._goes_left(rule), *sides)

    def _goes_left(self, rule: CutRule | SetRule) -> str:
        code, coding = code_name(rule.feature), self.plan.codings[rule.feature]
        if isinstance(rule, SetRule):
            flags = self.a.cast(self.a.constant(self._flags(rule)), self.a.syntax.flags_type)
            return self.a.syntax.flag_is_set.format(flags=flags, position=code)
        if rule.missing_left or not coding.has_missing:
            return f"{code} <= {rule.last_left}"
        return f"{code} BETWEEN {MISSING + 1} AND {rule.last_left}"

    def _flags(self, rule: SetRule) -> str:
        return "".join("01"[left] for left in rule.sides(self.plan.codings[rule.feature]))

    def _splits(self, branches: Sequence[Branch], nowhere: int) -> SmallTable:
        syntax = self.a.syntax
        slot_type = syntax.integer_holding(nowhere)
        code_type = syntax.integer_holding(max(coding.last_code for coding in self.plan.codings))
        feature_type = syntax.integer_holding(len(self.plan.codings))
        rules = [branch.rule for branch in branches]
        cuts = [rule if isinstance(rule, CutRule) else None for rule in rules]
        flags = [self._flags(rule) if isinstance(rule, SetRule) else None for rule in rules]
        # A branch with no rule leads to one slot, whatever is tested.
        lefts = [branch.left for branch in branches]
        rights = [branch.right if branch.rule else branch.left for branch in branches]
        return {
            "slot": (slot_type, range(len(branches))),
            "tested": (feature_type, [rule.feature if rule else None for rule in rules]),
            "first_left": (code_type, [cut and MISSING + (not cut.missing_left) for cut in cuts]),
            "last_left": (code_type, [cut and cut.last_left for cut in cuts]),
            "flags": (syntax.flags_type, flags),
            "left_slot": (slot_type, [nowhere if slot is None else slot for slot in lefts]),
            "right_slot": (slot_type, [nowhere if slot is None else slot for slot in rights]),
        }

    def _next_slot(self, branches: Sequence[Branch], row: str = "") -> str:
        """From a row of `_splits`, whose columns' names follow the prefix `row`."""
        cuts, sets = (
            sorted({branch.rule.feature for branch in branches if isinstance(branch.rule, kind)})
            for kind in (CutRule, SetRule)
        )
        tests = []
        if cuts:
            tests.append(f"{_tested_code(cuts, row)} BETWEEN {row}first_left AND {row}last_left")
        if sets:
            code = _tested_code(sets, row)
            tests.append(self.a.syntax.flag_is_set.format(flags=f"{row}flags", position=code))
        goes_left = tests[0]
        if cuts and sets:
            goes_left = f"CASE WHEN {row}flags IS NULL THEN {tests[0]} ELSE {tests[1]} END"
        return f"CASE WHEN {goes_left} THEN {row}left_slot ELSE {row}right_slot END"


class JoinRouter(Router):
    """Takes each step by a join to a table of its splits, which costs the same for any number."""

    def is_cheap(self, route: Route, *, from_roots: bool, is_last: bool) -> bool:
        # No later level would gain from the rows that the last pass stored.
        limit = self.case_depth + _MAX_JOINS * is_last if from_roots else _MAX_JOINS
        return len(route.steps) <= limit

    def _add_later_steps(self, query: Query, table: str, route: Route, columns: list[str]) -> str:
        for number, step in enumerate(route.steps, 1):
            splits = query.add(f"splits{number}", self.supply(self._splits(step, route.width)))
            items = [f"{self._next_slot(step)} AS slot", *columns]
            table = query.select(f"step{number}", items, f"{table} JOIN {splits} USING (slot)")
        return table


class FoldRouter(Router):
    """Takes all the steps in one loop over an array of splits, so the plan does not grow.

    It is for an engine whose stored tables keep their plans, which storing rows anew would nest.
    """

    def is_cheap(self, route: Route, *, from_roots: bool, is_last: bool) -> bool:
        return True

    def _add_later_steps(self, query: Query, table: str, route: Route, columns: list[str]) -> str:
        items = [f"{self._folded(route.steps, route.width)} AS slot", *columns]
        return query.select("walked", items, table, f"WHERE slot < {route.width}")

    def _folded(self, steps: Sequence[Sequence[Branch]], nowhere: int) -> str:
        """The slot after these steps. One array holds their branches, and then the wanted slots."""
        a = self.a
        branches: list[Branch] = []
        for step in steps:
            following = len(branches) + len(step)
            for rule, *sides in step:
                branches.append(Branch(rule, *(s if s is None else following + s for s in sides)))
        first_end, last_end = len(branches), len(branches) + nowhere
        branches += [Branch(None, end, None) for end in range(first_end, last_end + 1)]
        splits = self._splits(branches, last_end)
        rows = zip(*(values for _, values in splits.values()), strict=True)
        fields = ", ".join(
            a.syntax.struct_field.format(name=name, type=type_name)
            for name, (type_name, _) in splits.items()
        )
        records = [dict(zip(splits, row, strict=True)) for row in rows]
        array = a.json_array(records, a.syntax.struct_type.format(fields))
        advance = a.element(array, self._next_slot(branches, "branch."))
        last = a.syntax.fold.format(times=len(steps), start=a.element(array, "slot"), step=advance)
        return f"{last}.slot - {first_end}"


def slot_table(a: SqlAlgebra, nodes: Sequence[GrowingNode], width: int) -> SmallTable:
    return {
        "slot": (a.syntax.integer_holding(width), range(len(nodes))),
        "node": (a.int32_type, [node.number for node in nodes]),
    }


def _tested_code(features: Sequence[int], row: str) -> str:
    if len(features) == 1:
        return code_name(features[0])
    middle = len(features) // 2
    low, high = _tested_code(features[:middle], row), _tested_code(features[middle:], row)
    return f"CASE WHEN {row}tested < {features[middle]} THEN {low} ELSE {high} END"
