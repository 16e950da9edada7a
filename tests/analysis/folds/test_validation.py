"""Holdouts, cross-validation and the choice of alpha."""

import json

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree import DecisionTreeClassifier, DecisionTreeRegressor, InputError, SqltreeWarning
from sqltree.analysis.folds.pruning_curve import candidate_alphas, trace_pruning
from sqltree.analysis.metrics.evaluate import compute_totals
from tests.analysis.folds.test_assignment import KINDS, drawn


def small(target="two", **parameters):
    kind = DecisionTreeRegressor if target == "amount" else DecisionTreeClassifier
    return kind(**{"max_depth": 3, "features": ["a", "b"]} | parameters)


@pytest.mark.slow
def test_a_holdout_is_a_fit_on_some_rows_and_an_evaluation_on_the_others(backend):
    """Each row has its own label, so the model's classes say which rows it saw."""
    table = pa.table({"x": np.arange(100) % 7, "id": np.arange(100)})
    tree = DecisionTreeClassifier(max_depth=2, backend=backend)
    found = sqltree.holdout(tree, table.to_reader(30), "id", fraction=0.3)
    seen = np.isin(np.arange(100), tree.classes_)
    assert found.rows == 100 - seen.sum() == pytest.approx(30, abs=12)
    assert found == tree.evaluate(table.filter(~seen))
    assert tree.model_ == DecisionTreeClassifier(max_depth=2).fit(table.filter(seen), "id").model_


def test_every_kind_of_column_survives_the_folds():
    table = drawn(KINDS, labels=2).append_column("empty", pa.nulls(2_000))
    table = table.append_column("fold", pa.array([[1]] * 2_000))
    trees = [DecisionTreeClassifier(max_depth=4, backend=name) for name in ("duckdb", "polars")]
    with pytest.warns(SqltreeWarning, match="skipped columns") as warned:
        first, second = (sqltree.holdout(tree, table, "y") for tree in trees)
    skips = sum("skipped columns" in str(each.message) for each in warned)
    assert (first, trees[0].model_, skips) == (second, trees[1].model_, 2)
    direct = DecisionTreeClassifier(max_depth=1, exclude=["fold"]).fit(table, "y")
    assert trees[0].model_.features == direct.model_.features


def test_arrays_leave_the_estimator_as_their_fit_would(table):
    X, y = np.column_stack([table["a"], table["b"]]), table["two"].to_numpy()
    tree = DecisionTreeClassifier(max_depth=2, exclude=["x1"])
    found = sqltree.holdout(tree, X, y)
    assert tree.model_.target.name is None
    assert len(tree.predict(X)) == 600
    named = pa.table({"target": y, "x0": X[:, 0], "x1": X[:, 1]})
    assert found == sqltree.holdout(tree, named, "target")


@pytest.mark.slow
def test_folds_cover_the_rows_once_and_leave_nothing_behind(table, backend, tmp_path):
    tree = small(backend=backend, temp_directory=tmp_path)
    found = sqltree.cross_validate(tree, table, "two", folds=3, sample_weight="weight")
    assert found.rows == 600
    weights = sum(np.sum(fold.confusion_matrix) for fold in found.folds)
    assert weights == pytest.approx(table["weight"].to_numpy().sum())
    areas = [fold.auc for fold in found.folds]
    assert (found.mean["auc"], found.std["auc"]) == pytest.approx((np.mean(areas), np.std(areas)))
    assert f"{found.score:.4f}" in str(found)
    assert len(json.loads(json.dumps(found.to_dict()))["folds"]) == 3
    assert not hasattr(tree, "model_")
    assert not list(tmp_path.iterdir())


def test_folds_follow_the_seed_and_the_columns_that_are_used(table):
    def labels(tree, seed, data=table):
        found = sqltree.holdout(tree, data, "four", random_state=seed)
        return np.sum(found.confusion_matrix, axis=1).tolist()

    assert labels(small(), 1) == labels(small().set_params(max_depth=1), 1) != labels(small(), 2)
    assert labels(small(features=["b"]), 1) == labels(
        small(features=None), 1, table.select(["b", "four"])
    )


@pytest.mark.slow
def test_skipped_rows_are_counted_once(table, backend):
    y = pa.array(table["two"].to_numpy(), mask=np.arange(600) < 40)
    table = table.select(["a", "b"]).append_column("y", y)
    with pytest.warns(SqltreeWarning, match="in 40 of 600 rows") as warned:
        found = sqltree.cross_validate(small(backend=backend), table, "y", folds=2)
    assert (found.rows, sum("of 600 rows" in str(each.message) for each in warned)) == (560, 1)


def test_each_alpha_of_a_regression_scores_as_if_it_were_cross_validated(table):
    given, target = {"folds": 2, "sample_weight": "weight"}, "amount"
    tree = small(target, max_depth=5, ccp_alpha=9.0, backend="polars")
    choice = sqltree.choose_ccp_alpha(tree, table, target, **given)
    assert (tree.ccp_alpha, hasattr(tree, "model_")) == (9.0, False)
    assert choice.score == pytest.approx(max(choice.scores))
    assert choice.score > max(choice.scores[0], choice.scores[-1])
    assert choice.leaves[-1] == 1
    for index in (0, len(choice.alphas) // 2, choice.alphas.index(choice.alpha), -1):
        tree.set_params(ccp_alpha=choice.alphas[index])
        expected = sqltree.cross_validate(tree, table, target, **given)
        assert choice.scores[index] == pytest.approx(expected.score, abs=1e-12)
    assert str(choice).count("chosen") == 1
    assert json.loads(json.dumps(choice.to_dict()))["alpha"] == choice.alpha


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_each_alpha_of_a_classifier_scores_its_brier_skill(table, class_weight):
    metrics = pytest.importorskip("sklearn.metrics")
    tree = small("four", max_depth=5, class_weight=class_weight).fit(table[:400], "four", "weight")
    held_out = table[400:]
    labels, weights = np.array(held_out["four"]), held_out["weight"].to_numpy().astype(float)
    [root] = tree.pruned(9.0).predict_proba(held_out[:1])
    for label, share in zip(tree.classes_, root, strict=True):
        weights[labels == label] *= share / weights[labels == label].sum()

    def brier(alpha):
        shares = tree.pruned(alpha).predict_proba(held_out)
        return metrics.brier_score_loss(labels, shares, sample_weight=weights)

    curve = trace_pruning(
        tree.model_.trees[0], compute_totals(tree._analysis, held_out, "four", "weight")
    )
    alphas = candidate_alphas([curve])[::4]
    assert curve.scores_at(alphas) == pytest.approx(
        [1 - brier(alpha) / brier(9.0) for alpha in alphas]
    )


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_pruning_keeps_the_split_of_a_class_that_wins_no_leaf(class_weight):
    random = np.random.default_rng(0)
    X = random.random((3_000, 3))
    y = random.random(3_000) < np.where(X[:, 0] > 0.8, 0.3, 0.01)
    tree = DecisionTreeClassifier(max_depth=6, class_weight=class_weight)
    choice = sqltree.choose_ccp_alpha(tree, X, y, folds=3)
    assert tree.fit(X, y).pruned(choice.alpha).get_n_leaves() == 2
    assert "Brier skill" in str(choice)


def test_trees_without_a_split_need_no_alpha():
    choice = sqltree.choose_ccp_alpha(DecisionTreeRegressor(), [[1]] * 40, range(40), folds=2)
    assert (choice.alpha, choice.alphas) == (0, (0,))
    assert "chosen" in str(choice)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("holdout", {"fraction": 20}, "fraction must be"),
        ("holdout", {"fraction": "0.2"}, "fraction must be"),
        ("holdout", {"fraction": 1e-6}, "one got 0"),
        ("holdout", {"random_state": None}, "random_state must be"),
        ("holdout", {"sample_weight": "a"}, "negative"),
        ("cross_validate", {"folds": 1}, "folds must be"),
        ("choose_ccp_alpha", {"folds": 2.5}, "folds must be"),
    ],
)
def test_bad_input_is_refused(table, backend, function, arguments, message):
    tree = small(features=["b"], backend=backend)
    with pytest.raises(InputError, match=message):
        getattr(sqltree, function)(tree, table, "two", **arguments)
    assert not hasattr(tree, "model_")


def test_an_empty_table_and_a_foreign_estimator_are_refused(table, backend):
    with pytest.raises(InputError, match="no rows"):
        sqltree.holdout(small(backend=backend), table[:0], "two")
    with pytest.raises(InputError, match="one of sqltree's"):
        sqltree.choose_ccp_alpha(DecisionTreeClassifier, table, "two")


@pytest.mark.parametrize("function", [sqltree.holdout, sqltree.choose_ccp_alpha])
def test_a_class_is_refused_in_place_of_an_estimator(table, function):
    with pytest.raises(sqltree.InputError, match="estimator must be one of sqltree's"):
        function(sqltree.DecisionTreeClassifier, table, "two")
