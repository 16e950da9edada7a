import dataclasses
import datetime
import math
from xml.etree import ElementTree

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree.display.rules import rule_table
from sqltree.errors import InputError
from sqltree.model.columns import Feature, Kind, Pair
from sqltree.model.model import Target
from sqltree.model.tree import CategorySplit, MissingSplit, ThresholdSplit
from tests.support.engines.scoring import estimator_of
from tests.support.random_models import leaves_of, model_of, probe_table, random_model

X = Feature("x", Kind.FLOAT)
JOB = Feature("job", Kind.STRING, categorical=True)
LEAF = (1.0,)
COLUMNS = (
    X,
    JOB,
    Feature('n "o"', Kind.INTEGER),
    Feature("code", Kind.INTEGER, categorical=True),
    Feature("flag", Kind.BOOLEAN),
    Feature("at", Kind.TIMESTAMP),
)
FEATURES = (*COLUMNS, Feature("x - n", Kind.FLOAT, pair=Pair(0, "-", 2)))


def texts(features, preorder):
    return [rule.text for rule in rule_table(model_of(features, preorder))]


def test_thresholds_on_one_feature_become_a_range():
    splits = [
        ThresholdSplit(0, 9.0, True),
        ThresholdSplit(0, 5.0, True),
        ThresholdSplit(0, 2.0, False),
    ]
    assert texts([X], [*splits, *[LEAF] * 4]) == [
        "x <= 2.0",
        "2.0 < x <= 5.0 or missing",
        "5.0 < x <= 9.0",
        "x > 9.0",
    ]


def test_category_tests_become_one_set():
    preorder = [
        CategorySplit(0, ("a", "b", "c"), True, False),
        *(CategorySplit(0, ("b",), True, True), LEAF, LEAF),
        *(CategorySplit(0, ("d",), False, True), LEAF, LEAF),
    ]
    assert texts([JOB], preorder) == [
        "job = 'b'",
        "job in {'a', 'c'}",
        "job not in {'a', 'b', 'c', 'd'} or missing",
        "job = 'd'",
    ]


def test_missing_values_are_stated():
    flag = Feature("flag", Kind.BOOLEAN)
    preorder = [ThresholdSplit(1, False, True), MissingSplit(0), LEAF, LEAF, LEAF]
    assert texts([X, flag], preorder) == [
        "(flag = false or missing) and x is present",
        "(flag = false or missing) and x is missing",
        "flag = true",
    ]


def test_a_tree_of_one_leaf_has_one_rule_for_every_row():
    (rule,) = rule_table(model_of([X], [LEAF]))
    assert (rule.text, rule.where(), rule.where(dialect="sqlserver")) == (
        "every row",
        "TRUE",
        "1 = 1",
    )


def test_a_very_deep_tree_has_short_rules():
    chain = [item for level in range(3000) for item in (ThresholdSplit(0, level, False), LEAF)]
    assert texts([Feature("n", Kind.INTEGER)], [*chain, LEAF])[-2] == "2998 < n <= 2999"


def test_each_where_clause_selects_exactly_its_leaf(engine):
    held = engine.load_numbered(
        "ruled", probe_table(0, COLUMNS, rows=min(engine.max_rows or 300, 300))
    )
    # Few features make the paths test the same one again and again.
    groups = [FEATURES, FEATURES, *([feature] for feature in COLUMNS[:4])]
    # These take seconds to plan each query.
    if is_slow := engine.dialect in ("spark", "trino", "bigquery"):
        groups = [FEATURES, [X]]
    for seed, features in enumerate(groups):
        model = random_model(seed, features, leaves=16 if len(features) > 1 and not is_slow else 5)
        queries = (
            f"SELECT row_id, {rule.leaf} AS leaf FROM ruled "
            f"WHERE {rule.where(dialect=engine.dialect)}"
            for rule in rule_table(model)
        )
        found = sorted(map(tuple, engine.run(" UNION ALL ".join(queries))))
        assert found == list(enumerate(estimator_of(model).apply(held).tolist()))


def test_nan_that_a_parquet_file_hides_is_selected_as_missing(tmp_path):
    table = pa.table({"x": [2.0, 3.0, math.nan]})
    pq.write_table(table, path := tmp_path / "nan.parquet")
    for seed in range(20):
        model = random_model(seed, [X], leaves=4)
        leaves = leaves_of(model, table.to_pylist())
        for rule in rule_table(model):
            rows = duckdb.sql(f"SELECT x FROM '{path}' WHERE {rule.where()}").fetchall()
            assert len(rows) == leaves.count(rule.leaf)


def test_a_where_clause_can_be_qualified_renamed_and_joined_to_another():
    rule = rule_table(model_of([X], [ThresholdSplit(0, 1.0, True), LEAF, LEAF]))[0]
    where = rule.where(alias="t", column_names={"x": "v"})
    rows = "(VALUES (0e0, 1), (NULL, 2), (NULL, 3), (5e0, 4)) t(v, id), (VALUES (9)) u(v)"
    assert duckdb.sql(f"SELECT id FROM {rows} WHERE {where} AND id > 2").fetchall() == [(3,)]
    with pytest.raises(InputError, match="dialect 'oracle' is not known"):
        rule.where(dialect="oracle")


def test_a_rule_holds_what_its_leaf_saw():
    target = Target("due", Kind.DATE, (0, 1))
    table = rule_table(model_of([X], [MissingSplit(0), (1.0, 3.0), (2.0, 0.0)], target))
    assert table.to_arrow().to_pylist()[0] == {
        "leaf": 1,
        "text": "x is present",
        "rows": 1,
        "weight": 4.0,
        "prediction": datetime.date(1970, 1, 2),
        "probability": 0.75,
    }
    assert table[0].probabilities == (0.25, 0.75)
    assert list(table[::-1]) == [table[1], table[0]]
    assert " ".join(str(table).splitlines()[2].split()) == "1 1 4 1970-01-02 75.0% x is present"
    with pytest.raises(dataclasses.FrozenInstanceError):
        table[0].leaf = 2


@pytest.mark.parametrize(
    ("kind", "label"), [(Kind.INTEGER, 2**70), (Kind.TIME, 1001), (Kind.TIMESTAMPTZ, 1001)]
)
def test_arrow_keeps_every_digit_of_a_label(kind, label):
    table = rule_table(model_of([X], [(1.0, 2.0)], Target("y", kind, (0, label)))).to_arrow()
    (found,) = table["prediction"]
    assert (found.value if kind.has_clock else found.as_py()) == label


def test_names_stay_text_in_html_and_in_a_terminal():
    name = "<b>$a$</b>\x1b"
    table = rule_table(model_of([Feature(name, Kind.FLOAT)], [MissingSplit(0), LEAF, LEAF]))
    cells = [
        "".join(td.itertext()) for td in ElementTree.fromstring(table._repr_html_()).iter("td")
    ]
    assert r"<b>$a$</b>\x1b is missing" in cells
    assert "\x1b" not in str(table)


def test_a_long_table_is_previewed_but_printed_whole():
    table = rule_table(random_model(0, [X], leaves=80))
    assert "The first 50 of 80 rules" in repr(table)
    assert table._repr_html_().count("<tr>") == 51
    assert len(str(table).splitlines()) == 82


RANDOM = np.random.default_rng(0)
DEBT, AGE = RANDOM.random((2, 600))
LOANS = pa.table(
    {
        "debt": pa.array(DEBT, mask=np.arange(600) % 3 == 0),
        "age": AGE,
        "w": RANDOM.uniform(1, 2, 600),
        "y": np.where(RANDOM.random(600) < (DEBT > 0.5) * 0.5 + (AGE > 0.5) * 0.3, "bad", "good"),
    }
)


def loan_tree(**parameters):
    tree = sqltree.DecisionTreeClassifier(max_depth=2, exclude=["w"], **parameters)
    return tree.fit(LOANS, "y")


def test_a_missing_route_is_marked_exactly_where_training_rows_took_it(backend, tmp_path):
    loan_tree(backend=backend).save(tmp_path / "model.json")
    tree = sqltree.load(tmp_path / "model.json")
    with_missing = set(tree.apply(LOANS.filter(LOANS["debt"].is_null())))
    rules = [rule for rule in tree.rules() if "debt" in rule.text]
    assert {rule.leaf in with_missing for rule in rules} == {False, True}
    assert all(rule.text.count("missing") == (rule.leaf in with_missing) for rule in rules)
    assert any("age" in rule.text for rule in rules)


def test_every_rule_shows_one_labels_probability():
    tree = loan_tree()
    rules = tree.rules(label="bad")
    assert {rule.prediction for rule in rules} == {"bad", "good"}
    assert [rule.probability for rule in rules] == [rule.probabilities[0] for rule in rules]
    assert (rules.label, "P('bad')" in str(rules)) == ("bad", True)
    assert "P('good')" in str(tree.rules())
    assert [rule.probability for rule in tree.rules()] == [max(r.probabilities) for r in rules]


@pytest.mark.parametrize("class_weight", ["balanced", {"bad": 7}])
def test_the_real_rate_has_the_class_weights_taken_out(class_weight, tmp_path):
    loan_tree(class_weight=class_weight).save(tmp_path / "model.json")
    tree = sqltree.load(tmp_path / "model.json")
    leaves, is_bad = tree.apply(LOANS), LOANS["y"].to_numpy() == "bad"
    rules = tree.rules(label="bad")
    assert [rule.rate for rule in rules] == pytest.approx(
        [is_bad[leaves == r.leaf].mean() for r in rules]
    )
    assert "real rate" in str(rules)


def test_rules_are_measured_on_other_rows(backend):
    tree, rows = loan_tree().set_params(backend=backend), LOANS.filter(AGE > 0.8)
    leaves, w, is_bad = tree.apply(rows), rows["w"].to_numpy(), rows["y"].to_numpy() == "bad"
    found = tree.rules(rows.to_reader(), sample_weight="w", label="bad").to_arrow().to_pylist()
    assert {rule["rate"] is None for rule in found} == {False, True}
    for rule in found:
        there = leaves == rule["leaf"]
        rate = np.average(is_bad[there], weights=w[there]) if there.any() else None
        assert (rule["share"], rule["rate"]) == pytest.approx((w[there].sum() / w.sum(), rate))
    unlabelled = tree.rules(rows.drop_columns("y"))
    assert [(r.share, r.rate) for r in unlabelled] == [
        ((leaves == r.leaf).mean(), None) for r in unlabelled
    ]


def test_a_forests_regression_tree_is_measured_too():
    forest = sqltree.RandomForestRegressor(n_estimators=2, max_depth=1, features=["debt"])
    leaves = forest.fit(LOANS, "age").apply(LOANS)[:, 1]
    rules = forest.rules(LOANS, tree=1)
    assert [rule.rate for rule in rules] == pytest.approx(
        [AGE[leaves == r.leaf].mean() for r in rules]
    )
