"""Folds by group, stratum and time."""

from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import sqltree
from sqltree import DecisionTreeClassifier, DecisionTreeRegressor, InputError
from sqltree.engines.folds import FoldAssignment
from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.sources import open_source
from sqltree.training.counted_rows import Labels

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.SqltreeWarning")

RNG = np.random.default_rng(0)
CUSTOMER = RNG.integers(0, 150, 900)
TABLE = pa.table(
    {
        "id": np.arange(900),
        # The ends of these are alike, so they all have the same hash.
        "customer": pa.array([f"customer-{c}@example.com" for c in CUSTOMER], mask=CUSTOMER == 7),
        "opened": pa.array((CUSTOMER // 5 + RNG.integers(0, 3, 900)).astype("int32"), pa.date32()),
        "y": CUSTOMER % 10 == 0,
    }
)
SCHEMES = {
    "groups": {"groups": "customer"},
    "strata": {"stratify": True},
    "time": {"time": "opened"},
    "groups and strata": {"groups": "customer", "stratify": True},
    "groups and time": {"groups": "customer", "time": "opened"},
}


@pytest.fixture
def folds_of(tmp_path):
    """The fold of each row of `TABLE`, out of three."""

    def assigned(data, scheme, backend="duckdb", seed=0):
        source = open_source(data)
        fields = {field.name: field for field in source.fields}
        plain = FoldAssignment.from_fields(
            source.fields, Labels(fields["y"], None, True), seed, [1 / 3, 2 / 3]
        )
        assignment = replace(plain, **{k: fields.get(v, v) for k, v in SCHEMES[scheme].items()})
        paths = [Path(mkdtemp(dir=tmp_path), "fold.parquet") for _ in range(3)]
        with open_engine(backend, Resources()) as engine:
            engine.write_folds(source, assignment, paths)
        ids = [pq.read_table(path)["id"].to_numpy() for path in paths]
        assert sorted(np.concatenate(ids)) == list(range(900))
        return np.repeat(range(3), list(map(len, ids)))[np.concatenate(ids).argsort()]

    return assigned


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_keeps_its_promise_on_either_engine_in_any_order(folds_of, scheme):
    folds, y, days = folds_of(TABLE, scheme), TABLE["y"].to_numpy(), TABLE["opened"].to_numpy()
    assert (folds == folds_of(TABLE[::-1].to_reader(100), scheme, "polars")).all()
    assert np.bincount(folds) == pytest.approx([300] * 3, abs=30)
    if "groups" in scheme:
        assert len({*zip(CUSTOMER, folds, strict=True)}) == len({*CUSTOMER})
    if "strata" in scheme:
        assert np.ptp(np.bincount(folds[y])) <= (8 if "groups" in scheme else 1)
    if scheme == "groups and time":
        days = np.array([days[customer == CUSTOMER].max() for customer in CUSTOMER])
    if "time" in scheme:
        assert all(days[folds == at].max() < days[folds == at + 1].min() for at in (0, 1))


@pytest.mark.parametrize("scheme", ["strata", "groups and strata", "groups and time"])
def test_spark_draws_the_same_folds(folds_of, scheme, spark):
    assert (folds_of(TABLE, scheme, "spark") == folds_of(TABLE, scheme)).all()


def test_groups_are_redrawn_by_the_seed_and_not_by_another_column(folds_of):
    folds, wider = folds_of(TABLE, "groups"), TABLE.append_column("more", [RNG.random(900)])
    assert (folds == folds_of(wider.to_reader(100), "groups")).all()
    assert (folds == folds_of(TABLE, "groups", seed=1)).mean() == pytest.approx(1 / 3, abs=0.15)


def test_repeated_loans_leak_unless_they_are_held_out_by_group():
    """The chance of default is known, so the best AUC that a model can honestly have is too."""
    random = np.random.default_rng(1)
    X = random.normal(size=(2_500, 4))
    risk = 1 / (1 + np.exp(1 - 1.3 * X[:, 0] - X[:, 1]))
    bad = random.random(2_500) < risk
    X, y, loan = (each.repeat(6, axis=0) for each in (X, bad, np.arange(2_500)))
    forest = sqltree.RandomForestClassifier(n_estimators=15, max_depth=11)
    assert sqltree.holdout(forest, X, y).auc > 0.97
    honest = sqltree.holdout(forest, X, y, groups=loan)
    assert honest.auc == pytest.approx(roc_auc_score(bad, risk), abs=0.06)
    assert (honest.rows, forest.n_features_in_) == (3_000, 4)


def test_folds_in_time_are_expanding_windows():
    """A constant model predicts the mean time of its rows, which its error gives away."""
    table = pa.table({"x": [0] * 40, "t": np.arange(40) // 10, "y": np.arange(40) // 10})
    tree = DecisionTreeRegressor(features=["x"])
    found = sqltree.cross_validate(tree, table, "y", folds=3, time="t")
    assert [fold.mae for fold in found.folds] == pytest.approx([1 - 0, 2 - 0.5, 3 - 1])
    assert sqltree.holdout(tree, table, "y", fraction=0.05, time="t").mae == pytest.approx(2)


def test_alpha_is_chosen_on_the_same_folds():
    tree, scheme = DecisionTreeRegressor(max_depth=2, features=["opened"]), SCHEMES["groups"]
    choice = sqltree.choose_ccp_alpha(tree, TABLE, "id", folds=2, **scheme)
    expected = sqltree.cross_validate(tree, TABLE, "id", folds=2, **scheme)
    assert choice.scores[0] == pytest.approx(expected.score)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": "custmer"}, "groups 'custmer' is not a column; did you mean 'customer'"),
        ({"groups": "y"}, "too few groups"),
        ({"groups": [1, 2]}, "has 2 values"),
        ({"time": "customer"}, "must hold dates, timestamps or numbers"),
        ({"time": [1.0] * 898 + [None, np.nan]}, "time is missing in 2 of 900 rows"),
        ({"time": [1] * 900}, "too few times"),
        ({"time": "opened", "stratify": True}, "cannot go with time"),
        ({"stratify": "y"}, "stratify must be True"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        sqltree.cross_validate(DecisionTreeClassifier(), TABLE, "y", **arguments)


def test_a_regression_has_no_strata():
    with pytest.raises(InputError, match="only for a classifier"):
        sqltree.holdout(DecisionTreeRegressor(), TABLE, "id", stratify=True)
