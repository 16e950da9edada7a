"""A type checker accepts exactly the keywords that each estimator takes, with their types."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import sqltree
from sqltree.model.model import ESTIMATOR_NAMES
from sqltree.parameters.catalog import PARAMETERS

PACKAGE = Path(sqltree.__file__).parent
TAKEN = {name: getattr(sqltree, name)().get_params() for name in ESTIMATOR_NAMES.values()}
OTHER_VALUES = {
    "max_depth": None,
    "min_samples_leaf": 0.1,
    "max_features": "log2",
    "class_weight": {"bad": 2},
    "monotonic_cst": {"debt": 1},
    "ordinal_features": {"size": ["S", "M"]},
    "pair_features": [("a", "+", "b")],
    "features": ["a", "b"],
    "l2_regularization": 1.5,
    "memory_limit": "1GB",
}


def find_errors(calls, directory):
    """The code of mypy's error for each call that has one."""
    pytest.importorskip("mypy", reason="it needs mypy")
    program = directory / "program.py"
    program.write_text("".join(["import sqltree\n", *(f"sqltree.{call}\n" for call in calls)]))
    # Only the modules that make the signatures are read, since all would take half a minute.
    modules = [PACKAGE / "__init__.py", PACKAGE / "estimators", PACKAGE / "parameters"]
    options = ["--config-file=", "--follow-imports=skip", "--no-site-packages"]
    printed = subprocess.run(
        [sys.executable, "-m", "mypy", *options, program.name, *modules],
        cwd=directory,
        capture_output=True,
        text=True,
        check=False,
    ).stdout
    errors = re.findall(r"^program\.py:(\d+): error: .*\[([\w-]+)\]$", printed, re.MULTILINE)
    return {calls[int(line) - 2]: code for line, code in errors}


def test_mypy_accepts_the_real_keywords_with_their_types_and_nothing_else(tmp_path):
    expected = {}
    for estimator, defaults in TAKEN.items():
        for name, parameter in PARAMETERS.items():
            if name not in defaults:
                expected[f"{estimator}({name}={parameter.default!r})"] = "call-arg"
                continue
            expected[f"{estimator}({name}={defaults[name]!r})"] = None
            if name in OTHER_VALUES:
                expected[f"{estimator}({name}={OTHER_VALUES[name]!r})"] = None
            if name != "pos_label":  # a label may be of any type
                expected[f"{estimator}({name}=object())"] = "arg-type"
    assert expected["DecisionTreeClassifier(n_estimators=100)"] == "call-arg"
    errors = find_errors(list(expected), tmp_path)
    assert {call: errors.get(call) for call in expected} == expected


@pytest.mark.parametrize(("method", "task"), ESTIMATOR_NAMES)
def test_an_estimator_inherits_the_parameters_declared_for_it(method, task):
    declared = [
        name for name, each in PARAMETERS.items() if method in each.methods and task in each.tasks
    ]
    assert list(TAKEN[ESTIMATOR_NAMES[method, task]]) == declared
