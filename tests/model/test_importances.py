import numpy as np
import pytest
import sklearn.tree

import sqltree
from sqltree.model.columns import Feature, Kind, Pair
from sqltree.model.importances import column_importances, feature_importances
from sqltree.model.tree import ThresholdSplit
from tests.support.random_models import model_of


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_they_are_those_of_scikit_learn(criterion):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 200, (2000, 5)).astype(float)
    y, name = X @ [3, 2, 1, 0, 0] + rng.normal(0, 60, len(X)), "DecisionTreeRegressor"
    if criterion != "squared_error":
        y, name = np.digitize(y, [450, 750]), "DecisionTreeClassifier"
    weights = rng.integers(1, 5, len(X))
    ours, theirs = (
        getattr(library, name)(criterion=criterion, max_depth=4, min_samples_leaf=40)
        for library in (sqltree, sklearn.tree)
    )
    expected = theirs.fit(X, y, sample_weight=weights).feature_importances_
    found = column_importances(ours.fit(X, y, sample_weight=weights).model_)
    assert found == pytest.approx(expected, abs=1e-9)


def test_the_columns_of_a_pair_share_its_gain():
    columns = [Feature(name, Kind.FLOAT) for name in "abc"]
    pair = Feature("a - c", Kind.FLOAT, pair=Pair(0, "-", 2))
    # Equal gains, on weights of 3 and 2.
    splits = [ThresholdSplit(3, 0.0, True), ThresholdSplit(0, 0.0, True)]
    model = model_of([*columns, pair], [*splits, (1.0,), (2.0,), (3.0,)])
    assert feature_importances(model) == pytest.approx([0.4, 0, 0, 0.6])
    assert column_importances(model) == pytest.approx([0.7, 0, 0.3])


def test_without_a_split_all_are_zero():
    assert column_importances(model_of([Feature("a", Kind.FLOAT)], [(1.0,)])) == [0.0]
