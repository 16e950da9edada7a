"""Bounds against the current model, `--require` on `evaluate` and `drift`, and `compare`."""

import json
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import InputError
from tests.cli.test_jobs import run
from tests.support.ensembles import noisy_table

pytestmark = pytest.mark.filterwarnings("ignore::sqltree.errors.SqltreeWarning")

TRAIN = ["train", "noisy.parquet", "--target", "y", "--max-depth", "3"]
GOOD, POOR = ["--features", "a,b"], ["--features", "c"]


@pytest.fixture(autouse=True)
def noisy(table):
    rows = noisy_table(500, 2)
    pq.write_table(rows, "noisy.parquet")
    return rows


@pytest.mark.parametrize("division", ["--holdout 0.3", "--cv 2", "--holdout 0.3 --time w"])
def test_a_worse_model_does_not_replace_the_current_one(invoke, division):
    gate = [*TRAIN, *division.split(), "--out", "model.json", "--require", "auc>=current"]
    assert "there is none to beat" in invoke(*gate, *GOOD)
    saved = Path("model.json").read_bytes()
    result = run(*gate, *POOR, "--json")
    assert result.exit_code == 4 and "and the current model's is 0." in result.stderr
    [verdict] = json.loads(result.stdout)["requirements"]
    assert verdict["value"] < verdict["current"] and not verdict["met"]
    assert Path("model.json").read_bytes() == saved

    gate[-1] = "auc >= current - 1"
    assert "auc>=current-1 is met" in invoke(*gate, *POOR)


def test_the_current_model_is_judged_on_the_very_rows_that_are_held_out(invoke, backend):
    flags = [*TRAIN, "--holdout", "0.3", "--out", "model.json", "--json", "--backend", backend]
    alone = json.loads(invoke(*flags, *POOR))
    sqltree.DecisionTreeClassifier(features=["a"]).fit("noisy.parquet", "y").save("model.json")
    beside = json.loads(run(*flags, *POOR, "--require", "auc>=current").stdout)
    assert beside["model"]["sha256"] == alone["model"]["sha256"]  # its column moved no row

    invoke(*flags, *GOOD)
    [same] = json.loads(invoke(*flags, *GOOD, "--require", "log_loss<=current"))["requirements"]
    assert same["current"] == pytest.approx(same["value"])
    assert run(*flags, *GOOD, "--require", "log_loss<current").exit_code == 4


def test_a_current_model_that_cannot_be_compared_is_left_alone(noisy):
    gate = [*TRAIN, "--holdout", "0.3", "--out", "model.json", "--require", "score>=current"]
    sqltree.DecisionTreeRegressor().fit(noisy, "y").save("model.json")
    with pytest.raises(InputError, match="the current model is a regression"):
        run(*gate)
    sqltree.DecisionTreeClassifier().fit(noisy.rename_columns({"a": "gone"}), "y").save(
        "model.json"
    )
    with pytest.raises(InputError, match=r"cannot evaluate the model to compare with.*'gone'"):
        run(*gate)


def test_evaluate_can_fail_a_job(invoke):
    invoke(*TRAIN, *GOOD, "--out", "model.json")
    evaluate = ["evaluate", "model.json", "noisy.parquet", "--require", "rows>=500"]
    assert "AUC" in invoke(*evaluate, "--require", "auc>0.6")
    result = run(*evaluate, "--require", "auc>0.999", "--json")
    record = json.loads(result.stdout)
    assert result.exit_code == 4 and [each["met"] for each in record["requirements"]] == [
        True,
        False,
    ]
    assert record["metrics"]["auc"] == record["auc"] == record["requirements"][1]["value"]
    assert run(*evaluate, "--require", "auc>=current").exit_code == 2


def test_drift_can_fail_a_job_without_the_training_rows(invoke, noisy):
    invoke(*TRAIN, *GOOD, "--out", "model.json")
    pq.write_table(noisy.set_column(0, "a", [noisy["a"].to_numpy() + 500]), "moved.parquet")
    assert "stable" in invoke("drift", "model.json", "noisy.parquet", "--require", "psi<0.1")
    moved = ["drift", "model.json", "moved.parquet", "--require", "psi<0.25"]
    result = run(*moved, "--require", "missing<0.1", "--json")
    record = json.loads(result.stdout)
    assert result.exit_code == 4 and "see 'a'" in result.stderr
    assert record["metrics"]["psi"] == record["drift"][0]["psi"] > 1
    assert [each["met"] for each in record["requirements"]] == [False, True]
    invoke(*moved, "--exclude", "a")
    assert run(*moved, "--exclude", "a", "--reference", "noisy.parquet").exit_code == 4
    assert run(*moved, "--require", "auc>1").exit_code == 2


def test_compare(invoke):
    invoke(*TRAIN, *GOOD, "--out", "old.json")
    invoke(*TRAIN, *POOR, "--out", "new.json")
    command = ["compare", "old.json", "new.json", "noisy.parquet"]
    expected = sqltree.compare(sqltree.load("old.json"), sqltree.load("new.json"), "noisy.parquet")
    assert invoke(*command) == f"{expected}\n"
    result = run(*command, "--require", "auc>=current", "--json")
    assert result.exit_code == 4
    assert json.loads(result.stdout)["changed"] == expected.changed


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ("--features a,b", "--features a,b --holdout 0.3", "it records no holdout"),
        ("--holdout 0.3", "--holdout 0.3 --groups c", "differs in groups;"),
        ("--holdout 0.3", "--holdout 0.3 --time w", "differs in time;"),
        ("--holdout 0.3", "--holdout 0.3 --stratify", "differs in stratify;"),
        ("--holdout 0.29", "--holdout 0.3", "differs in fraction;"),
        ("--holdout 0.3 --random-state 7", "--holdout 0.3", "differs in random_state;"),
        ("--holdout 0.3 --time w --require auc>=current", "--holdout 0.3", "differs in time;"),
        (
            "--holdout 0.3 --time w --require auc>=current",
            "--holdout 0.3 --time w --random-state 7",
            None,
        ),
        ("--holdout 0.3", "--holdout 0.2", None),
        ("--features a --holdout 0.3", "--features b --holdout 0.3", "it has other columns"),
        ("--features a", "--features a --cv 2", "not fitted on these folds"),
        ("--features a --holdout 0.3 --groups c", "--features b --holdout 0.3 --groups c", None),
    ],
)
def test_it_says_when_the_current_model_has_seen_the_held_out_rows(invoke, first, second, reason):
    invoke(*TRAIN, "--out", "model.json", *first.split())
    with warnings.catch_warnings(record=True, action="always") as caught:
        run(*TRAIN, "--out", "model.json", *second.split(), "--require", "auc>=current")
    found = [str(each.message) for each in caught if "flatters it" in str(each.message)]
    assert [reason in message for message in found] == [True] * bool(reason)


def test_a_model_by_time_does_not_lose_to_itself(invoke):
    gate = [*TRAIN, *GOOD, "--holdout", "0.3", "--time", "a", "--require", "auc>=current"]
    for _ in range(2):
        assert "held out" in invoke(*gate, "--out", "model.json").splitlines()[-2]


def test_a_column_whose_new_categories_cannot_be_counted_meets_no_bound(invoke):
    shops = [f"s{at % 20}" if at % 2 else f"rare{at}" for at in range(1_000)]
    pq.write_table(
        pa.table({"shop": shops, "y": [at % 4 * 0.5 for at in range(1_000)]}), "s.parquet"
    )
    invoke("train", "s.parquet", "--target", "y", "--out", "model.json")
    drift = ["drift", "model.json", "s.parquet", "--require", "unseen<0.01"]
    result = run(*drift)
    assert result.exit_code == 4 and "'shop' has too many categories to check" in result.stderr
    invoke(*drift, "--reference", "s.parquet")


def test_a_continued_model_has_seen_the_rows_that_were_held_out(invoke):
    boosting = [*TRAIN, "--model", "boosting", "--n-estimators", "2", "--out", "model.json"]
    invoke(*boosting, "--holdout", "0.3")
    assert json.loads(Path("model.json").read_text())["holdout"]["fraction"] == 0.3
    invoke(*boosting, "--init-model", "model.json")
    assert "holdout" not in json.loads(Path("model.json").read_text())


@pytest.mark.parametrize("unknown", [pa.nulls(500, pa.int64()), pa.array([float("nan")] * 500)])
def test_compare_on_rows_whose_outcome_is_not_known_yet(invoke, noisy, unknown):
    invoke(*TRAIN, *GOOD, "--out", "old.json")
    invoke(*TRAIN, *POOR, "--out", "new.json")
    pq.write_table(noisy.drop_columns("y"), "without.parquet")
    pq.write_table(noisy.drop_columns("y").append_column("y", unknown), "open.parquet")
    command = ["compare", "old.json", "new.json"]
    assert invoke(*command, "open.parquet") == invoke(*command, "without.parquet")
    with pytest.raises(InputError, match="missing in every row"):
        invoke(*command, "open.parquet", "--require", "auc>=current")
