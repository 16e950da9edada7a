"""TreeSHAP against the definition of a Shapley value, and the reasons that `predict_to` adds."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import InputError
from sqltree.model.columns import Feature, Kind, Pair
from sqltree.model.records import goes_left, read_row
from sqltree.model.tree import CategorySplit, ThresholdSplit, Tree
from tests.support.ensembles import (
    KINDS,
    estimator_of,
    fit,
    noisy_table,
    random_ensemble,
    random_rows,
)
from tests.support.random_models import model_of, probe_table, random_model

ROWS = random_rows(12)


def shapley_values(model, record, score):
    """Every coalition, valued by the mean over the branches that its features leave open."""
    row, is_boosted = read_row(model, record), bool(model.baselines)

    def expected(nodes, at, known):
        node = nodes[at]
        if not node.split:
            return node.shares[score] if model.is_classifier and not is_boosted else node.value[0]
        if node.split.feature in known:
            is_left = goes_left(node.split, row[node.split.feature])
            return expected(nodes, node.left if is_left else node.right, known)
        children = node.left, node.right
        covers = [nodes[c].rows if is_boosted and node.rows else nodes[c].weight for c in children]
        return np.average([expected(nodes, c, known) for c in children], weights=covers)

    def worth(known):
        means = [expected(tree.nodes, 0, known) for tree in model.trees]
        if is_boosted:
            return model.baselines[score] + sum(means[score :: len(model.baselines)])
        return np.mean(means)

    players = model.used_features
    count = len(players)
    worths = {frozenset(c): worth(c) for n in range(count + 1) for c in combinations(players, n)}
    values = np.zeros(len(model.columns) + 1)
    values[-1] = worths[frozenset()]
    for coalition, without in worths.items():
        for player in set(players) - coalition:
            gain = (
                (worths[coalition | {player}] - without)
                / count
                / math.comb(count - 1, len(coalition))
            )
            pair = model.features[player].pair
            for column in pair.columns if pair else (player, player):
                values[column] += gain / 2
    return values


def assert_exact(estimator, table):
    model, records = estimator.model_, table.to_pylist()
    scores = range(3) if len(model.target.classes) == 3 else [0 if model.baselines else -1]
    expected = [[shapley_values(model, record, score) for score in scores] for record in records]
    expected = np.squeeze(np.swapaxes(expected, 1, 2), axis=() if len(scores) > 1 else 2)
    np.testing.assert_allclose(estimator.contributions(table), expected, atol=1e-12)
    np.testing.assert_allclose(estimator.contributions(records), expected, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_ensembles_match_brute_force_and_sum_to_their_scores(kind):
    estimator = estimator_of(random_ensemble(kind, trees=6, depth=4))
    assert_exact(estimator, ROWS[:5])
    table = random_rows(300)  # more than the kernel takes at once
    scores = estimator._scores(table).squeeze()
    np.testing.assert_allclose(estimator.contributions(table).sum(axis=1), scores, atol=1e-12)


def test_a_tree_on_columns_of_every_kind_and_a_pair_matches_brute_force():
    columns = (
        Feature("x", Kind.FLOAT),
        Feature("n", Kind.INTEGER),
        Feature("code", Kind.INTEGER, categorical=True),
        Feature("flag", Kind.BOOLEAN),
        Feature("at", Kind.TIMESTAMP),
    )
    model = random_model(
        0, (*columns, Feature("x - n", Kind.FLOAT, pair=Pair(0, "-", 1))), leaves=24
    )
    assert len(model.used_features) == 6
    assert_exact(estimator_of(model), probe_table(0, columns, rows=6))


def test_a_short_list_among_many_categories_and_a_branch_that_no_row_took():
    names = tuple(f"{number:03}" for number in range(900))
    splits = [CategorySplit(0, names[:-1], True, False), (1.0,), ThresholdSplit(1, 0, True)]
    splits += [CategorySplit(0, names[-1:], True, False), (2.0,), (4.0,), (8.0,)]
    model = model_of([Feature("s", Kind.STRING, True), Feature("n", Kind.INTEGER)], splits)
    nodes = model.trees[0].nodes
    model = replace(model, trees=(Tree((*nodes[:-1], replace(nodes[-1], weight=0.0))),))
    assert_exact(
        estimator_of(model), pa.table({"s": ["000", "899", "899", None], "n": [1, 0, 1, 0]})
    )


def test_a_path_of_eighty_features_keeps_its_digits():
    chain = [item for at in range(80) for item in (ThresholdSplit(at, 0.02, False), (float(at),))]
    features = [Feature(f"x{at}", Kind.FLOAT) for at in range(80)]
    tree, X = (
        estimator_of(model_of(features, [*chain, (0.0,)])),
        np.random.default_rng(0).random((50, 80)),
    )
    np.testing.assert_allclose(tree.contributions(X).sum(axis=1), tree.predict(X), atol=1e-10)


def test_a_fitted_model_with_exposure_explains_its_log_rate():
    table = noisy_table(200, 0)
    table = table.set_column(3, "y", [np.exp(table["y"].to_numpy() / 2)])
    model = fit("GradientBoosting", table, loss="poisson", exposure="w", exclude=None)
    assert_exact(model, table[:3])
    rates = model.predict(table) / table["w"].to_numpy()
    np.testing.assert_allclose(np.exp(model.contributions(table).sum(axis=1)), rates)
    assert "log rate" in repr(model.explain(table[:1]))


def test_no_split_and_no_row():
    tree = sqltree.DecisionTreeRegressor().fit([[1], [1]], [2, 4])
    assert tree.contributions([[5]]).tolist() == [[0, 3]]
    estimator = estimator_of(random_ensemble("boosting-three"))
    assert estimator.contributions(ROWS[:0]).shape == estimator.contributions([]).shape == (0, 4, 3)


@pytest.mark.parametrize(
    ("kind", "label", "score", "sign"),
    [
        ("boosting-regression", None, 0, 1),
        ("forest-binary", "no", 0, -1),
        ("boosting-three", 5, 1, 1),
        ("forest-three", None, None, 1),
    ],
)
def test_reasons_are_the_greatest_positive_contributions(
    kind, label, score, sign, backend, tmp_path
):
    estimator = estimator_of(random_ensemble(kind, trees=6), backend=backend)
    estimator.predict_to(
        ROWS.to_reader(5), tmp_path / "out.parquet", keep=["id"], reasons=4, label=label
    )
    written, every = (
        pq.read_table(tmp_path / "out.parquet"),
        np.atleast_3d(estimator.contributions(ROWS)),
    )
    assert written.column_names[:4] == ["id", "prediction", "reason_1", "contribution_1"]
    assert written["prediction"].to_pylist() == estimator.predict(ROWS).tolist()
    for row, record, by_score in zip(written.to_pylist(), ROWS.to_pylist(), every, strict=True):
        index = estimator.classes_.tolist().index(row["prediction"]) if score is None else score
        named = zip(sign * by_score[:-1, index], estimator.feature_names_in_, strict=True)
        raising = [each for each in sorted(named, reverse=True) if each[0] > 0]
        found = [(row[f"contribution_{rank}"], row[f"reason_{rank}"]) for rank in (1, 2, 3, 4)]
        assert found == [pytest.approx(each) for each in raising] + [(None, None)] * (
            4 - len(raising)
        )

        explanation = estimator.explain(record, label=label)
        amounts = [each.contribution for each in explanation.contributions]
        assert sorted(amounts) == pytest.approx(sorted(sign * by_score[:-1, index]))
        assert np.abs(amounts).tolist() == sorted(np.abs(amounts), reverse=True)
        assert explanation.base + sum(amounts) == pytest.approx(explanation.score)
        assert explanation.prediction == row["prediction"]


def test_spark_writes_the_reasons_of_local_rows_and_refuses_a_frame(spark, tmp_path):
    tree = sqltree.DecisionTreeRegressor(backend="spark")
    tree.model_ = sqltree.DecisionTreeRegressor().fit([[1], [2]], [2, 4]).model_
    tree.predict_to([[1], [2]], tmp_path / "out.parquet", reasons=1)
    assert pq.read_table(tmp_path / "out.parquet")["contribution_1"].to_pylist() == [
        None,
        pytest.approx(1),
    ]
    with pytest.raises(InputError, match="not for a Spark DataFrame"):
        tree.contributions(spark.range(2).toDF("x0"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reasons": -1}, "reasons must be a whole number"),
        ({"label": "no"}, "give one of them"),
        ({"reasons": 1, "label": "maybe"}, "is not a class"),
        ({"reasons": 1, "column": "Reason_1"}, "cannot add column 'reason_1'"),
    ],
)
def test_bad_input_is_refused(arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        estimator_of(random_ensemble("forest-binary")).predict_to(
            ROWS, tmp_path / "out.csv", **arguments
        )
    assert not list(tmp_path.iterdir())
