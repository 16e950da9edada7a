"""Boosting on fresh weighted samples: who is drawn, what is estimated, and what stays exact."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import log_loss, mean_squared_error

import sqltree
from sqltree.engines.native import budgets
from sqltree.engines.polars import staged_table
from sqltree.model.format import dumps, loads
from sqltree.parameters.settings import BoostingSettings
from sqltree.training.ensemble.strata import REPEAT_BITS, choose_repeats
from tests.support.ensembles import fit, noisy_table
from tests.support.spark import state_of

BOOSTING = "GradientBoosting"
SAMPLED = {"max_samples": 0.3, "learning_rate": 0.5, "n_estimators": 5}
MILLION = 10**6


def saved(table, weight=None, **parameters):
    return dumps(fit(BOOSTING, table, weight, **SAMPLED | parameters).model_)


def shuffled(table):
    return table.take(random.Random(0).sample(range(len(table)), len(table)))


def with_target(table, y):
    return table.set_column(table.column_names.index("y"), "y", pa.array(y))


@pytest.mark.parametrize(
    ("max_samples", "rows", "categories", "size"),
    [
        ("auto", 2 * MILLION, 0, None),
        ("auto", 2 * MILLION + 1, 0, MILLION),
        ("auto", 30 * MILLION, 300, 3 * MILLION),
        ("auto", 10**10, 0, 10 * MILLION),
        ("auto", 10 * MILLION, 4_000, 4 * MILLION),
        ("auto", 10 * MILLION, 20_000, None),
        (None, 10**10, 0, None),
        (0.25, 1_000, 20_000, 250),
        (1.0, 1_000, 0, None),
        (999, 1_000, 0, 999),
        (5_000, 1_000, 0, None),
    ],
)
def test_the_size_of_a_sample(max_samples, rows, categories, size):
    assert BoostingSettings(max_samples=max_samples).sample_size(rows, categories) == size


@pytest.mark.parametrize("wanted", [10, 1_000, 30_000])
def test_larger_gradients_are_likelier_and_the_chances_add_up(wanted):
    rows = dict.fromkeys(range(150, 250, 2), 1000)
    _, *repeats = choose_repeats(rows, wanted)
    chances = [2**REPEAT_BITS / repeats[stratum] for stratum in rows]
    assert chances == sorted(chances)
    assert chances[0] < chances[-1] <= 1
    assert 0.9 * wanted < 1_000 * sum(chances) <= wanted


CASES = {
    "two classes": (2, None, {}),
    "three classes, weighted": (3, "w", {"class_weight": "balanced"}),
    "early stopping": (2, None, {"n_iter_no_change": 2, "subsample": 0.8}),
    "constrained": (0, "w", {"monotonic_cst": {"a": 1}, "max_leaf_nodes": 3}),
    "ranks": (0, None, {"max_bins": None, "categorical_features": ["b"]}),
    "quantile": (0, "w", {"loss": "quantile", "quantile": 0.8, "n_estimators": 3}),
    "poisson": (0, None, {"loss": "poisson", "exposure": "w", "exclude": None}),
    "gamma": (0, "w", {"loss": "gamma"}),
    "tweedie": (0, None, {"loss": "tweedie"}),
}


@pytest.mark.parametrize("case", CASES)
def test_one_model_on_every_backend_in_any_order(backend, case):
    classes, weight, parameters = CASES[case]
    table = noisy_table(600, classes)
    if not classes:
        table = with_target(table, np.exp(table["y"].to_numpy() / 3))
    expected = saved(table, weight, **parameters)
    assert saved(shuffled(table), weight, backend=backend, **parameters) == expected
    every_row = fit(BOOSTING, table, weight, **SAMPLED | parameters | {"max_samples": None})
    assert loads(expected).trees != every_row.model_.trees


@pytest.mark.slow
def test_spark(spark):
    table, before = noisy_table(300, 2), state_of(spark)
    small = {"n_estimators": 2, "max_bins": 8, "max_depth": 1, "learning_rate": 1.0}
    assert saved(shuffled(table), backend="spark", **small) == saved(table, **small)
    assert state_of(spark) == before


@pytest.mark.parametrize("runs_on", ["native", "polars"])
def test_the_sample_does_not_depend_on_what_fits_in_memory(runs_on, monkeypatch):
    table = noisy_table(400, 2)
    table = pa.concat_tables([table, table[:150], *[table[:1]] * 50])  # copies need numbering
    expected = saved(table)
    monkeypatch.setattr(budgets, "MAX_BLOCK_ROWS", 70)
    monkeypatch.setattr(budgets.Budgets, "row_bytes", 9_000)
    monkeypatch.setattr(budgets, "_MAX_SCRATCH_BYTES", 100)
    monkeypatch.setattr(staged_table, "_MAX_CHUNK_BYTES", 8_000)
    assert saved(table, backend=runs_on, threads=3) == expected


@pytest.mark.parametrize("classes", [0, 2])
def test_samples_are_nearly_as_good_as_every_row_and_better_than_a_fixed_one(classes):
    table, new = noisy_table(60_000, classes), noisy_table(60_000, classes, seed=1)

    def loss(rows, **parameters):
        model = fit(BOOSTING, rows, n_estimators=60, max_depth=4, **parameters)
        if classes:
            return log_loss(new["y"], model.predict_proba(new))
        return mean_squared_error(new["y"], model.predict(new))

    sampled = loss(table, max_samples=0.1)
    assert sampled < 1.01 * loss(table)
    assert sampled < loss(table[:6_000])


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_nodes_rows_and_the_training_loss_are_estimates_for_the_whole_table(weight):
    table = noisy_table(40_000, 2)
    model = fit(BOOSTING, table, weight, **SAMPLED)
    for tree, reached in zip(model.model_.trees, model.apply(table).T, strict=True):
        for leaf in tree.leaves:
            rows = reached == leaf
            error = 10 * np.sqrt(rows.sum())  # about four standard deviations
            assert tree.nodes[leaf].rows == pytest.approx(rows.sum(), abs=error)
            if weight:
                cover = table["w"].to_numpy()[rows].sum()
                assert tree.nodes[leaf].cover == pytest.approx(cover, abs=2 * error)
    weights = table["w"] if weight else None
    true_loss = log_loss(table["y"], model.predict_proba(table), sample_weight=weights)
    assert model.train_loss_[-1] == pytest.approx(true_loss, rel=0.02)
    assert model.model_.training_rows == len(table)


def test_the_validation_loss_is_that_of_every_held_out_row():
    table, held_out = noisy_table(3_000, 0), noisy_table(2_000, 0, seed=1)
    model = sqltree.GradientBoostingRegressor(n_iter_no_change=3, exclude=["w"], **SAMPLED)
    model.fit(table, "y", X_val=held_out)
    assert model.n_estimators_ > 2  # so that it crosses from one sample to the next
    for rounds, loss in enumerate(model.validation_loss_, 1):
        predicted = model.truncated(rounds).predict(held_out)
        assert loss == pytest.approx(mean_squared_error(held_out["y"], predicted), rel=1e-6)


def test_copies_of_a_row_are_drawn_apart(backend):
    x = np.arange(40_000) % 2
    table = pa.table({"x": x, "y": (np.arange(40_000) % 10 < 2 + 6 * x).astype(int), "w": x})
    model = fit(BOOSTING, table, backend=backend, **SAMPLED | {"max_samples": 0.1})
    shares = [table["y"].to_numpy()[x == value].mean() for value in (0, 1)]
    assert model.predict_proba([{"x": 0}, {"x": 1}])[:, 1] == pytest.approx(shares, abs=0.04)


def test_a_constraint_holds_on_rows_that_no_sample_took():
    model = fit(BOOSTING, noisy_table(2_000, 0), monotonic_cst={"b": 1}, max_depth=4, **SAMPLED)
    predictions = model.predict([{"a": 3.0, "b": b / 4, "c": 1.0} for b in range(40)])
    assert (np.diff(predictions) >= 0).all()
    assert predictions[0] < predictions[-1]


@pytest.mark.filterwarnings("ignore:no split was made")
def test_a_tiny_sample_is_drawn_again_if_it_is_empty():
    tiny = {"max_samples": 2, "min_samples_leaf": 1, "learning_rate": 1.0}
    assert fit(BOOSTING, noisy_table(50, 0), n_estimators=30, **tiny).n_estimators_ == 30


def test_a_sample_that_is_too_small_to_split_is_refused():
    with pytest.raises(sqltree.InputError, match="takes 1 of the 200 rows, and a split needs 10"):
        fit(BOOSTING, noisy_table(200, 2), max_samples=1)


@pytest.mark.slow
def test_millions_of_rows_that_are_mostly_copies_are_sampled_in_little_memory(tmp_path):
    pq.write_table(noisy_table(2_200_000, 2), path := tmp_path / "rows.parquet")
    model = sqltree.GradientBoostingClassifier(n_estimators=1, max_depth=1, exclude=["w"])
    [tree] = model.set_params(memory_limit="100MB", threads=2).fit(path, "y").model_.trees
    assert tree.nodes[0].rows == pytest.approx(2_200_000, rel=0.01)


def test_the_parameter_is_saved_unless_it_is_the_default(tmp_path):
    table = noisy_table(200, 2)
    assert "max_samples" not in fit(BOOSTING, table).model_.parameters
    for max_samples in (None, 0.5, 100):
        fit(BOOSTING, table, max_samples=max_samples).save(tmp_path / "model.json")
        assert sqltree.load(tmp_path / "model.json").max_samples == max_samples
