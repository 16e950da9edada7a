"""Finds things in the JSON that DuckDB gives for a query's syntax tree or plan."""

from collections.abc import Iterator, Mapping
from typing import Any


def objects_in(tree: object) -> Iterator[dict[str, Any]]:
    """Every object in some parsed JSON, each before those inside it."""
    if isinstance(tree, dict):
        yield tree
        yield from objects_in(list(tree.values()))
    elif isinstance(tree, list):
        for child in tree:
            yield from objects_in(child)


def files_named_by(table: Mapping[str, Any]) -> list[str]:
    """The file that a table's name may be. Unquoted, a.parquet has a schema and a table."""
    parts = (table.get(f"{part}_name") for part in ("catalog", "schema", "table"))
    name = ".".join(filter(None, parts))
    return [name] if "." in name else []


def texts_given_to(function: Mapping[str, Any]) -> list[str]:
    """The strings in a function's first argument, if that is a string or a list of them."""
    arguments = function.get("arguments") or function.get("children") or []
    nodes = list(objects_in(arguments[:1]))
    calls = {node["function_name"] for node in nodes if "function_name" in node}
    values = (node.get(key) for node in nodes for key in ("value", "text"))
    return [each for each in values if isinstance(each, str)] if calls <= {"list_value"} else []
