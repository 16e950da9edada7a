"""The profile that a fit saves, and the drift and the warnings that come from it."""

import datetime
import json
import warnings
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import InputError, SqltreeWarning
from sqltree.analysis.drift import monitoring
from sqltree.model.format import dumps, loads
from sqltree.model.profile import Shares

DAY = datetime.datetime(2024, 1, 1)
USED = ["amount", "debt", "price", "seen", "job", "owner"]


def loans(rows=3_000, seed=0, **changed):
    random = np.random.default_rng(seed)
    amount, debt = (
        random.normal(50, 10, rows),
        random.integers(1, 9, rows) * (random.random(rows) < 0.3),
    )
    cents, hours = random.integers(0, 5_000, rows), random.integers(0, 900, rows)
    job, owner = random.choice(["a", "b", "c"], rows, p=[0.6, 0.3, 0.1]), random.random(rows) < 0.4
    y = amount / 10 + debt / 2 + cents / 1_500 + hours / 300 + 2 * (job == "b") + 2 * owner
    columns = {
        "amount": pa.array(amount, mask=random.random(rows) < 0.1),
        "constant": np.zeros(rows),
        "debt": debt,
        "price": pa.array([Decimal(int(each)) / 100 for each in cents], pa.decimal128(9, 2)),
        "seen": [DAY + datetime.timedelta(hours=int(each)) for each in hours],
        "job": pa.array(job, mask=random.random(rows) < 0.05),
        "owner": owner,
        "y": y,
    }
    return pa.table(columns | changed)


@pytest.fixture(scope="module")
def model():
    return sqltree.GradientBoostingRegressor(n_estimators=15, date_parts=False).fit(loans(), "y")


def doubles(column):
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.int64()).to_numpy() / 1e6
    return np.array([np.nan if each is None else float(each) for each in column.to_pylist()])


@pytest.mark.parametrize("max_bins", [None, 50])
def test_it_counts_the_training_rows(backend, max_bins):
    table = loans()
    tree = sqltree.DecisionTreeRegressor(max_depth=7, max_bins=max_bins, backend=backend)
    fitted = loads(dumps(tree.fit(table, "y").model_))
    assert [fitted.columns[index].name for index in fitted.profile] == USED
    for index, profile in fitted.profile.items():
        column = table[fitted.columns[index].name]
        assert profile.missing == column.null_count
        if isinstance(profile, Shares):
            counts = column.drop_null().value_counts().to_pylist()
            assert profile.rows == {each["values"]: each["counts"] for each in counts}
            continue
        values = doubles(column.drop_null())
        bands = np.searchsorted(profile.edges, values)
        assert list(profile.rows) == np.bincount(bands, minlength=len(profile.rows)).tolist()
        assert (profile.lowest, profile.highest) == (values.min(), values.max())
    assert max(fitted.profile[0].rows) < 0.13 * len(table)
    assert fitted.profile[2].edges[:2] == (-5e-324, 0.0)  # the common zero has a band to itself


def test_a_validation_table_is_no_part_of_it(backend):
    boosting = sqltree.GradientBoostingRegressor(
        n_estimators=2, n_iter_no_change=2, backend=backend
    )
    other = loans(200, amount=np.full(200, 900.0), job=["z"] * 200)
    profile = boosting.fit(loans(500), "y", X_val=other).model_.profile
    assert {each.missing + each.present for each in profile.values()} == {500}
    assert profile[0].highest < 100


def test_drift_from_it_is_what_the_reference_gives(model, backend):
    new = loans(seed=1, amount=np.random.default_rng(2).normal(56, 10, 3_000))
    new = new.set_column(5, "job", [["d"] * 300 + new["job"].to_pylist()[300:]])
    loaded = sqltree.GradientBoostingRegressor(backend=backend)
    loaded.model_ = loads(dumps(model.model_))
    with pytest.warns(SqltreeWarning, match="'job' has categories that the reference lacks"):
        found = {row.pop("feature"): row for row in loaded.drift(new=new).to_pylist()}
        expected = {row.pop("feature"): row for row in model.drift(loans(), new).to_pylist()}
    assert list(found) == USED
    for name, row in found.items():
        assert row == pytest.approx(expected[name], rel=0.05, abs=0.005)
    assert found["amount"]["psi"] > 0.25 and found["job"]["unseen"] == 0.1


def test_the_training_rows_have_not_drifted(model):
    assert set(model.drift(new=loans())["psi"].to_pylist()) == {0.0}


def test_drift_inside_a_server_takes_no_row_out(host):
    rows = loans(200).select(["amount", "job", "y"])
    tree = sqltree.DecisionTreeRegressor().fit(rows, "y").set_params(backend="database")
    with pytest.warns(SqltreeWarning, match="'job' has categories"):
        found = tree.drift(new=host.load(rows.set_column(1, "job", [["d"] * 200])))
    assert found["psi"][0].as_py() == 0 and found["unseen"].to_pylist() == [0, 1]


def scoring_warnings(model, rows, tmp_path):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict_to(rows, tmp_path / "scored.parquet", mode="replace")
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("form", ["table", "stream", "files"])
def test_scoring_says_when_many_rows_are_strange(model, backend, form, tmp_path):
    amount = np.where(np.arange(400) < 300, 50.0, 170.0)
    rows = loans(400, amount=amount, job=["a"] * 360 + ["A"] * 40)
    pq.write_table(rows, tmp_path / "new.parquet")
    given = {"table": rows, "stream": rows.to_reader(64), "files": tmp_path / "new.parquet"}[form]
    scorer = sqltree.GradientBoostingRegressor(backend=backend)
    scorer.model_ = model.model_
    far, unseen = scoring_warnings(scorer, given, tmp_path)
    assert "'amount' is far above its range in training, which was " in far and "25.0%" in far
    assert unseen.endswith("unseen in training, in 10.0% of the rows: 'A'")


def test_scoring_is_quiet_about_rows_like_trainings_and_about_a_few(model, tmp_path):
    assert scoring_warnings(model, loans(seed=3), tmp_path) == []
    assert scoring_warnings(model, loans(400, job=["z"] * 19 + ["a"] * 381), tmp_path) == []
    assert scoring_warnings(model, loans(9, job=["z"] * 9), tmp_path) == []


def test_large_files_are_sampled_from_all_over(model, tmp_path, monkeypatch):
    monkeypatch.setattr(monitoring, "_ROWS_IN_A_PART", 100)
    rows = loans(job=["a"] * 1_500 + ["z"] * 1_500)
    pq.write_table(rows, tmp_path / "new.parquet", row_group_size=100)
    [message] = scoring_warnings(model, tmp_path / "new.parquet", tmp_path)
    assert "50.0% of the rows" in message


def test_a_date_that_only_gives_its_weekday_is_never_far(tmp_path):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(at) for at in range(1_400)]
    table = pa.table({"day": days, "y": [float(day.weekday() > 4) for day in days]})
    tree = sqltree.DecisionTreeRegressor(date_parts=True).fit(table[:70], "y")
    assert scoring_warnings(tree, table[700:], tmp_path) == []


def test_a_column_of_many_rare_categories(tmp_path):
    def shops(seed, prefix="shop"):
        numbers = np.random.default_rng(seed).zipf(1.3, 6_000) % 5_000
        return pa.table({"shop": [f"{prefix}{each}" for each in numbers], "y": numbers % 3 * 1.0})

    tree = sqltree.DecisionTreeRegressor(max_depth=2).fit(shops(0), "y")
    assert tree.model_.profile[0].unlisted
    [row] = tree.drift(new=shops(1)).to_pylist()
    assert row["unseen"] is None and row["psi"] < 0.1
    assert scoring_warnings(tree, shops(1), tmp_path) == []
    assert "rare or unseen" in scoring_warnings(tree, shops(1, "store"), tmp_path)[0]


def test_a_continued_model_knows_the_values_of_both_tables(model):
    later = loans(500, seed=4, job=["a", "e"] * 250, amount=np.linspace(50, 200, 500))
    joined = sqltree.GradientBoostingRegressor(n_estimators=2).fit(later, "y", init_model=model)
    profile = loads(dumps(joined.model_)).profile
    assert profile[5].rows == {"a": 250, "b": 0, "c": 0, "e": 250}
    assert (profile[0].lowest, profile[0].highest) == (model.model_.profile[0].lowest, 200)


def test_infinities_and_long_integers_are_saved():
    table = pa.table({"x": [-np.inf, 0, np.inf] * 20, "n": [2**62 + at % 4 for at in range(60)]})
    tree = sqltree.DecisionTreeRegressor().fit(table, [at % 3 + at % 4 for at in range(60)])
    assert loads(dumps(tree.model_)).profile == tree.model_.profile
    assert tree.drift(new=table)["psi"].to_pylist() == [0, 0]


def test_without_a_profile_or_new_rows(model):
    document = json.loads(dumps(model.model_))
    del document["profile"]
    old = sqltree.GradientBoostingRegressor()
    old.model_ = loads(json.dumps(document))
    with pytest.raises(InputError, match=r"has no profile.*give those rows as the reference"):
        old.drift(new=loans(20))
    with pytest.raises(InputError, match="pass them as new="):
        model.drift(loans(20))
    with pytest.raises(InputError, match="has no rows"):
        model.drift(new=loans(20)[:0])


@pytest.mark.parametrize(
    ("member", "value"), [("feature", 99), ("edges", [2, 1]), ("range", [1]), ("missing", -1)]
)
def test_a_damaged_profile_is_refused(model, member, value):
    document = json.loads(dumps(model.model_))
    document["profile"][0][member] = value
    with pytest.raises(InputError, match=rf"damaged model: profile\[0\]\.{member}"):
        loads(json.dumps(document))


@pytest.mark.parametrize("stored", [pa.float64(), pa.null()])
def test_a_column_that_was_sometimes_missing_and_now_always_is(model, stored, tmp_path):
    [message] = scoring_warnings(model, loans(50, amount=pa.nulls(50, stored)), tmp_path)
    assert message.startswith("column 'amount' is missing in every row, and was so in ")


def test_a_column_that_was_nearly_all_rare_values_raises_no_alarm(tmp_path):
    titles = ["common"] * 30 + [f"title{at}" for at in range(500)]
    table = pa.table({"title": titles, "y": [float(each == "common") for each in titles]})
    tree = sqltree.DecisionTreeRegressor().fit(table, "y")
    assert (
        scoring_warnings(tree, pa.table({"title": [f"new{at}" for at in range(99)]}), tmp_path)
        == []
    )
