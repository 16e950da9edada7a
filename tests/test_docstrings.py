"""An installed package has no `docs/`, so docstrings must be complete and their examples run."""

import ast
import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import sqltree

PACKAGE = Path(sqltree.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_give_what_they_show(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(module)
    # doctest would pass over the estimators, whose `__module__` is the public one.
    own = ast.parse(inspect.getsource(module)).body
    classes = (getattr(module, node.name) for node in own if isinstance(node, ast.ClassDef))
    texts = {cls.__name__: cls.__doc__ for cls in classes if cls.__module__ == "sqltree"}
    monkeypatch.setattr(module, "__test__", texts, raising=False)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    results = doctest.testmod(module, verbose=False, optionflags=flags)
    assert results.attempted
    assert not results.failed


def test_the_api_reference_has_a_page_for_each_public_name():
    page = Path(__file__).parents[1] / "docs" / "reference" / "api.md"
    listed = re.findall(r"^   (\w+)$", page.read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(sqltree.__all__)


@pytest.mark.parametrize("name", sqltree.__all__)
def test_a_public_name_lists_its_parameters_and_has_an_example(name):
    thing = getattr(sqltree, name)
    assert ">>> " in thing.__doc__
    function = thing.__init__ if inspect.isclass(thing) else thing
    arguments = set(inspect.signature(thing).parameters) if inspect.isfunction(function) else set()
    assert arguments <= set(re.findall(r"^ +(\w+): ", thing.__doc__, re.MULTILINE))

    members = inspect.getmembers(thing, lambda m: inspect.isfunction(m) or isinstance(m, property))
    assert [name for name, member in members if name[0] != "_" and not member.__doc__] == []
