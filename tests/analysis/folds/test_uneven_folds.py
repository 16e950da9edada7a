"""Folds that cutting the line of rows would leave empty."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.model_selection import GroupKFold

import sqltree
from sqltree import DecisionTreeClassifier, InputError

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.SqltreeWarning")

UNEVEN = [500, 200, 100, 50, 30, 20]


def table_of(sizes):
    key = np.repeat(range(len(sizes)), sizes)
    return pa.table({"key": key, "x": np.arange(len(key)), "y": key % 2})


def sizes_of(table, backend="duckdb", **arguments):
    tree = DecisionTreeClassifier(max_depth=1, backend=backend)
    return [fold.rows for fold in sqltree.cross_validate(tree, table, "y", **arguments).folds]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "stratify"), [(0, False), (1, False), (2, True)])
def test_six_uneven_groups_give_the_folds_of_group_k_fold(backend, seed, stratify):
    table = table_of(UNEVEN)
    expected = [len(fold) for _, fold in GroupKFold(5).split(table["x"], groups=table["key"])]
    found = sizes_of(table.to_reader(), backend, groups="key", random_state=seed, stratify=stratify)
    assert sorted(found) == sorted(expected)


def test_spark_deals_the_same_folds(spark):
    table, arguments = table_of([90, 3, 2, 2]), {"groups": "key", "stratify": True, "folds": 3}
    assert sizes_of(table, "spark", **arguments) == sizes_of(table, **arguments)


def test_one_huge_group_leaves_the_many_others_to_be_shared():
    sizes = sorted(sizes_of(table_of([9_000] + [1] * 2_000), groups="key"))
    assert sizes == pytest.approx([500, 500, 500, 500, 9_000], abs=5)


@pytest.mark.slow
def test_uneven_times_stay_in_order(backend):
    assert sizes_of(table_of([2, 3, 400, 4, 5, 6]), backend, time="key") == [3, 400, 4, 5, 6]


@pytest.mark.parametrize("stratify", [False, True])
def test_ten_rows_fill_five_folds(stratify):
    table = pa.table({"x": range(10), "y": np.arange(10) // 2})
    assert sizes_of(table, stratify=stratify) == [2] * 5


@pytest.mark.parametrize(
    ("sizes", "arguments", "held_out"),
    [
        ([60, 30], {"groups": "key", "stratify": True}, 30),
        ([500, 20], {"groups": "key", "random_state": 0}, 20),
        ([20, 500], {"groups": "key", "random_state": 0}, 20),
        ([60, 5, 1], {"time": "key"}, 6),
        ([60, 1], {"time": "x", "fraction": 0.01}, 2),
    ],
)
def test_a_holdout_gets_rows(sizes, arguments, held_out):
    tree = DecisionTreeClassifier()
    assert sqltree.holdout(tree, table_of(sizes), "y", **arguments).rows == held_out


def test_fewer_groups_than_folds_are_refused():
    with pytest.raises(InputError, match="too few groups"):
        sizes_of(table_of(UNEVEN[:4]), groups="key")


@pytest.mark.parametrize("role", ["y", "sample_weight", "groups", "time"])
def test_a_column_with_an_empty_name_is_refused(role):
    rows = pa.table({"": [1, 2] * 10, "x": range(20), "y": [0, 1] * 10})
    with pytest.raises(InputError, match="whose name is empty"):
        sqltree.holdout(DecisionTreeClassifier(), rows, **{"y": "y", role: ""})
