"""Which files a lazy source will read, so that no output takes the place of one."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqltree.sources.memory import is_instance
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import SourceSpec

_ARROW_PREFIXES = {"local": "", "s3": "s3://", "gcs": "gs://", "abfs": "abfs://"}


def find_paths_behind(data: Any) -> list[str]:
    """The paths, globs and URLs that a query, a view, a relation, a frame or a dataset names."""
    # DuckDB is imported only for its own sources, so that the Polars backend runs without it.
    if isinstance(data, SourceSpec):
        if data.table is None and data.query is None:
            return find_paths_behind(data.location)
        from sqltree.sources.query_paths import find_paths_in_selection

        return find_paths_in_selection(data)
    with reading("the plan of the data"):
        if is_instance(data, "duckdb", "DuckDBPyRelation"):
            from sqltree.sources.query_paths import find_paths_in_sql

            return find_paths_in_sql(data.sql_query(), data)
        if is_instance(data, "polars", "LazyFrame"):
            return list(_paths_in_plan(data._ldf.visit()))  # `explain` names only the first file
        if is_instance(data, "pyarrow.dataset", "UnionDataset"):
            return [path for child in data.children for path in find_paths_behind(child)]
        if is_instance(data, "pyarrow.dataset", "FileSystemDataset"):
            return _paths_in_dataset(data.files, data.filesystem)
    return []


def _paths_in_plan(plan: Any) -> Iterator[str]:
    with suppress(NotImplementedError):  # a step in Python, whose inputs can still be visited
        yield from map(str, getattr(plan.view_current_node(), "paths", ()))
    for node in plan.get_inputs():
        plan.set_node(node)
        yield from _paths_in_plan(plan)


def _paths_in_dataset(keys: list[str], filesystem: Any) -> list[str]:
    if filesystem.type_name == "subtree":
        return _paths_in_dataset([filesystem.base_path + key for key in keys], filesystem.base_fs)
    prefix = _ARROW_PREFIXES.get(filesystem.type_name)
    return [] if prefix is None else [prefix + key for key in keys]
