"""One common value does not swallow the others: in the gains table, in drift or in a dependence."""

import numpy as np
import pyarrow as pa
import pytest

import sqltree

RNG = np.random.default_rng(0)
AMOUNTS = np.where(RNG.random(3_000) < 0.93, 0.0, RNG.lognormal(3, 1, 3_000))


def table(x):
    return pa.table({"x": x, "y": x})


@pytest.fixture(scope="module")
def echo():
    """It predicts its one feature."""
    return sqltree.DecisionTreeRegressor(max_depth=None).fit(table(AMOUNTS), "y")


@pytest.mark.slow
@pytest.mark.parametrize(
    "new",
    [np.where(AMOUNTS == 0, -999, AMOUNTS), AMOUNTS * 100, np.where(AMOUNTS == 0, 0.01, AMOUNTS)],
    ids=["zeros fall", "amounts grow", "zeros rise"],
)
def test_a_column_that_is_mostly_zero_shows_its_drift(echo, backend, new):
    found = echo.set_params(backend=backend).drift(table(AMOUNTS), table(new))
    assert found["psi"][0].as_py() > 0.25


@pytest.mark.parametrize(("before", "after"), [(1, 100), (100, 1), (-1, -100)])
def test_a_rare_fixed_amount_shows_its_drift(echo, backend, before, after):
    flag = (AMOUNTS > 0).astype(float)
    found = echo.set_params(backend=backend).drift(table(flag * before), table(flag * after))
    emptied_and_filled = 2 * (flag.mean() - 1e-4) * np.log(flag.mean() / 1e-4)
    assert found["psi"][0].as_py() == pytest.approx(emptied_and_filled)


def test_other_rows_of_such_a_column_are_no_drift(echo):
    found = echo.drift(table(AMOUNTS[::2]), table(AMOUNTS[1::2]))
    assert max(found["psi"].to_pylist()) < 0.1


def assert_shared_out(bands, common_rows):
    *others, common = bands["rows"].to_pylist()
    assert (len(others), common) == (9, common_rows)
    assert max(others) - min(others) <= 3


@pytest.mark.slow
def test_the_other_predictions_share_the_other_bands(echo, backend):
    bands = echo.set_params(backend=backend).evaluate(table(AMOUNTS)).bands
    assert_shared_out(bands, (AMOUNTS == 0).sum())


def test_spark_shares_them_alike(echo, spark):
    bands = echo.set_params(backend="spark").evaluate(table(AMOUNTS)).bands
    echo.set_params(backend="auto")
    assert_shared_out(bands, (AMOUNTS == 0).sum())


def test_so_do_a_classification_trees_leaves():
    x = np.concatenate([np.zeros(5_000), np.repeat(np.arange(1, 19), 20)])
    y = np.arange(len(x)) % 20 < x
    tree = sqltree.DecisionTreeClassifier(max_depth=None).fit(x[:, None], y)
    assert_shared_out(tree.evaluate(x[:, None], y).bands, 5_000)


@pytest.mark.parametrize("count", [3, 4, 10])
def test_a_common_value_among_the_others_is_alone_and_adds_no_band(echo, count):
    middle = np.median(AMOUNTS[AMOUNTS > 0])
    x = np.where(AMOUNTS == 0, middle, AMOUNTS)
    bands = echo.evaluate(table(x), bands=count).bands.to_pylist()
    common = max(bands, key=lambda band: band["rows"])
    assert (len(bands), sum(band["rows"] for band in bands)) == (count, len(x))
    assert common["lowest"] == common["highest"]


def test_a_dependence_tries_the_other_values_too(echo):
    zero, *others, _ = echo.partial_dependence(table(AMOUNTS), "x")["value"].to_pylist()
    ranks = np.linspace(0.01, 0.99, 19)
    assert zero == 0
    assert others == np.quantile(AMOUNTS[AMOUNTS > 0], ranks, method="inverted_cdf").tolist()
