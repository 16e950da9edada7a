import copy
import json
import math
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sqltree
from sqltree.errors import InputError, PathNotFoundError
from sqltree.export.sql.forms import to_sql
from sqltree.model.columns import Kind
from sqltree.model.format import dumps, loads
from sqltree.model.model import Target
from sqltree.model.outputs import resolve_output
from sqltree.storage.model_files import load_model as load
from sqltree.storage.model_files import save_model as save
from tests.support.random_models import CONSTANTS, REGRESSION, leaves_of, random_model

# Never regenerate this file: it stands for the models that users have already saved.
SAVED = Path(__file__).parent / "saved" / "version-1.json"
TEXT = SAVED.read_text(encoding="utf-8")
NODES = ("trees", 0, "nodes")


def edited(place, value):
    document = entry = json.loads(TEXT)
    for key in place[:-1]:
        entry = entry[key]
    entry[place[-1]] = copy.deepcopy(value)
    return json.dumps(document)


def places(entry, place=()):
    if isinstance(entry, dict | list):
        for key in entry if isinstance(entry, dict) else range(len(entry)):
            yield (*place, key)
            yield from places(entry[key], (*place, key))


def read_as_javascript_would(text):
    def exact(token):
        assert abs(int(token)) <= 2**53
        return int(token)

    return json.loads(text, parse_int=exact, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "target", [REGRESSION, *(Target(None, kind, tuple(CONSTANTS[kind])) for kind in Kind)]
)
def test_round_trip(tmp_path, target):
    model = random_model(0, leaves=200, target=target)
    save(model, tmp_path / "model.json")
    assert load(tmp_path / "model.json") == model
    text = dumps(model)
    assert dumps(loads(text)) == text
    nodes = read_as_javascript_would(text)["trees"][0]["nodes"]
    assert sum('"id"' in line for line in text.split("\n")) == len(nodes)


def test_the_order_of_parameters_does_not_show():
    model = random_model(0)
    first, second = (replace(model, parameters=dict.fromkeys(keys)) for keys in ("ab", "ba"))
    assert dumps(first) == dumps(second)


@pytest.mark.parametrize("name", ["covers", "pos-label", "sigmoid", "isotonic"])
def test_a_version_3_file_is_read_whole(name):
    text = SAVED.with_name(f"version-3-{name}.json").read_text(encoding="utf-8")
    assert dumps(loads(text)) == text


def test_a_version_3_file_predicts_and_explains_as_it_did():
    """The saved model has one split, whose sides weigh 19 to 1."""
    model = sqltree.load(SAVED.with_name("version-3-covers.json"))
    scores = model.decision_function([{"debt": 0}, {"debt": 1}])
    assert scores == pytest.approx([1.2772681, 1.0620227])
    base = model.contributions([{"debt": 0}])[0, -1]
    assert base == pytest.approx(0.95 * scores[0] + 0.05 * scores[1])
    named = sqltree.load(SAVED.with_name("version-3-pos-label.json"))
    assert named.predict([{"debt": 0}, {"debt": 1}], threshold=0.1).tolist() == ["bad", "bad"]


def test_a_calibrated_file_predicts_as_it_did():
    """Both have the one split of the model above, whose scores are 1.277 and 1.062."""
    rows = [{"debt": 0}, {"debt": 1}]
    sigmoid, isotonic = (
        sqltree.load(SAVED.with_name(f"version-3-{method}.json"))
        for method in ("sigmoid", "isotonic")
    )
    scores = np.array([1.2772681, 1.0620227])
    assert sigmoid.predict_proba(rows)[:, 1] == pytest.approx(1 / (1 + np.exp(6 - 5 * scores)))
    assert isotonic.predict_proba(rows)[:, 1] == pytest.approx([0.75, 0.25 + 2 * (scores[1] - 1)])
    for model in (sigmoid, isotonic):
        assert model.predict(rows).tolist() == model.classes_[::-1].tolist()


@pytest.mark.parametrize("cover", [0, 5.0, "1"])
def test_a_damaged_cover_is_refused(cover):
    document = json.loads(SAVED.with_name("version-3-covers.json").read_text(encoding="utf-8"))
    document["trees"][0]["nodes"][1]["cover"] = cover
    with pytest.raises(InputError, match=r"nodes\[[01]\]\.cover is"):
        loads(json.dumps(document))


def test_a_version_1_file_predicts_as_it_did():
    """The saved tree is a chain: each change below leaves it one split further down."""
    always_right = {
        "id": 2**53 + 2,
        "ratio": math.nextafter(0.1, 1),
        "price": None,
        "active": True,
        "city": "zürich",
        "born": date(2000, 1, 2),
        "opens": time(12, 0, 0, 1),
        "seen": pd.Timestamp("2020-01-01 00:00:00.000000002"),
        "paid": datetime(2020, 1, 1, 0, 0, 1, tzinfo=UTC),
        "zone": 2,
    }
    changes = [
        {"id": 2**53 + 1},
        {"ratio": -math.inf},
        {"ratio": None},
        {"price": Decimal("19.99")},
        {"active": False},
        {"city": "Zürich"},
        {"born": date(2000, 1, 1)},
        {"opens": time(12)},
        {"seen": pd.Timestamp("2020-01-01 00:00:00.000000001")},
        {"paid": datetime(2020, 1, 1, tzinfo=UTC)},
        {"zone": 3},
        {"price": 20},
        {},
    ]
    model = load(SAVED)
    leaves = leaves_of(model, [always_right | change for change in changes])
    assert leaves == [*range(1, 24, 2), 24]
    assert [resolve_output(model).values[leaf] for leaf in leaves] == ["yes", "no"] * 6 + ["no"]
    assert dumps(model) == TEXT


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("version",), 4, "version 4.*upgrade"),
        (("version",), True, "its version is True"),
        (("format",), "other", "not a sqltree model"),
        (("estimator",), "os.system", "estimator is 'os.system'"),
        (("estimator",), "DecisionTreeRegressor", "target.kind"),
        (("target", "classes"), ["yes", "no"], "ascending"),
        (("target", "classes"), ["no", "\ud800"], r"classes\[1\]"),
        (("features", 1, "name"), "id", "distinct names"),
        (("trees",), [], "0 trees"),
        (NODES, [], "at least one node"),
        ((*NODES, 0, "left"), 0, "preorder"),
        ((*NODES, 0, "right"), 1, "preorder"),
        ((*NODES, 0, "right"), 99, "from 0 to 24"),
        ((*NODES, 1, "rows"), 2, "sum of its children's"),
        ((*NODES, 1, "weight"), 0, "positive"),
        ((*NODES, 1, "value"), [4.0], "each class"),
        ((*NODES, 1, "value"), [5.0, -1.0], "at least 0"),
        ((*NODES, 1, "value"), [5.0, 1.0], "sum to the node's"),
        ((*NODES, 1, "impurity"), math.nan, "NaN is not a finite number"),
        ((*NODES, 0, "split", "feature"), -1, "from 0 to 9"),
        ((*NODES, 0, "split", "feature"), 4, "type is 'threshold'"),
        ((*NODES, 0, "split", "threshold"), 1.5, "whole number"),
        ((*NODES, 0, "split", "threshold"), "1 OR TRUE", "kind integer"),
        ((*NODES, 2, "split", "threshold"), "nan", "finite number"),
        ((*NODES, 6, "split", "threshold"), "1." + "0" * 38, "38 digits"),
        ((*NODES, 6, "split", "threshold"), "0." + "0" * 39, "38 digits"),
        ((*NODES, 8, "split", "threshold"), True, "boolean"),
        ((*NODES, 12, "split", "threshold"), "2000-02-30", "kind date"),
    ],
)
def test_damage_is_named(place, value, message):
    with pytest.raises(InputError, match=message):
        loads(edited(place, value))


@pytest.mark.parametrize("value", [None, -1, 10**400, "x", [[]], {}], ids=lambda v: repr(v)[:5])
def test_any_edit_is_refused_or_leaves_a_model_that_exports(value):
    for place in places(json.loads(TEXT)):
        with suppress(InputError):
            to_sql(loads(edited(place, value)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT[:900].encode(), "damaged"),
        (TEXT.replace("0.25", "1e999").encode(), "damaged"),
        (b"", "not a sqltree model"),
        (b"a,b\n1,2\n", "not a sqltree model"),
        (b"PAR1\x15\xff\xfe", "not a sqltree model"),
        (b'{"a":' * 100_000, "not a sqltree model"),
    ],
    ids=["cut short", "overflow", "empty", "csv", "binary", "deeply nested"],
)
def test_other_files(tmp_path, content, message):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"model\.json' is (a )?{message}"):
        load(tmp_path / "model.json")


def test_no_file(tmp_path):
    with pytest.raises(PathNotFoundError, match="absent"):
        load(tmp_path / "absent")
    with pytest.raises(InputError, match="directory"):
        load(tmp_path)


def test_a_large_file_is_refused_from_its_first_bytes(tmp_path):
    path = tmp_path / "data.json"
    path.write_text('{"features": [' + "1, " * 10_000_000 + "1]}")
    tracemalloc.start()
    with pytest.raises(InputError, match="not a sqltree model"):
        sqltree.load(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 2


@pytest.mark.parametrize("order", [list, sorted, reversed])
def test_a_large_model_opens_however_a_tool_laid_it_out(tmp_path, order):
    path, model = tmp_path / "model.json", sqltree.DecisionTreeRegressor()
    model.fit([[row] for row in range(16)], range(16)).save(path)
    members = order(json.loads(path.read_text()).items())
    path.write_text(json.dumps(dict(members), indent=2000))
    assert path.stat().st_size > 2**21
    assert sqltree.load(path).model_ == model.model_
