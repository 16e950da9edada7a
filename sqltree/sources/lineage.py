"""Which files a lazy source will read, so that no output takes the place of one."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sqltree.errors import InputError
from sqltree.sources.memory import is_instance
from sqltree.storage.file_sets import find_files
from sqltree.storage.filesystem import File, locate
from sqltree.storage.library_errors import reading
from sqltree.storage.locations import Location, SourceSpec, options_of, scheme_of, with_options
from sqltree.storage.object_stores import STORES

_ARROW_PREFIXES = {"local": "", "s3": "s3://", "gcs": "gs://", "abfs": "abfs://"}


def check_not_read(
    output: Location, inputs: Iterable[Location], *, is_directory: bool = False
) -> None:
    """Refuse an output that is or holds one of the inputs, or that their next read would find."""
    place = locate(output)
    for name in inputs:
        if STORES.get(scheme_of(name), "") != place.store:
            continue
        try:
            given = locate(with_options(name, options_of(output)))
        except InputError:  # it is no place that sqltree could write to
            continue
        check_apart(output, [given])
        holds_files = place.is_within(given) if given.is_remote else given.local_path.is_dir()
        if holds_files or re.search(r"[*?[]", str(given)):
            try:
                files = find_files([with_options(name, options_of(output))])
            except InputError:  # reading it will say why, or will do so in another way
                continue
            check_apart(output, files.files)
            files.check_output(output, is_directory=is_directory)


def check_apart(output: Location, files: Iterable[File]) -> None:
    """Refuse an output that is one of the files, or a directory above one."""
    place = locate(output).resolved()
    for file in files:
        if is_same_file(file, place):
            raise InputError(f"cannot write '{output}': it is also an input; write to another path")
        if file.resolved().is_within(place):
            raise InputError(f"cannot write '{output}': the input is in it; write somewhere else")


def is_same_file(one: File, other: File) -> bool:
    if one.is_remote or other.is_remote:
        return one == other
    with suppress(OSError):
        return one.local_path.samefile(other.path)
    return False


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
