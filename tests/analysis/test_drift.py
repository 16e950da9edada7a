"""Drift, against a population stability index computed with NumPy."""

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree import InputError, SqltreeWarning
from sqltree.analysis.drift import counts, shifts


def loans(seed, shift=0.0, jobs=("clerk", "cook", "nurse")):
    random = np.random.default_rng(seed)
    days = (19_000 + random.permutation(500) + 100 * shift).astype("int32")
    return pa.table(
        {
            "debt": pa.array(
                random.normal(shift, size=500), mask=np.arange(500) < 100 + 50 * shift
            ),
            "opened": pa.array(days, pa.date32()),
            "job": random.choice(jobs, 500),
            "rare": (np.arange(500) >= 10 + 90 * shift).astype(int),
            "constant": np.full(500, 1 + shift),
            "income": random.normal(size=500),
        }
    )


OLD = loans(0)
NEW = loans(1, 1.0, ("clerk", "cook", "pilot")).set_column(5, "income", pa.nulls(500))
SIGNAL = np.nan_to_num(OLD["debt"].to_numpy()) + (OLD["job"].to_numpy() == "cook")


def psi(old, new):
    old, new = (np.maximum(np.divide(counts, sum(counts)), 1e-4) for counts in (old, new))
    return ((new - old) * np.log(new / old)).sum()


def psi_of_numbers(old, new):
    edges = np.nanquantile(old, np.arange(1, 10) / 10 - 1e-9, method="inverted_cdf")
    binned = (np.where(np.isnan(x), 10, np.searchsorted(edges, x)) for x in (old, new))
    return psi(*(np.bincount(bins, minlength=11) for bins in binned))


def psi_of_categories(old, new):
    return psi(*([(x == value).sum() for value in {*old, *new}] for x in (old, new)))


def assert_drift_agrees(model, old, new):
    pilots = (NEW["job"].to_numpy() == "pilot").mean()
    with pytest.warns(SqltreeWarning) as warned:
        table = model.drift(old, new)
    assert [str(each.message) for each in warned] == [
        f"column 'job' has categories that the reference lacks, in {pilots:.1%} of the new rows: "
        "'pilot'",
        "column 'income' is missing in every new row, and had values in the reference",
    ]
    found = {row.pop("feature"): row for row in table.to_pylist()}
    assert list(found) == [*OLD.column_names, "prediction"]
    for name in ("debt", "opened", "income"):
        numbers = (t[name].to_numpy().astype(float) for t in (OLD, NEW))
        assert found[name]["psi"] == pytest.approx(psi_of_numbers(*numbers))
    for name in ("job", "rare", "constant"):
        values = (t[name].to_numpy() for t in (OLD, NEW))
        assert found[name]["psi"] == pytest.approx(psi_of_categories(*values))
    assert [found["debt"][f"missing_{when}"] for when in ("before", "after")] == pytest.approx(
        [0.2, 0.3]
    )
    assert found["job"]["unseen"] == pilots
    predictions = (model.predict(t.to_pylist()) for t in (OLD, NEW))
    assert found["prediction"]["psi"] == pytest.approx(psi_of_categories(*predictions))


@pytest.fixture(scope="module")
def boosted():
    return sqltree.GradientBoostingRegressor(n_estimators=1, max_depth=2).fit(OLD, SIGNAL)


@pytest.mark.slow
def test_numbers_dates_categories_and_the_prediction(boosted, backend):
    assert_drift_agrees(boosted.set_params(backend=backend), OLD.to_reader(90), NEW.to_reader(90))


def test_the_winner_of_three_classes_and_a_column_that_has_gone():
    tree = sqltree.DecisionTreeClassifier(max_depth=2).fit(OLD, np.digitize(SIGNAL, [0, 1]))
    assert_drift_agrees(tree, OLD, NEW.drop_columns("income"))


def test_spark_frames(boosted, spark):
    new = NEW.set_column(5, "income", pa.nulls(500, pa.float64()))
    assert_drift_agrees(boosted.set_params(backend="auto"), *map(spark.createDataFrame, (OLD, new)))


@pytest.mark.filterwarnings("error")
def test_another_order_and_other_types_are_no_drift(boosted):
    same = OLD.set_column(3, "rare", OLD["rare"].cast(pa.decimal128(30, 2)))[::-1]
    assert set(boosted.drift(OLD, same)["psi"].to_pylist()) == {0}


def test_too_many_categories_are_named_and_not_compared(boosted, monkeypatch):
    monkeypatch.setattr(counts, "MAX_CATEGORIES", 2)
    with pytest.warns(SqltreeWarning, match="'job' has more than .* categories"):
        row = boosted.drift(OLD, OLD).to_pylist()[2]
    assert (row["psi"], row["unseen"], row["missing_after"]) == (None, None, 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (OLD[:0], OLD, "in the reference, the data has no rows"),
        (OLD, OLD[:0], "in the new rows, the data has no rows"),
        (OLD.drop_columns("debt"), OLD, "in the reference, the model needs column 'debt'"),
        (OLD, OLD.set_column(5, "income", OLD["job"]), "'income' is of type string"),
    ],
)
def test_bad_input_is_refused(boosted, old, new, message):
    with pytest.raises(InputError, match=message):
        boosted.drift(old, new)


@pytest.mark.parametrize("small_table", [0, 1])
def test_a_few_rows_of_the_same_table_are_too_few_and_no_shift(boosted, small_table):
    tables = [OLD, OLD]
    tables[small_table] = OLD.take(np.random.default_rng(0).choice(500, 25, replace=False))
    with pytest.warns(SqltreeWarning, match="too few rows .*'debt'.* with 25 in one table"):
        found = boosted.drift(*tables)
    assert all(psi is None or psi < shifts.MODERATE for psi in found["psi"].to_pylist())


@pytest.mark.filterwarnings("ignore:too few rows")
def test_a_few_rows_are_enough_to_show_a_broken_feed(boosted):
    broken = OLD[100:125].set_column(0, "debt", pa.array([-999.0] * 25))
    assert boosted.drift(OLD, broken)["psi"][0].as_py() > shifts.LARGE
