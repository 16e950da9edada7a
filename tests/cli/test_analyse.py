"""The commands and flags that validate and explain a model give what the methods give."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import InputError
from tests.support.ensembles import noisy_table

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.SqltreeWarning")

DATA = "data.parquet"
ON_DATA = ("model.json", DATA)


@pytest.fixture
def forest():
    forest = sqltree.RandomForestClassifier(n_estimators=2, max_depth=2, features=["x", "code"])
    forest.fit(DATA, "bad").save("model.json")
    return forest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        (("--groups", "w", "--stratify"), {"groups": "w", "stratify": True}),
        (("--time", "amount"), {"time": "amount"}),
    ],
)
def test_train_splits_by_group_stratum_or_time(invoke, flags, arguments):
    train = ("train", DATA, "--target", "bad", "--out", "model.json", "--max-depth", "1", *flags)
    expected = sqltree.holdout(
        sqltree.DecisionTreeClassifier(max_depth=1), DATA, "bad", **arguments
    )
    assert str(expected) in invoke(*train, "--holdout", "0.2")
    with pytest.raises(InputError, match=f"{flags[0]} needs --holdout, --cv"):
        invoke(*train)


def test_evaluate_and_rules_take_a_label(invoke, forest):
    printed = invoke("evaluate", *ON_DATA, "--label", "0", "--by", "code", "--bands", "2")
    assert printed == f"{forest.evaluate(DATA, label=0, by='code', bands=2)}\n"
    printed = invoke("show", "model.json", "--rules", "--tree", "1", "--label", "0", "--data", DATA)
    assert printed == f"{forest.rules(DATA, label=0, tree=1)}\n"


def test_explain_and_reasons(invoke, forest, table):
    explanation = forest.explain(table.to_pylist()[2], label=0)
    assert invoke("explain", *ON_DATA, "--row", "2", "--label", "0") == f"{explanation}\n"
    with pytest.raises(InputError, match="there is no row 60"):
        invoke("explain", *ON_DATA, "--row", "60")
    invoke("predict", *ON_DATA, "--out", "scored.parquet", "--reasons", "1", "--label", "0")
    greatest = max(explanation.contributions, key=lambda each: each.contribution)
    assert pq.read_table("scored.parquet")["reason_1"][2].as_py() == greatest.feature


@pytest.mark.slow
def test_dependence_drift_and_report(invoke, forest, table):
    dependence = ("dependence", *ON_DATA, "--feature", "code")
    assert (
        json.loads(invoke(*dependence, "--json"))
        == forest.partial_dependence(DATA, "code").to_pylist()
    )
    assert invoke(*dependence, "--sample", "9").splitlines()[-1].startswith("(missing)")

    pq.write_table(table[:30], "old.parquet")
    drift = ("drift", *ON_DATA, "--reference", "old.parquet")
    assert json.loads(invoke(*drift, "--json")) == forest.drift("old.parquet", DATA).to_pylist()
    assert invoke(*drift).splitlines()[1].endswith("large shift")

    invoke("report", *ON_DATA, "--out", "report.html", "--reference", "old.parquet", "--label", "0")
    page = Path("report.html").read_text("utf-8")
    assert all(text in page for text in ("large shift", "are of label 0", "of data.parquet"))


def test_explain_gives_the_contributions_of_exported_sql(invoke):
    rows = noisy_table(300, 2)
    pq.write_table(rows, "noisy.parquet")
    model = sqltree.GradientBoostingClassifier(n_estimators=3).fit(rows, "y")
    model.save("boosted.json")
    record = rows.to_pylist()[0]
    explained = model.explain(record, method="path")
    by_column = dict(
        zip(model.feature_names_in_, model.contributions(rows, method="path")[0], strict=False)
    )
    assert all(each.contribution == by_column[each.feature] for each in explained.contributions)
    assert explained.contributions != model.explain(record).contributions
    assert (
        invoke("explain", "boosted.json", "noisy.parquet", "--method", "path") == f"{explained}\n"
    )
    sqltree.DecisionTreeClassifier(max_depth=1).fit(rows, "y").save("tree.json")
    with pytest.raises(InputError, match="--method is for an ensemble"):
        invoke("explain", "tree.json", "noisy.parquet", "--method", "path")
