"""The flags of `sqltree train` that only boosting takes."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import sqltree

TRAIN = "train data.parquet --target amount --model boosting --out model.json --n-estimators 3"


def test_a_validation_table_is_weighed_as_the_training_rows_are(invoke, table):
    pq.write_table(table[:25], "later.parquet")
    flags = [*TRAIN.split(), "--validation", "later.parquet", "--sample-weight", "w"]
    printed = invoke(*flags, "--n-iter-no-change", "2")
    mse = sqltree.load("model.json").evaluate("later.parquet", sample_weight="w").mse
    assert f"Validation loss: {mse:.6g}" in printed
    with pytest.raises(sqltree.InputError, match="needs --model boosting and --n-iter-no-change"):
        invoke(*flags)
    with pytest.raises(sqltree.InputError, match="cannot go with --holdout or --cv"):
        invoke(*flags, "--n-iter-no-change", "2", "--cv", "2")


def test_a_loss_for_counts_makes_the_task_a_regression(invoke):
    flags = TRAIN.replace("amount", "code").split()
    assert "Task: regression" in invoke(*flags, "--loss", "poisson", "--exposure", "W")
    model = sqltree.load("model.json")
    assert model.exposure == "w"
    assert "w" not in model.feature_names_in_
    assert "deviance" in invoke("evaluate", "model.json", "data.parquet")
    checked = "check data.parquet --target code --model boosting --n-estimators 1 --max-depth 1"
    assert "Scores agree" in invoke(*checked.split(), "--loss", "tweedie", "--exposure", "w")
    with pytest.raises(sqltree.InputError, match="--quantile needs --loss quantile"):
        invoke(*flags, "--quantile", "0.9")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["tree", "boosting --n-estimators 3 --n-iter-no-change 1"])
def test_a_holdout_in_time_saves_a_model_of_all_the_rows(invoke, model):
    train = f"train data.parquet --target bad --out model.json --model {model}"
    printed = invoke(*train.split(), "--holdout", "0.2", "--time", "amount")
    assert "On the held-out rows" in printed
    assert "Fitted on all 60 rows" in printed
    assert {tree.nodes[0].rows for tree in sqltree.load("model.json").model_.trees} == {60}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--holdout 0.2", "Fitted on 48 rows, without the 12 held out\n"),
        ("--cv 2", "Fitted on all 60 rows\n"),
        ("--model boosting --n-iter-no-change 1", "all 60 rows, of which early stopping set some"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*worse than a constant")
def test_the_groups_are_no_feature_and_the_rows_are_stated(invoke, flags, said):
    train = f"train data.parquet --target bad --out model.json --groups w {flags}"
    assert said in invoke(*train.split())
    assert "w" not in sqltree.load("model.json").feature_names_in_


def test_a_model_is_continued_on_a_csv_and_refitted_on_its_latest_rows(invoke):
    for name, code in ("old.csv", "B7"), ("new.csv", "34"):
        lines = (f"12,{month},0\n{code},{month},1\n" for month in range(100))
        Path(name).write_text("zip,month,bad\n" + "".join(lines))
    train = "train --target bad --model boosting --n-estimators 3 --learning-rate 0.1 --out"
    invoke(*train.split(), "old.json", "old.csv")
    stopping = ["--n-iter-no-change", "2", "--time", "month"]
    invoke(*train.split(), "new.json", "new.csv", "--init-model", "old.json", *stopping)
    old, new = sqltree.load("old.json"), sqltree.load("new.json")
    assert new.n_estimators_ == 6 and new.model_.trees[:3] == old.model_.trees
    assert new.score("new.csv", "bad") == 1


def test_a_model_is_continued_in_place_and_then_calibrated(invoke):
    train = "train data.parquet --target bad --model boosting --out model.json --n-estimators 2"
    train = [*train.split(), "--min-samples-leaf", "5"]
    invoke(*train)
    watching = ["--n-iter-no-change", "2", "--scoring", "auc", "--validation", "data.parquet"]
    assert "Validation AUC" in invoke(*train, "--init-model", "model.json", *watching)
    model = sqltree.load("model.json")
    assert model.n_estimators_ == 2 + len(model.train_loss_)
    with pytest.raises(sqltree.InputError, match="--init-model cannot go with --holdout"):
        invoke(*train, "--init-model", "model.json", "--holdout", "0.2")
    calibrate = ["calibrate", "model.json", "data.parquet", "--method", "isotonic", "--out"]
    assert "isotonic calibration; saved to" in invoke(*calibrate, "calibrated.json")
    expected = model.calibrated("data.parquet", method="isotonic")
    assert sqltree.load("calibrated.json").model_ == expected.model_
    with pytest.raises(sqltree.InputError, match=r"model\.json"):
        invoke(*calibrate, "model.json")


def test_the_rounds_may_be_left_to_early_stopping(invoke):
    flags = [*TRAIN.replace("3", "auto").split(), "--n-iter-no-change", "2"]
    assert "for the rounds that early stopping chose" in invoke(*flags, "--learning-rate", "auto")
    assert sqltree.load("model.json").n_estimators == "auto"
    with pytest.raises(sqltree.InputError, match="n_estimators='auto' is for boosting"):
        invoke(*TRAIN.replace("boosting", "forest").replace("3", "auto").split())
