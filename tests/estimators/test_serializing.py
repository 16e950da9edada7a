"""Estimators that other tools store, and model files whose parameters were damaged."""

import json
import pickle
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import sqltree

ROWS = pd.DataFrame(
    {
        "income": np.arange(60.0),
        "size": ["S", "M", "L"] * 20,
        "opened": [date(2024, 1, 1) + timedelta(days=day * 7 % 60) for day in range(60)],
    }
)
LABELS = np.where((ROWS["income"] > 30) ^ (ROWS["size"] == "M"), "bad", "good")
ESTIMATORS = [
    sqltree.DecisionTreeClassifier(ordinal_features={"size": ["S", "M", "L"]}),
    sqltree.RandomForestRegressor(n_estimators=2),
    sqltree.GradientBoostingRegressor(n_estimators=2, loss="poisson", min_samples_leaf=5),
]


@pytest.fixture(params=ESTIMATORS, ids=lambda each: type(each).__name__, scope="module")
def model(request):
    is_classifier = isinstance(request.param, sqltree.DecisionTreeClassifier)
    return request.param.fit(ROWS, LABELS if is_classifier else ROWS["income"] % 11)


def test_a_pickle_holds_no_private_class(model):
    content = pickle.dumps(model)
    assert b"sqltree." not in content
    assert pickle.loads(content).model_ == model.model_


def test_skops_gives_back_the_same_model(model):
    skops = pytest.importorskip("skops.io", reason="it needs the extra `tools`")
    loaded = skops.loads(skops.dumps(model), trusted=[type(model)])
    assert loaded.predict(ROWS).tolist() == model.predict(ROWS).tolist()
    assert loaded.to_sql() == model.to_sql()


@pytest.mark.parametrize(
    "damage",
    [
        {"ordinal_features": {"size": [["S"], "M"]}},
        {"ordinal_features": {"size": [{"S": 1}]}},
        {"ordinal_features": {"size": ["S", None]}},
        {"ordinal_features": {"size": ["S", "S"]}},
        {"ordinal_features": {"opened": ["soon"]}},
        {"ordinal_features": {"absent": ["S"]}},
        {"monotonic_cst": {"absent": 1}},
        {"monotonic_cst": [1]},
        {"class_weight": {"bad": [2]}},
        {"pos_label": ["bad"]},
    ],
    ids=str,
)
def test_a_damaged_parameter_is_refused_at_loading(damage, tmp_path):
    sqltree.DecisionTreeClassifier(max_depth=1).fit(ROWS, LABELS).save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    document["parameters"] |= damage
    path.write_text(json.dumps(document))
    with pytest.raises(sqltree.InputError, match="damaged"):
        sqltree.load(path)
