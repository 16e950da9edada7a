"""What each form of source says that it can do, and that no other package asks for its class."""

import ast
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqltree
from sqltree.sources import Source, SourceVisitor, open_source

PACKAGE = Path(sqltree.__file__).parent
TABLE = pa.table({"x": [1.0, 2.0, None, 4.0], "empty": [None, float("nan"), None, None]})


def subclass_names(base):
    return {
        name for each in base.__subclasses__() for name in (each.__name__, *subclass_names(each))
    }


def class_tests(code):
    """The lines that name a form of source other than to annotate, to import or to build one."""
    tree, forms = ast.parse(code), subclass_names(Source)
    allowed = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            allowed.add(node.func)
        for annotation in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            allowed.update(ast.walk(annotation) if annotation else ())
    lines = []
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=name):
                if name in forms and node not in allowed:
                    lines.append(node.lineno)
            case ast.alias(name=name, asname=str()) if name in forms:
                lines.append(node.lineno)
    return lines


def test_no_code_outside_the_package_asks_which_class_a_source_is():
    outside = [path for path in PACKAGE.rglob("*.py") if PACKAGE / "sources" not in path.parents]
    found = {str(path): class_tests(path.read_text("utf-8")) for path in outside}
    assert {path: lines for path, lines in found.items() if lines} == {}


@pytest.mark.parametrize(
    "code",
    [
        "isinstance(source, ArrowTable | ParquetFiles)",
        "isinstance(source, sources.SparkFrame)",
        "type(source) is ArrowStream",
        "type(source).__name__ == 'EngineTable'",
        "match source:\n    case ArrowTable(): pass",
        "from sqltree.sources import ArrowTable as Table",
    ],
)
def test_each_way_of_asking_is_found(code):
    assert class_tests(code)


@pytest.fixture
def open_form(tmp_path):
    def open_form(form):
        if form == "files":
            pq.write_table(TABLE, tmp_path / "rows.parquet")
            return open_source(tmp_path / "rows.parquet")
        return open_source(TABLE if form == "table" else TABLE.to_reader())

    return open_form


class NameForm(SourceVisitor):
    def visit_files(self, source):
        return "files"

    def visit_table(self, source):
        return "table"

    def visit_stream(self, source):
        return "stream"


class ReadRows(SourceVisitor):
    def visit_stream(self, source):
        return source.read_table(["x"])


@pytest.mark.parametrize("form", ["files", "table", "stream"])
def test_a_visitor_gets_the_form_or_else_a_stream(open_form, form):
    source = open_form(form)
    assert source.accept(NameForm()) == form
    assert source.accept(ReadRows()) == TABLE.select(["x"])


@pytest.mark.parametrize("form", ["files", "table"])
def test_stored_forms_look_ahead_alike(open_form, form):
    source = open_form(form)
    assert source.find_empty(["x", "empty"]) == ["empty"]
    assert source.find_empty(["x", "empty"], min_rows=5) == []
    assert list(source.count_up_to({"x": [1.5, 9.0]}, first_only=False)) == [(4, {"x": [1, 3]})]
