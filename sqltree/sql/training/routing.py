"""The CTEs that take staged rows to their nodes.

A route goes down the tree in steps, and a row's `slot` is the position of its node among those of
the current step. The first few steps are one nested CASE, which is the cheapest while each branch
still holds many rows. An engine picks how the later ones are taken: by a `JoinRouter` or a
`FoldRouter`. In a large table, bitmasks take the last steps.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.query import Query, SmallTable, Supply
from sqltree.sql.training.bitmask_routing import add_bitmask_step, find_bitmasks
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
    """Writes a route as SQL. A subclass says how to take the steps that follow the CASE."""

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
        masks = None
        if route.steps and self.plan.statistics.weighting.rows >= _MIN_ROWS_FOR_BITMASKS:
            masks = find_bitmasks(route.steps, self.plan.codings, self.splits_per_lookup)
        is_wanted = f"WHERE slot < {route.width}"
        if masks:
            to_groups = replace(route, steps=route.steps[: masks.first_step])
            table = self._add_steps(query, rows, to_groups, carried)
            grouped = query.select("grouped", ["*"], table, is_wanted)
            arrived = add_bitmask_step(query, grouped, masks, inputs, self.supply)
        else:
            table = self._add_steps(query, rows, route, carried)
            arrived = query.select("arrived", ["slot", *inputs], table, is_wanted)
        return rows.add_remaining_columns(query, arrived, ["slot", *inputs])

    def _add_steps(self, query: Query, rows: Rows, route: Route, columns: list[str]) -> str:
        table = rows.add_source(query, route.starts)
        starts_below_roots = rows.has_nodes and any(node.parent for node in route.starts)
        if starts_below_roots:
            starts = slot_table(self.a, route.starts, route.width)
            table += f" JOIN {query.add('starts', self.supply(starts))} USING (node)"
            slot, taken = "slot", 0
        else:
            taken = self._count_steps_in_case(route)
            first_steps = replace(route, steps=route.steps[:taken])
            slot = self._write_case_from_roots(first_steps, has_nodes=rows.has_nodes)
        table = query.select("step0", [f"{slot} AS slot", *columns], table, self.a.syntax.fence)
        if later := route.steps[taken:]:
            return self._add_later_steps(query, table, replace(route, steps=later), columns)
        return table

    # Steps by a CASE

    def _count_steps_in_case(self, route: Route) -> int:
        """Several trees share the splits that one full tree of `case_depth` levels would have."""
        splits_so_far = accumulate(map(len, route.steps[: self.case_depth]))
        return len([splits for splits in splits_so_far if splits < 2**self.case_depth])

    def _write_case_from_roots(self, route: Route, *, has_nodes: bool) -> str:
        nowhere = route.width
        if not has_nodes:
            return self._write_case(route.steps, 0, nowhere)
        whens = [
            f"WHEN {root.number} THEN {self._write_case(route.steps, slot, nowhere)}"
            for slot, root in enumerate(route.starts)
        ]
        return f"CASE node {' '.join(whens)} ELSE {self.a.narrow(nowhere, nowhere)} END"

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

        def write_case(node: GrowingNode) -> str:
            whens = []
            while node.fork:
                test = self._goes_left(node.fork.rule)
                smaller, larger = node.fork.left, node.fork.right
                if sizes[smaller] > sizes[larger]:
                    test = f"NOT ({test})"
                    smaller, larger = larger, smaller
                whens.append(f"WHEN {test} THEN {write_case(smaller)}")
                node = larger
            return f"CASE {' '.join(whens)} ELSE {places[node]} END" if whens else str(places[node])

        return write_case(root)

    def _write_case(self, steps: Sequence[Sequence[Branch]], slot: int | None, nowhere: int) -> str:
        """The slot after these steps, of a row that is in `slot` before them."""
        if slot is None:
            return str(self.a.narrow(nowhere, nowhere))
        if not steps:
            return str(self.a.narrow(slot, nowhere))
        rule, left, right = steps[0][slot]
        if_left = self._write_case(steps[1:], left, nowhere)
        if rule is None:
            return if_left
        if_right = self._write_case(steps[1:], right, nowhere)
        return f"CASE WHEN {self._goes_left(rule)} THEN {if_left} ELSE {if_right} END"

    def _goes_left(self, rule: CutRule | SetRule) -> str:
        code, coding = code_name(rule.feature), self.plan.codings[rule.feature]
        if isinstance(rule, SetRule):
            flags = self.a.cast(self.a.constant(self._write_flags(rule)), self.a.syntax.flags_type)
            return self.a.syntax.flag_is_set.format(flags=flags, position=code)
        if rule.missing_left or not coding.has_missing:
            return f"{code} <= {rule.last_left}"
        return f"{code} BETWEEN {MISSING + 1} AND {rule.last_left}"

    def _write_flags(self, rule: SetRule) -> str:
        """A digit for each code, which is 1 if it goes left."""
        sides = rule.sides(self.plan.codings[rule.feature])
        return "".join("1" if goes_left else "0" for goes_left in sides)

    # Steps by a table of splits

    def _tabulate_splits(self, branches: Sequence[Branch], nowhere: int) -> SmallTable:
        """A row for each branch. A cut has the range of codes that go left, and a set has flags."""
        syntax = self.a.syntax
        slot_type = syntax.integer_holding(nowhere)
        code_type = syntax.integer_holding(max(coding.last_code for coding in self.plan.codings))
        types = {
            "slot": slot_type,
            "tested": syntax.integer_holding(len(self.plan.codings)),
            "first_left": code_type,
            "last_left": code_type,
            "flags": syntax.flags_type,
            "left_slot": slot_type,
            "right_slot": slot_type,
        }
        rows = []
        for slot, (rule, left, right) in enumerate(branches):
            row: dict[str, int | str] = {"slot": slot}
            if rule is None:
                right = left  # whatever is tested
            elif isinstance(rule, CutRule):
                row["tested"] = rule.feature
                row["first_left"] = MISSING if rule.missing_left else MISSING + 1
                row["last_left"] = rule.last_left
            else:
                row["tested"] = rule.feature
                row["flags"] = self._write_flags(rule)
            row["left_slot"] = nowhere if left is None else left
            row["right_slot"] = nowhere if right is None else right
            rows.append(row)
        return {name: (types[name], [row.get(name) for row in rows]) for name in types}

    def _write_next_slot(self, branches: Sequence[Branch], prefix: str = "") -> str:
        """The slot after one step, by a row of `_tabulate_splits` whose names have this prefix."""
        rules = [branch.rule for branch in branches]
        cut_features = sorted({rule.feature for rule in rules if isinstance(rule, CutRule)})
        set_features = sorted({rule.feature for rule in rules if isinstance(rule, SetRule)})
        tests = []
        if cut_features:
            code = _write_tested_code(cut_features, prefix)
            tests.append(f"{code} BETWEEN {prefix}first_left AND {prefix}last_left")
        if set_features:
            code = _write_tested_code(set_features, prefix)
            tests.append(self.a.syntax.flag_is_set.format(flags=f"{prefix}flags", position=code))
        goes_left = tests[0]
        if cut_features and set_features:
            goes_left = f"CASE WHEN {prefix}flags IS NULL THEN {tests[0]} ELSE {tests[1]} END"
        return f"CASE WHEN {goes_left} THEN {prefix}left_slot ELSE {prefix}right_slot END"


class JoinRouter(Router):
    """Takes each step by a join to a table of its splits, which costs the same for any number."""

    def is_cheap(self, route: Route, *, from_roots: bool, is_last: bool) -> bool:
        if not from_roots:
            return len(route.steps) <= _MAX_JOINS
        # No later level would gain from rows that the last pass stored, so it may join instead.
        joins = _MAX_JOINS if is_last else 0
        return len(route.steps) <= self.case_depth + joins

    def _add_later_steps(self, query: Query, table: str, route: Route, columns: list[str]) -> str:
        for number, step in enumerate(route.steps, 1):
            supplied = self.supply(self._tabulate_splits(step, route.width))
            splits = query.add(f"splits{number}", supplied)
            items = [f"{self._write_next_slot(step)} AS slot", *columns]
            table = query.select(f"step{number}", items, f"{table} JOIN {splits} USING (slot)")
        return table


class FoldRouter(Router):
    """Takes all the steps in one loop over an array of splits, so the plan does not grow.

    It is for an engine whose stored tables keep their plans, which storing rows anew would nest.
    """

    def is_cheap(self, route: Route, *, from_roots: bool, is_last: bool) -> bool:
        return True

    def _add_later_steps(self, query: Query, table: str, route: Route, columns: list[str]) -> str:
        items = [f"{self._write_fold(route.steps, route.width)} AS slot", *columns]
        return query.select("walked", items, table, f"WHERE slot < {route.width}")

    def _write_fold(self, steps: Sequence[Sequence[Branch]], nowhere: int) -> str:
        """The slot after these steps. One array holds their branches, and then the wanted slots."""
        a = self.a
        branches: list[Branch] = []
        for step in steps:
            next_step = len(branches) + len(step)  # where its branches will start
            for rule, left, right in step:
                left = None if left is None else next_step + left
                right = None if right is None else next_step + right
                branches.append(Branch(rule, left, right))
        first_end = len(branches)
        last_end = first_end + nowhere
        branches += [Branch(None, end, None) for end in range(first_end, last_end + 1)]
        splits = self._tabulate_splits(branches, last_end)
        rows = zip(*(values for _, values in splits.values()), strict=True)
        fields = ", ".join(
            a.syntax.struct_field.format(name=name, type=type_name)
            for name, (type_name, _) in splits.items()
        )
        records = [dict(zip(splits, row, strict=True)) for row in rows]
        array = a.json_array(records, a.syntax.struct_type.format(fields))
        advance = a.element(array, self._write_next_slot(branches, "branch."))
        last = a.syntax.fold.format(times=len(steps), start=a.element(array, "slot"), step=advance)
        return f"{last}.slot - {first_end}"


def slot_table(a: SqlAlgebra, nodes: Sequence[GrowingNode], width: int) -> SmallTable:
    """Each node's number beside its slot, in a type that holds `width`."""
    return {
        "slot": (a.syntax.integer_holding(width), range(len(nodes))),
        "node": (a.int32_type, [node.number for node in nodes]),
    }


def _write_tested_code(features: Sequence[int], prefix: str) -> str:
    """The code of the feature that the column `tested` names, by a binary search among these."""
    if len(features) == 1:
        return code_name(features[0])
    middle = len(features) // 2
    low = _write_tested_code(features[:middle], prefix)
    high = _write_tested_code(features[middle:], prefix)
    return f"CASE WHEN {prefix}tested < {features[middle]} THEN {low} ELSE {high} END"
