"""Each mistake gives one clear error, and leaves nothing behind."""

import json
import os
import signal
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree import InputError, ResourceError
from tests.support.disk import full_disk
from tests.support.hosts import SERVERS


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    """A directory for temporary files, and the working directory. It must end up empty."""
    directory = tmp_path_factory.mktemp("scratch")
    monkeypatch.chdir(directory)
    yield directory
    assert not list(directory.iterdir())


@pytest.fixture(scope="module")
def noise():
    random = np.random.default_rng(0)
    return pa.table({name: random.random(1_000_000) for name in "abcdey"})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("criterion", "squared_error"),
        ("criterion", None),
        *(("max_depth", value) for value in (0, -1, 2.0, "3", True, 10_001)),
        *(("min_samples_split", value) for value in (1, 0.0, 1.5, None)),
        *(("min_samples_leaf", value) for value in (0, 1.0, np.nan, 10**400)),
        *(("min_weight_fraction_leaf", value) for value in (-0.1, 0.6)),
        *(("min_impurity_decrease", value) for value in (-1, np.inf, np.nan, "0")),
        *(("max_bins", value) for value in (1, 65_536, "all", 2.5)),
        *(("max_leaf_nodes", value) for value in (1, 2.0)),
        *(("ccp_alpha", value) for value in (-0.1, np.nan, None)),
        *(("pair_features", value) for value in ("product", 3, [("a", "*", "b")])),
        ("min_samples_category", 0),
        *(("class_weight", value) for value in ("even", [1, 2], {0: -1}, {0: np.nan}, {0: "1"})),
        *(("features", value) for value in ([], [0, 1], 3)),
        ("exclude", [None]),
        ("categorical_features", [True, False]),
        ("backend", "duck"),
        *(("memory_limit", value) for value in ("lots", "512", "-1GB", "1kB", 512, 0.5)),
        *(("threads", value) for value in (0, -1, 1.5, True)),
        *(("temp_directory", value) for value in ("no/such/directory", 3)),
        ("progress", "yes"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_parameter_is_named_before_the_data_is_opened(classifier, name, value):
    with pytest.raises(InputError, match=name):
        classifier(**{name: value}).fit("absent.parquet", "y")


@pytest.mark.parametrize("path", ["absent.parquet", "absent/*.parquet", "*.csv"])
def test_a_path_that_matches_nothing(classifier, scratch, path):
    with pytest.raises(FileNotFoundError, match="matches no file"):
        classifier(temp_directory=scratch).fit(path, "y")


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: b"a,b\n1,2\n",
        lambda content: b"",
        lambda content: content[:4] + b"\xff" * 2000 + content[2004:],
    ],
    ids=["truncated", "not parquet", "empty", "damaged pages"],
)
def test_a_damaged_file_is_named(classifier, fitted, loans, scratch, tmp_path, damage):
    for name in ("good", "broken"):
        pq.write_table(loans, tmp_path / f"{name}.parquet")
    broken = tmp_path / "broken.parquet"
    broken.write_bytes(damage(broken.read_bytes()))
    with pytest.raises(InputError, match=r"broken\.parquet"):
        classifier(temp_directory=scratch).fit(tmp_path, "bad")
    with pytest.raises(InputError, match=r"broken\.parquet"):
        fitted.predict_to(tmp_path, scratch / "out.csv")


def test_no_rows(classifier, loans, scratch, tmp_path):
    empty = loans.slice(0, 0)
    pq.write_table(empty, tmp_path / "empty.parquet")
    (tmp_path / "empty.csv").write_text("age,bad\n")
    for data in (empty, empty.to_reader(), *tmp_path.iterdir()):
        with pytest.raises(InputError, match="no rows"):
            classifier(temp_directory=scratch).fit(data, "bad")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ([None, None], "missing"),
        ([np.nan, np.nan], "missing"),
        ([1.0, np.inf], "infinite"),
        ([-np.inf, 1.0], "infinite"),
        (["1", "2"], "numeric"),
        (pa.array([1, 2], pa.date32()), "numeric"),
    ],
)
def test_a_bad_regression_target(regressor, scratch, target, message):
    with pytest.raises(InputError, match=f"target 'y'.*{message}"):
        regressor(temp_directory=scratch).fit(pa.table({"x": [1, 2], "y": target}), "y")


def test_thousands_of_classes(classifier, scratch):
    with pytest.raises(InputError, match=r"target 'y'.*1,000.*regressor"):
        classifier(temp_directory=scratch).fit(pa.table({"x": range(5000), "y": range(5000)}), "y")


@pytest.mark.parametrize(
    "weights", [[1, -1], [1, None], [1, np.nan], [1, np.inf], [0, 0], [None, None]]
)
def test_bad_weights(classifier, scratch, weights):
    table = pa.table({"x": [1, 2], "y": [0, 1], "w": weights})
    with pytest.raises(InputError, match="sample_weight"):
        classifier(temp_directory=scratch).fit(table, "y", "w")


def test_a_weight_for_a_label_that_is_no_class(classifier, loans):
    with pytest.raises(InputError, match="class_weight"):
        classifier(class_weight={2: 5}).fit(loans, "bad")


@pytest.mark.parametrize(
    "change",
    [
        {"version": 999},
        {"trees": []},
        {"estimator": "Oracle"},
        {"estimator": "DecisionTreeRegressor", "parameters": {}},
        {"parameters": {"max_depth": -1}},
        {"parameters": {"colour": "red"}},
        {"parameters": {"temp_directory": "elsewhere"}},
        {"parameters": {"class_weight": {"one": 1}}},
    ],
    ids=str,
)
def test_a_damaged_or_newer_model_file(fitted, saved, tmp_path, change):
    (tmp_path / "model.json").write_text(json.dumps(json.loads(saved(fitted)) | change))
    with pytest.raises(InputError, match=r"model\.json"):
        sqltree.load(tmp_path / "model.json")


def test_a_truncated_model_file(fitted, saved, tmp_path):
    (tmp_path / "model.json").write_bytes(saved(fitted)[:-40])
    with pytest.raises(InputError, match=r"model\.json"):
        sqltree.load(tmp_path / "model.json")


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_a_full_disk_under_predictions(fitted, loans, scratch, name):
    with pytest.raises(ResourceError, match="space"), full_disk(1000):
        fitted.predict_to(loans, scratch / name)


def test_a_full_disk_under_a_model(fitted, scratch):
    with pytest.raises(ResourceError, match="space"), full_disk(100):
        fitted.save(scratch / "model.json")


def test_a_full_disk_under_a_fit(backend, regressor, noise, scratch):
    if backend in SERVERS:
        pytest.xfail("a server's disk is its own; see tests/engines/server/test_guest.py")
    with pytest.raises(ResourceError, match="space"), full_disk(100_000):
        regressor(temp_directory=scratch).fit(noise.to_reader(50_000), "y")


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0.1, 0.5, 1.5])
def test_ctrl_c_stops_a_long_fit(regressor, noise, scratch, delay):
    estimator = regressor(max_depth=None, max_bins=None, temp_directory=scratch)
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    started = time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            estimator.fit(noise, "y")
    finally:
        timer.cancel()
    assert time.monotonic() - started < delay + 2
    assert not hasattr(estimator, "model_")
