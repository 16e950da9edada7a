"""Every engine meets `training/protocol.py`, as judged by the same work in plain Python."""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from fractions import Fraction
from itertools import combinations, count
from typing import NamedTuple

import pyarrow as pa
import pytest

from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.expr.algebra import Repeated
from sqltree.parameters.settings import Settings
from sqltree.sources import open_source
from sqltree.training.draws import HASH, NUMBER, TAKEN
from sqltree.training.keys import Problem, key_name
from sqltree.training.nodes import CutRule, Fork, GrowingNode, SetRule
from sqltree.training.preparation import prepare
from sqltree.training.protocol import (
    ROW_GROUP,
    ROW_VALUE,
    LeafLimits,
    NodeBatch,
    RowUpdate,
    TreeBatch,
    leaf_name,
    step_name,
)
from sqltree.training.statistics import OUTCOME, UNITS
from sqltree.training.tree.builder import TreeBuilder

COUNT, PRICE, COLOUR = FEATURES = range(3)
SIZE = 120
SETTINGS = Settings(
    criterion="squared_error", max_depth=3, min_samples_category=1, category_smoothing=0.0
)


class Row(NamedTuple):
    values: tuple
    y: int
    """No two rows share it, so it also names the row."""
    weight: int


def make_rows():
    rng = random.Random(0)
    choices = [[None, *range(-3, 9)], [None, -0.5, 0.25, 1.5, 7.0], [None, "b", "g", "r", "w"]]
    return [
        Row(tuple(map(rng.choice, choices)), y, rng.choice([0, 1, 1, 2, 5]))
        for y in rng.sample(range(SIZE), SIZE)
    ]


ROWS = make_rows()
KEPT = [row for row in ROWS if row.weight]
KEYS = [sorted({row.values[feature] for row in KEPT} - {None}) for feature in FEATURES]


def code(row, feature):
    value = row.values[feature]
    return 0 if value is None else 1 + KEYS[feature].index(value)


def goes_left(row, rule):
    tested = code(row, rule.feature)
    if tested == 0:
        return rule.missing_left
    if isinstance(rule, CutRule):
        return tested <= rule.last_left
    return (tested in rule.listed) == rule.listed_left


def leaf_of(row, root):
    node = root
    while node.fork:
        node = node.fork.left if goes_left(row, node.fork.rule) else node.fork.right
    return root.leaves().index(node)


def leaves_by_row(root):
    return {row.y: leaf_of(row, root) for row in KEPT}


def sums_of(rows, plan):
    """The count, the weight, and the weighted target, which is measured from a centre."""
    centre = int(plan.statistics.centre)
    weighted = sum(row.weight * (row.y - centre) for row in rows)
    return len(rows), sum(row.weight for row in rows), weighted


def score(left, right):
    """The greater this is, the less squared error remains."""
    return sum(
        Fraction(sum(row.weight * row.y for row in side) ** 2, sum(row.weight for row in side))
        for side in (left, right)
    )


def divide(feature, left_codes):
    left = [row for row in KEPT if code(row, feature) in left_codes]
    return left, [row for row in KEPT if row not in left]


def every_split(feature):
    """Each set of codes that may go left."""
    present = range(1, len(KEYS[feature]) + 1)
    if feature == COLOUR:
        sets = [{*codes} for size in present for codes in combinations(present, size)]
    else:
        sets = [set(range(1, last + 1)) for last in present]
    return [*sets, *(codes | {0} for codes in sets)]


def make_tree(shape, numbers, parent=None):
    """A shape is None for a leaf, and otherwise a rule and two shapes."""
    node = GrowingNode(next(numbers), (), parent.depth + 1 if parent else 0, parent)
    if shape:
        rule, left, right = shape
        node.fork = Fork(rule, make_tree(left, numbers, node), make_tree(right, numbers, node))
    return node


@pytest.fixture
def problem_and_source():
    features = zip(*(row.values for row in ROWS), strict=True)
    columns = dict(zip(["count", "price", "colour"], map(list, features), strict=True))
    columns |= {"y": [row.y for row in ROWS], "w": [row.weight for row in ROWS]}
    source = open_source(pa.table(columns))
    *features, y, weight = source.fields
    return Problem(tuple(features), frozenset({"colour"}), y, weight), source


@pytest.fixture
def problem(problem_and_source):
    return problem_and_source[0]


@pytest.fixture
def preparer(backend, problem_and_source):
    problem, source = problem_and_source
    with open_engine(backend, Resources(threads=2), source) as engine:
        yield engine.preparer(source, problem, lambda phase, done: None)


@pytest.fixture
def plan(preparer, problem):
    return prepare(preparer, problem, SETTINGS)[1]


@pytest.fixture
def staged(preparer, plan):
    return preparer.stage(plan)


def read_column(staged, name):
    """Each row's value, by its target."""

    def layers(a):
        group, value = a.whole(a.column(OUTCOME)), a.real(a.column(name))
        yield {ROW_GROUP: group, ROW_VALUE: value, "counted": a.constant(1)}

    found = staged.summarize_groups(layers, SIZE)
    assert set(found.sums[0].tolist()) == {1}
    return dict(zip(found.groups.tolist(), found.lowest.tolist(), strict=True))


def route(staged, roots):
    """For each tree, the leaf that one update finds for each row."""
    names = [f"reached{index}" for index in range(len(roots))]

    def layers(a):
        yield {name: a.whole(a.column(leaf_name(index))) for index, name in enumerate(names)}

    staged.update_rows(RowUpdate(layers, [OUTCOME, UNITS, *names], roots))
    return [read_column(staged, name) for name in names]


def sample_of(staged, remainder):
    """One tree, on the rows whose target leaves this remainder when it is divided by 3."""

    def sample(a):
        yield {TAKEN: a.remainder(a.whole(a.column(OUTCOME)), 3) == a.constant(remainder)}

    return TreeBatch(staged.plan, 1, sample)


def grow(staged, problem, remainder):
    builder = TreeBuilder(staged, SETTINGS, problem.features)
    roots = builder.start_trees(sample_of(staged, remainder), [""])
    [grown] = builder.grow(staged.plan, roots, 0.0)
    assert len(grown.root.leaves()) > 4
    return grown.root


def test_the_summary_counts_the_rows_and_their_weights(preparer):
    summary = preparer.summarize()
    assert (summary.rows, summary.positive, summary.kept) == (SIZE, len(KEPT), len(KEPT))
    assert (summary.bad_weights, summary.fractional_weights) == (0, 0)
    assert (summary.lightest, summary.heaviest) == (1, 5)


def test_the_commonest_values_are_counted_in_the_kept_rows(preparer, problem, plan):
    fields = {key_name(feature): problem.features[feature] for feature in (COUNT, COLOUR)}
    found = preparer.count_values(fields, 3, plan.statistics.weighting)
    for feature in (COUNT, COLOUR):
        counts = Counter(row.values[feature] for row in KEPT if row.values[feature] is not None)
        commonest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:3]
        assert found[key_name(feature)] == dict(commonest)


def test_staging_keeps_the_target_and_weight_of_each_row_that_counts(staged):
    assert read_column(staged, UNITS) == {row.y: row.weight for row in KEPT}


def test_staging_ranks_the_values_of_an_ordered_feature(staged):
    expected = {}
    for feature in (COUNT, PRICE):
        assert staged.plan.codings[feature].last_code == len(KEYS[feature])
        expected |= {(feature, rank): key for rank, key in enumerate(KEYS[feature], 1)}
    assert staged.ranked_keys(list(expected)) == expected


def test_sums_are_exact_beyond_what_a_double_holds(staged):
    def addends(a):
        yield {"large": a.whole(a.column(OUTCOME)) * a.constant(2**47) + a.constant(1)}
        yield {"total": a.column("large"), "negative": a.whole(-a.column(UNITS))}

    expected = sum(row.y * 2**47 + 1 for row in KEPT), -sum(row.weight for row in KEPT)
    assert tuple(staged.sum_rows(addends)) == expected


def test_groups_are_summarized_in_order_and_may_leave_rows_out(staged):
    def layers(a):
        weight = a.whole(a.column(UNITS))
        group = a.where(weight == a.constant(2), a.constant(-1), weight)
        yield {ROW_GROUP: group, ROW_VALUE: a.column(OUTCOME), "total": a.whole(a.column(OUTCOME))}

    targets = [[row.y for row in KEPT if row.weight == weight] for weight in (1, 5)]
    found = staged.summarize_groups(layers, 6)
    assert found.groups.tolist() == [1, 5]
    assert found.lowest.tolist() == list(map(min, targets))
    assert found.highest.tolist() == list(map(max, targets))
    assert [sums.tolist() for sums in found.sums] == [list(map(sum, targets))]


def test_rows_that_share_a_hash_are_numbered_in_the_order_of_their_columns(staged):
    staged.number_rows(lambda a: a.remainder(a.whole(a.column(OUTCOME)), 7))
    by_hash = defaultdict(list)
    for row in KEPT:
        by_hash[row.y % 7].append((*(code(row, feature) for feature in FEATURES), row.y))
    numbers = {row[-1]: n for rows in by_hash.values() for n, row in enumerate(sorted(rows), 1)}
    assert read_column(staged, HASH) == {row.y: row.y % 7 for row in KEPT}
    assert read_column(staged, NUMBER) == numbers


def test_the_terms_of_a_layer_see_the_columns_as_they_were_before_it(staged):
    def start(a):
        yield {"first": a.column(OUTCOME) / a.constant(4.0), "second": a.column(UNITS)}

    def swap(a):
        yield {"first": a.column("second"), "second": a.column("first")}

    for layers in (start, swap):
        staged.update_rows(RowUpdate(layers, [OUTCOME, "first", "second"]))
    assert read_column(staged, "first") == {row.y: row.weight for row in KEPT}
    assert read_column(staged, "second") == {row.y: row.y / 4 for row in KEPT}


def test_a_copy_has_the_rows_that_are_taken_and_leaves_the_others_alone(staged, problem):
    rows = [row for row in KEPT if row.y % 3 == 1]
    statistics = staged.plan.statistics
    statistics = replace(statistics, weighting=replace(statistics.weighting, rows=len(rows)))
    plan = replace(staged.plan, statistics=statistics)
    copy = staged.take_rows(sample_of(staged, 1).sample, [OUTCOME, UNITS], plan)
    assert read_column(copy, UNITS) == {row.y: row.weight for row in rows}
    root = grow(copy, problem, 1)
    assert route(copy, [root]) == [{row.y: leaf_of(row, root) for row in rows}]
    copy.close()
    assert route(staged, [root]) == [leaves_by_row(root)]


def test_repeated_layers_see_the_steps_of_each_update(staged, problem):
    layers = Repeated(("add",), lambda a: [{"total": a.column(step_name(0)) + a.column(OUTCOME)}])
    for remainder in range(3):
        root = grow(staged, problem, remainder)
        steps = tuple(leaf / 4 + remainder for leaf in range(len(root.leaves())))
        staged.update_rows(RowUpdate(layers, [OUTCOME, UNITS, "total"], [root], [steps]))
        expected = {y: steps[leaf] + y for y, leaf in leaves_by_row(root).items()}
        assert read_column(staged, "total") == expected


def test_a_root_has_the_sums_and_the_range_of_its_sample(staged):
    rows = [row for row in KEPT if row.y % 3 == 1]
    [root] = staged.start_trees(sample_of(staged, 1))
    assert tuple(root.sums) == sums_of(rows, staged.plan)
    [summary] = staged.target_summaries([root])
    targets, centre = [row.y for row in rows], int(staged.plan.statistics.centre)
    assert (summary.lowest, summary.highest) == (min(targets), max(targets))
    assert tuple(summary.squares) == (sum(row.weight * (row.y - centre) ** 2 for row in rows),)


def test_an_empty_sample_has_no_root(staged):
    assert not staged.start_trees(sample_of(staged, 3))


def test_the_candidates_hold_the_best_allowed_split(staged):
    [root] = staged.start_trees(TreeBatch(staged.plan))
    for feature, min_rows in [(COUNT, 1), (COUNT, 40), (PRICE, 1), (PRICE, 30), (COLOUR, 1)]:
        batch = NodeBatch(1, FEATURES, [root], [], [root], [], 30, 3_000, {root: {feature}})
        [found] = staged.find_candidates(batch, LeafLimits(min_rows, 0.0))[root.number]
        assert found.feature == feature
        in_order = found.order if feature == COLOUR else range(1, len(KEYS[feature]) + 1)
        left_codes = set(in_order[: found.position]) | ({0} if found.missing_left else set())
        left, right = divide(feature, left_codes)
        assert tuple(found.left) == sums_of(left, staged.plan)
        splits = [divide(feature, codes) for codes in every_split(feature)]
        allowed = [sides for sides in splits if min(map(len, sides)) >= min_rows]
        assert (left, right) in allowed
        assert score(left, right) == max(score(*sides) for sides in allowed)


def test_each_leaf_of_a_grown_tree_has_the_sums_of_its_rows(staged, problem):
    root = grow(staged, problem, 0)
    for index, leaf in enumerate(root.leaves()):
        rows = [row for row in KEPT if row.y % 3 == 0 and leaf_of(row, root) == index]
        assert tuple(leaf.sums) == sums_of(rows, staged.plan)


def test_an_update_routes_every_row_through_the_tree_just_grown(staged, problem):
    root = grow(staged, problem, 0)
    for _ in range(2):
        assert route(staged, [root]) == [leaves_by_row(root)]


def test_an_update_follows_a_tree_that_was_pruned_after_it_grew(staged, problem):
    root = grow(staged, problem, 0)
    root.fork.left.fork = root.fork.right.fork = None
    assert route(staged, [root]) == [leaves_by_row(root)]


def test_an_update_routes_through_an_earlier_tree(staged, problem):
    earlier, later = grow(staged, problem, 0), grow(staged, problem, 1)
    assert leaves_by_row(earlier) != leaves_by_row(later)
    assert route(staged, [earlier]) == [leaves_by_row(earlier)]


def test_an_update_routes_through_several_trees(staged, problem):
    first, second, last = (grow(staged, problem, remainder) for remainder in range(3))
    roots = [second, last, first]
    assert route(staged, roots) == list(map(leaves_by_row, roots))


def test_an_update_routes_through_trees_that_grew_elsewhere(staged):
    """Between them they have every kind of rule, and their roots are not node 0."""
    only_missing = CutRule(PRICE, False, len(KEYS[PRICE]), None), None, None
    listed_right = SetRule(COLOUR, True, frozenset({1, 3}), False), None, only_missing
    listed_left = SetRule(COLOUR, False, frozenset({2}), True), None, None
    shapes = [
        (CutRule(COUNT, True, 4, 5), listed_right, listed_left),
        (CutRule(COUNT, False, 9, 10), only_missing, None),
        None,
    ]
    numbers = count(5)
    roots = [make_tree(shape, numbers) for shape in shapes]
    assert route(staged, roots) == list(map(leaves_by_row, roots))


def test_an_update_can_keep_the_column_of_leaves_itself(staged, problem):
    root = grow(staged, problem, 0)
    staged.update_rows(RowUpdate(lambda a: [], [OUTCOME, leaf_name(0)], [root]))
    assert read_column(staged, leaf_name(0)) == leaves_by_row(root)
