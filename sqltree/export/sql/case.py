"""A tree as one CASE expression.

Engines limit how deeply CASE may nest, and one WHEN per leaf is slow. So at each split only the
child that needs less nesting goes under a WHEN, and the other child's WHENs follow in the same
CASE. Nesting then grows only where both children need the same, which is at most log2(leaves).
Where even that is too deep for the engine, the first child's WHENs are spliced in as well, each
behind the condition that leads to it.

A compact CASE is one line. As far as nesting allows, the child that takes missing values goes last,
where NULL arrives without a test.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Protocol, TypeAlias

from sqltree.export.sql.conditions import Conditions, ScoredColumns, with_missing_range
from sqltree.export.sql.date_parts import date_part_column
from sqltree.export.sql.pairs import PairConditions
from sqltree.model.columns import Kind, Value
from sqltree.model.model import Model
from sqltree.model.outputs import Output, OutputKind
from sqltree.model.tree import CategorySplit, Node, Split, ThresholdSplit, Tree
from sqltree.model.values import has_nanoseconds, to_text
from sqltree.sql import limits
from sqltree.sql.dialects import Dialect
from sqltree.sql.quoting import literal


class SplitConditions(Protocol):
    def goes(self, split: Split, *, left: bool, may_be_missing: bool) -> str:
        """The condition for one side of a split."""


FeatureConditions: TypeAlias = Mapping[int, SplitConditions]

_INDENT = "  "
_MAX_COMPACT_NESTING = 24  # above log2(leaves) for any tree, and far below Python's recursion limit
_CALL_SPLITS = 10  # a call of a method of its own compiles to as much as so many splits


def case_expression(model: Model, output: Output, dialect: Dialect, columns: ScoredColumns) -> str:
    """The SQL for an output of one tree. A tree beyond the dialect's limits is refused."""
    if output.reading is OutputKind.CONSTANT:
        return literals(output, dialect)[0]
    assert output.reading is OutputKind.LEAF
    tree, conditions = model.trees[output.index], feature_conditions(model, dialect, columns)
    lines = case_lines(tree, literals(output, dialect), conditions, dialect)
    sql = "\n".join(lines)
    if not limits.fits(sql, dialect):
        sql = "\n".join(line.lstrip() for line in lines)
    limits.check_size(sql, dialect)
    return sql


def case_lines(
    tree: Tree,
    results: Mapping[int, str],
    conditions: FeatureConditions,
    dialect: Dialect,
    *,
    root: int = 0,
    nesting_around: int = 0,
    compact: bool = False,
) -> list[str]:
    """The lines of a CASE, given the SQL of the nodes at which it ends.

    A name may hold line breaks. `nesting_around` is how much of the engine's depth is used up.
    """
    results = merge_equal_results(tree, results, root)
    room = dialect.limits.nesting - nesting_around if dialect.limits.nesting else len(tree.nodes)
    if compact:
        room = min(room, _MAX_COMPACT_NESTING)

    def lines(start: int) -> list[str]:
        writer = _CaseWriter(
            tree, _measure_nesting(tree, start, results), results, conditions, compact
        )
        written = list(writer.lines(start, "", frozenset(), room))
        return [" ".join(line.lstrip() for line in written)] if compact else written

    if limit := dialect.limits.splits_per_method:
        # Each part becomes a method of its own, and the part above treats it as a leaf.
        for cut in choose_cuts(tree, results, root, lambda _: 1, limit, _CALL_SPLITS):
            results[cut] = dialect.own_method.format("\n".join(lines(cut)))
    return lines(root)


def splits_below(tree: Tree, root: int, ends: Mapping[int, object]) -> list[int]:
    """The nodes from `root` down to, but without, the `ends`. A parent precedes its children."""
    found = [] if root in ends else [root]
    for index in found:  # it grows on the way
        node = tree.nodes[index]
        found += [child for child in (node.left, node.right) if child not in ends]
    return found


def merge_equal_results(tree: Tree, results: Mapping[int, str], root: int = 0) -> dict[int, str]:
    """The `results`, and that of each node below which they are all the same."""
    found = dict(results)
    for index in reversed(splits_below(tree, root, results)):
        node = tree.nodes[index]
        if node.left in found and found[node.left] == found.get(node.right):
            found[index] = found[node.left]
    return found


def choose_cuts(
    tree: Tree,
    ends: Mapping[int, object],
    root: int,
    size_of: Callable[[int], float],
    limit: float,
    size_of_cut: float = 0,
) -> list[int]:
    """Where to cut a tree so that the splits of no part exceed a limit, lowest cuts first.

    `size_of` measures a split, and `size_of_cut` is what a part costs the one above it.
    """
    sizes: dict[int, float] = {}
    found = []
    for index in reversed(splits_below(tree, root, ends)):
        node, own = tree.nodes[index], size_of(index)
        below = {child: sizes[child] for child in (node.left, node.right) if child in sizes}
        for child in sorted(below, key=below.__getitem__, reverse=True):
            if own + sum(below.values()) > limit:
                found.append(child)
                below[child] = size_of_cut
        sizes[index] = own + sum(below.values())
    return found


def feature_conditions(model: Model, dialect: Dialect, columns: ScoredColumns) -> FeatureConditions:
    """A writer of conditions for each feature that the model uses, by its index."""
    features = model.features
    conditions: dict[int, SplitConditions] = {}
    for index in model.used_features:
        if pair := features[index].pair:
            sides = [(features[side].kind, columns[side]) for side in pair.columns]
            conditions[index] = PairConditions(pair, sides, dialect)
        elif date_part := features[index].date_part:
            column = date_part_column(date_part, model, columns, dialect)
            conditions[index] = Conditions(Kind.INTEGER, column, dialect)
        else:
            column = with_missing_range(features[index], columns[index], dialect)
            conditions[index] = Conditions(features[index].kind, column, dialect)
    return conditions


def literals(output: Output, dialect: Dialect) -> dict[int, str]:
    """The output's values, all of one type."""
    is_fine = any(has_nanoseconds(value, output.kind) for value in output.values.values())
    values = _on_one_scale(output.values) if output.kind is Kind.DECIMAL else output.values
    return {
        leaf: literal(value, output.kind, dialect, nanoseconds=is_fine)
        for leaf, value in values.items()
    }


def _on_one_scale(values: Mapping[int, Value]) -> Mapping[int, Value]:
    """Decimals padded with zeros, because ClickHouse refuses branches of different scales."""
    scale = max(len(to_text(value, Kind.DECIMAL).partition(".")[2]) for value in values.values())
    return {leaf: Decimal(f"{Decimal(value):.{scale}f}") for leaf, value in values.items()}


def _all_of(conditions: tuple[str, ...]) -> str:
    if len(conditions) == 1:
        return conditions[0]
    return " AND ".join(f"({condition})" for condition in conditions)


def _measure_nesting(tree: Tree, root: int, ends: Mapping[int, object]) -> Counter[int]:
    """How deeply the CASE for each node must nest. It is 0 for the `ends`."""
    nesting: Counter[int] = Counter()
    for index in reversed(splits_below(tree, root, ends)):
        node = tree.nodes[index]
        less, more = sorted((nesting[node.left], nesting[node.right]))
        nesting[index] = max(less + 1, more)
    return nesting


class _CaseWriter:
    def __init__(
        self,
        tree: Tree,
        nesting: Counter[int],
        results: Mapping[int, str],
        conditions: FeatureConditions,
        compact: bool,
    ) -> None:
        self._nodes = tree.nodes
        self._results = results
        self._conditions = conditions
        self._compact = compact
        self._nesting = nesting

    def lines(self, index: int, margin: str, present: frozenset[int], room: int) -> Iterator[str]:
        """A subtree, for rows whose path shows that the features in `present` are not missing.

        It nests at most `room` deep, and recurses once per nested or spliced CASE, not once per
        level of the tree.
        """
        if index in self._results:
            yield margin + self._results[index]
            return
        yield f"{margin}CASE"
        yield from self._branches(index, margin + _INDENT, present, room, ())
        yield f"{margin}END"

    def _branches(
        self, index: int, margin: str, present: frozenset[int], room: int, path: tuple[str, ...]
    ) -> Iterator[str]:
        """The WHENs of a subtree that rows reach when every condition in `path` holds."""
        while index not in self._results:
            node = self._nodes[index]
            split = node.split
            assert split
            may_be_missing = split.feature not in present
            left = self._nests_left(node, split, may_be_missing, room)
            # One child goes under a WHEN, and the loop goes on with the other.
            nested, index = (node.left, node.right) if left else (node.right, node.left)
            conditions = self._conditions[split.feature]
            condition = conditions.goes(split, left=left, may_be_missing=may_be_missing)
            # On the side that missing values do not take, the feature is known to be present.
            nested_present = present
            if split.missing_left == left:
                present = present | {split.feature}
            else:
                nested_present = present | {split.feature}
            deeper = (*path, condition)
            if nested in self._results:
                yield f"{margin}WHEN {_all_of(deeper)} THEN {self._results[nested]}"
            elif self._nesting[nested] < room:
                yield f"{margin}WHEN {_all_of(deeper)} THEN"
                yield from self.lines(nested, margin + _INDENT, nested_present, room - 1)
            else:
                yield from self._branches(nested, margin, nested_present, room, deeper)
        otherwise = f"WHEN {_all_of(path)} THEN" if path else "ELSE"
        yield f"{margin}{otherwise} {self._results[index]}"

    def _nests_left(self, node: Node, split: Split, may_be_missing: bool, room: int) -> bool:
        """Whether it is the left child that goes under a WHEN."""
        left, right = self._nesting[node.left], self._nesting[node.right]
        saves_test = self._compact and may_be_missing and isinstance(split, ThresholdSplit)
        without_missing = right if split.missing_left else left
        if saves_test and without_missing < room:
            return not split.missing_left
        if left != right:
            return left < right
        # With a free choice, the side that reads best: `<=`, `IN` or `IS NULL`.
        if isinstance(split, CategorySplit):
            return split.categories_left
        return isinstance(split, ThresholdSplit)
