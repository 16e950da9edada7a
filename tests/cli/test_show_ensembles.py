"""`sqltree show` on the file of a forest or of boosted trees."""

from pathlib import Path

import pytest

from sqltree import InputError
from sqltree.storage.model_files import save_model as save
from tests.support.ensembles import random_ensemble


@pytest.fixture(autouse=True)
def models(table):
    save(random_ensemble("forest-binary", trees=3, depth=1), "forest.json")
    save(random_ensemble("boosting-binary", trees=3, depth=1), "boosted.json")


def test_text_and_importances_are_of_any_ensemble(invoke):
    for name in ("forest.json", "boosted.json"):
        assert invoke("show", name).count("\ntree ") == 3
        assert invoke("show", name, "--tree", "2").count("\ntree ") == 1
        assert invoke("show", name, "--importances").count("%") == 3


def test_pictures_and_rules_are_of_one_tree_of_a_forest(invoke):
    assert "every row" in invoke("show", "forest.json", "--rules", "--tree", "1")
    assert invoke("show", "forest.json", "--dot", "--tree", "2").count("->") == 2
    invoke("show", "forest.json", "--tree", "0", "--out", "tree.svg")
    assert "<svg" in Path("tree.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["forest.json", "--dot"], "--tree\\), from 0 to 2"),
        (["forest.json", "--tree", "3"], "from 0 to 2; got 3"),
        (["boosted.json", "--rules", "--tree", "0"], "a boosted tree predicts nothing alone"),
    ],
)
def test_mistakes(invoke, arguments, message):
    with pytest.raises(InputError, match=message):
        invoke("show", *arguments)
