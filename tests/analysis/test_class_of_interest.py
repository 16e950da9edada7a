"""Every result is about the class of interest, says so, and can be had at any threshold."""

import json

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import sqltree
from sqltree import InputError

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.SqltreeWarning")

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=600), RNG.uniform(0.5, 2, 600)
IS_BAD = RNG.random(600) < 0.25 / (1 + np.exp(1 - 2 * X))
TABLE = pa.table({"x": X, "w": W, "y": np.where(IS_BAD, "bad", "good")})
SMALL = {"features": ["x"], "max_depth": 2, "min_samples_leaf": 50}
MODELS = {
    "tree": lambda **more: sqltree.DecisionTreeClassifier(**SMALL, **more),
    "forest": lambda **more: sqltree.RandomForestClassifier(n_estimators=3, **SMALL, **more),
    "boosting": lambda **more: sqltree.GradientBoostingClassifier(n_estimators=5, **SMALL, **more),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_figures_at_a_threshold_are_scikit_learns(name, backend):
    model = MODELS[name](backend=backend).fit(TABLE, "y")
    shares, weighted = model.predict_proba(TABLE)[:, 0], {"sample_weight": W}
    # At one of the probabilities themselves, the rows that have it are not flagged.
    for threshold in (0.08, np.sort(shares)[300]):
        found = model.evaluate(TABLE, sample_weight="w", label="bad", threshold=threshold)
        flagged = shares > threshold
        expected = {
            "precision": metrics.precision_score(IS_BAD, flagged, **weighted),
            "recall": metrics.recall_score(IS_BAD, flagged, **weighted),
            "accuracy": metrics.accuracy_score(IS_BAD, flagged, **weighted),
            "average_precision": metrics.average_precision_score(IS_BAD, shares, **weighted),
            "threshold": threshold,
        }
        assert found.recall > 0
        assert {name: found.to_dict()[name] for name in expected} == pytest.approx(expected)
        assert f"above {threshold:g}" in str(found)


def test_the_constant_and_the_groups_are_judged_at_the_threshold_too():
    model = MODELS["tree"](pos_label="bad").fit(TABLE, "y")
    found = model.evaluate(TABLE, threshold=0.001, by=X > 0)
    assert (found.baseline.recall, found.groups[True].recall) == (1, 1)
    rates = found.baseline.precision, found.baseline.average_precision
    assert rates == pytest.approx([IS_BAD.mean()] * 2)


def test_a_threshold_is_refused_until_the_class_is_clear(tmp_path):
    model = MODELS["tree"]().fit(TABLE, "y")
    with pytest.raises(InputError, match="pos_label='bad'"):
        model.evaluate(TABLE, threshold=0.08)
    with pytest.raises(InputError, match="pos_label='bad'"):
        model.report(TABLE, tmp_path / "report.html", threshold=0.08)


def test_a_label_that_was_never_seen_leaves_the_class_of_interest_alone():
    model = MODELS["tree"]().fit(TABLE, IS_BAD.astype(int))
    y = np.where(np.arange(600) < 5, 2, IS_BAD)
    found = model.evaluate(TABLE, y)
    assert found.label == 1
    assert found.auc == pytest.approx(
        metrics.roc_auc_score(y == 1, model.predict_proba(TABLE)[:, 1])
    )


def test_cross_validation_names_the_class_and_has_its_average_precision():
    found = sqltree.cross_validate(MODELS["tree"](pos_label="bad"), TABLE, "y", folds=2)
    assert found.label == json.loads(json.dumps(found.to_dict()))["label"] == "bad"
    assert "of label bad" in str(found)
    assert IS_BAD.mean() < found.mean["average_precision"] < 0.5


def test_rules_dependence_drift_and_pictures_are_about_pos_label():
    tree = MODELS["tree"](pos_label="bad").fit(TABLE, "y")
    assert "label='bad'" in repr(tree.evaluate(TABLE))
    assert tree.evaluate(TABLE, label="good").label == "good"
    rules = tree.rules()
    assert {(rule.label, rule.probability == rule.probabilities[0]) for rule in rules} == {
        ("bad", True)
    }
    assert set(rules.to_arrow()["label"].to_pylist()) == {"bad"}
    first = tree.partial_dependence(TABLE, "x").to_pylist()[0]
    share = tree.predict_proba({"x": first["value"]})[0, 0]
    assert (first["label"], first["prediction"]) == ("bad", pytest.approx(share))
    assert tree.drift(TABLE, TABLE)["label"].to_pylist() == [None, "bad"]
    assert "class of interest 'bad'" in tree.to_text()
    assert "class of interest 'bad'" in tree.to_dot()


def test_boosted_trees_are_written_as_the_log_odds_of_pos_label():
    model = MODELS["boosting"](pos_label="bad").fit(TABLE, "y")
    _, baseline, _, title, *_ = model.to_text().splitlines()
    log_odds = np.log(IS_BAD.sum() / (~IS_BAD).sum())
    assert float(baseline.split()[1]) == pytest.approx(log_odds, rel=1e-4)
    assert title == "tree 0, for class 'bad'"
