import math
from xml.etree import ElementTree

import pytest

from sqltree.display.explanation import explain
from sqltree.errors import InputError
from sqltree.model.columns import Feature, Kind, Pair
from sqltree.model.model import Target
from sqltree.model.tree import CategorySplit, ThresholdSplit
from tests.support.engines.scoring import estimator_of
from tests.support.random_models import FEATURES, model_of, probe_table, random_model

LOANS = model_of(
    [Feature("income", Kind.FLOAT), Feature("job", Kind.STRING, categorical=True)],
    [
        ThresholdSplit(0, 10.0, True),
        *(CategorySplit(1, ("a", "b"), True, True), (1.0, 0.0), (1.0, 3.0)),
        (5.0, 0.0),
    ],
    Target("bad", Kind.BOOLEAN, (False, True)),
)


def test_the_steps_lead_to_the_leaf_that_the_engine_finds():
    features = [feature for feature in FEATURES if not feature.kind.has_clock]
    table = probe_table(0, features, rows=150)
    model = random_model(1, features, leaves=40)
    leaves = estimator_of(model).apply(table)
    for record, leaf in zip(table.to_pylist(), leaves, strict=True):
        explanation = explain(model, record)
        steps = explanation.steps
        assert [0, *(step.child for step in steps)] == [*(step.node for step in steps), leaf]
        assert str(explanation).startswith(f"Leaf {leaf} predicts y = ")


def test_a_missing_and_an_unseen_value_come_with_reasons():
    explanation = explain(LOANS, {"income": math.nan, "job": "<new>"})
    first, second = explanation.steps
    assert (first.value, first.condition) == (None, "income <= 10.0 or missing")
    assert (first.rows, first.prediction, first.probability) == (2, True, 0.6)
    assert "missing" in first.reason
    assert (second.value, second.condition) == ("<new>", "job not in {'a', 'b'}")
    assert "never saw" in second.reason
    assert str(explanation).startswith("Leaf 3 predicts bad = true with probability 75.0%")
    assert "'<new>'" in ElementTree.fromstring(explanation._repr_html_()).itertext()


def test_an_ordinary_value_needs_no_reason():
    steps = explain(LOANS, {"income": 3, "job": "a"}).steps
    assert [(step.value, step.condition, step.reason) for step in steps] == [
        (3, "income <= 10.0", None),
        ("a", "job in {'a', 'b'}", None),
    ]


def test_a_pair_shows_its_result():
    columns = [Feature(name, Kind.INTEGER) for name in "ab"]
    pair = Feature("a - b", Kind.FLOAT, pair=Pair(0, "-", 1))
    model = model_of([*columns, pair], [ThresholdSplit(2, 0.5, True), (1.0,), (2.0,)])
    (step,) = explain(model, {"a": 7, "b": 4}).steps
    assert (step.value, step.condition, step.prediction) == (3.0, "a - b > 0.5", 2.0)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"income": 99.0}, "needs column 'job'"),
        ({"income": "high", "job": "a"}, "convert it to a number"),
        ([{"income": 1.0, "job": "a"}], "expected a dict"),
    ],
)
def test_a_bad_record_is_refused(record, message):
    with pytest.raises(InputError, match=message):
        explain(LOANS, record)
