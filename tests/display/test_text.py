import re

import pyarrow as pa
import pytest

import sqltree
from sqltree.display.text import to_text
from sqltree.errors import InputError
from sqltree.model.columns import Feature, Kind
from sqltree.model.model import ESTIMATOR_NAMES, Method, Model, Target
from sqltree.model.tree import CategorySplit, MissingSplit, Node, ThresholdSplit, Tree

AMOUNT = Target("amount", Kind.FLOAT)


def model_of(nodes, name="x", kind=Kind.INTEGER, target=AMOUNT):
    return Model(
        ESTIMATOR_NAMES[Method.TREE, target.task],
        {},
        target,
        (Feature(name, kind),),
        (Tree(tuple(nodes)),),
    )


def stump(split, **feature):
    """The left leaf predicts 1 and the right one 3."""
    root = Node(4, 4.0, (2.0,), 1.25, 0.75, split, left=1, right=2)
    return model_of([root, Node(2, 2.0, (1.0,), 0.5), Node(2, 2.5, (3.0,), 0.5)], **feature)


def chain(depth):
    nodes = []
    for level in range(depth):
        split = ThresholdSplit(0, level, missing_left=False)
        nodes.append(Node(2, 2.0, (0.0,), 1.0, 0.5, split, 2 * level + 1, 2 * level + 2))
        nodes.append(Node(1, 1.0, (0.0,), 0.0))
    return model_of([*nodes, Node(1, 1.0, (0.0,), 0.0)])


def test_each_node_has_its_id_and_statistics():
    _, root, left, right = to_text(stump(ThresholdSplit(0, 7, True))).splitlines()
    assert root.startswith("[0] x <= 7")
    assert root.endswith("rows 4, mean 2, impurity 1.25, gain 0.75")
    assert "[1] predict 1" in left
    assert "weight" not in left
    assert "weight 2.5" in right


@pytest.mark.parametrize(
    ("split", "kind", "test", "passing_leaf"),
    [
        (ThresholdSplit(0, 7, True), Kind.INTEGER, "x <= 7 (missing: yes)", 1),
        (ThresholdSplit(0, 365, False), Kind.DATE, "x <= 1971-01-01 (missing: no)", 1),
        (ThresholdSplit(0, False, False), Kind.BOOLEAN, "x = false (missing: no)", 1),
        (CategorySplit(0, ("a",), True, True), Kind.STRING, "x in {'a'} (missing: yes)", 1),
        (CategorySplit(0, ("a",), False, True), Kind.STRING, "x in {'a'} (missing: no)", 2),
        (CategorySplit(0, (1, 2), False, False), Kind.INTEGER, "x in {1, 2} (missing: yes)", 2),
        (MissingSplit(0), Kind.FLOAT, "x is missing", 2),
    ],
)
def test_yes_leads_to_the_rows_that_pass_the_test(split, kind, test, passing_leaf):
    text = to_text(stump(split, kind=kind))
    assert f"[0] {test}  |" in text
    assert f"yes: [{passing_leaf}]" in text
    assert f"no: [{3 - passing_leaf}]" in text


def test_long_lists_of_categories_are_cut():
    categories = tuple(f"{number:03}" * 100 for number in range(250))
    root = to_text(stump(CategorySplit(0, categories, True, True), kind=Kind.STRING)).split("\n")[1]
    assert "and 244 more}" in root
    assert len(root) < 400


def test_of_many_classes_the_heaviest_are_shown():
    target = Target("digit", Kind.INTEGER, tuple(range(10)))
    text = to_text(model_of([Node(45, 45.0, tuple(map(float, range(10))), 3.0)], target=target))
    assert "predict 9" in text
    assert "{9: 9, 8: 8, 7: 7, 6: 6, 5: 5 and 4 more}" in text


def test_control_characters_are_spelled_out():
    split = CategorySplit(0, ("\x1b[2J",), True, True)
    lines = to_text(stump(split, name="größe\n\u202e", kind=Kind.STRING)).splitlines()
    assert all(line.isprintable() for line in lines)
    assert r"größe\n\u202e in {'\x1b[2J'}" in lines[1]


def test_a_very_deep_tree_is_shown_whole_on_lines_of_bounded_length():
    text = to_text(chain(5_000))
    assert re.findall(r"\[(\d+)]", text) == [str(index) for index in range(10_001)]
    assert max(map(len, text.splitlines())) < 250
    assert "(depth 5000) [10000]" in text


def test_max_depth_shows_the_top_and_marks_the_cut():
    text = to_text(chain(5), max_depth=1)
    assert re.findall(r"\[(\d+)]", text) == ["0", "1", "2"]
    assert text.count("...") == 1


@pytest.mark.parametrize("max_depth", [-1, 1.5, "2", True])
def test_a_bad_max_depth_is_refused(max_depth):
    with pytest.raises(InputError, match="max_depth"):
        to_text(chain(1), max_depth)


def test_yes_is_above_no_whichever_side_it_is():
    table = pa.table({"x": [1.0, 1.0, None], "y": ["present", "present", "missing"]})
    _, test, first, second = sqltree.DecisionTreeClassifier().fit(table, "y").to_text().split("\n")
    assert test.startswith("[0] x is missing")
    assert first.startswith("├─ yes: [2] predict 'missing'")
    assert second.startswith("└─ no: [1] predict 'present'")


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([23.61, 23.63], "23.62"),
        (pa.array([23.61, 23.63], pa.float32()), "23.62"),
        (pa.array([1e-7, 2e-7], pa.float32()), "1.5e-07"),
        ([1_700_000_000.0, 1_700_000_000.001], "1700000000.0005"),
        ([1_048_576.0, 1_048_577.0], "1048576.5"),
    ],
)
def test_thresholds_are_shown_without_noise(values, shown):
    table = pa.table({"x": values, "y": [0, 1]})
    model = sqltree.DecisionTreeClassifier().fit(table, "y")
    assert f"x <= {shown} (" in model.to_text()
    assert model.rules()[1].text == f"x > {shown}"
    assert model.explain(table.to_pylist()[1]).steps[0].condition == f"x > {shown}"


def test_an_explanation_keeps_the_digits_that_decide():
    model = sqltree.DecisionTreeClassifier().fit([[23.61], [23.63]], [0, 1])
    assert model.explain({"x0": 23.62}).steps[0].condition == "x0 > 23.619999999999997"
    assert "23.619999999999997" in model.to_sql()
