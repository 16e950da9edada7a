"""The names in an export, checked so that no engine shortens one or takes it for another."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from sqltree.errors import InputError, suggest
from sqltree.export.sql.conditions import ScoredColumn, ScoredColumns
from sqltree.model.model import Model
from sqltree.sql.dialects import Dialect
from sqltree.sql.dialects.common import BACKTICKED
from sqltree.sql.names import path_parts
from sqltree.sql.quoting import identifier, text


def quote(name: object, option: str, dialect: Dialect) -> str:
    """One name as SQL. `option` is where the caller can give another."""
    if not isinstance(name, str) or not name:
        raise InputError(f"{option} takes names, as text that is not empty; got {name!r}")
    limit, unit = dialect.limits.name_length, dialect.limits.name_unit
    if limit and (length := _length(name, unit)) > limit:
        raise InputError(
            f"the name {name!r} has {length} {unit}, and {dialect.name} allows "
            f"{limit}; give a shorter one with {option}"
        )
    return identifier(name, dialect)


def quote_path(path: object, option: str, dialect: Dialect) -> str:
    return dotted([(part, option) for part in path_parts(path, option)], dialect)


def dotted(parts: Sequence[tuple[str, str]], dialect: Dialect) -> str:
    """A qualified name as SQL, from each part and the option that it came from."""
    quoted = [quote(name, option, dialect) for name, option in parts]
    if dialect.path_clause:
        unquotable, template = dialect.path_clause
        if any(re.search(unquotable, name) for name, _ in parts):
            plain = replace(dialect, identifiers=(BACKTICKED,))
            path = ".".join(identifier(name, plain) for name, _ in parts)
            return template.format(text(path, dialect))
    return ".".join(quoted)


def feature_columns(model: Model, column_names: object, dialect: Dialect) -> dict[int, str]:
    """The name of each column that the model uses, by its index among the features."""
    features = [feature.name for feature in model.inputs]
    held_in = renamed(features, column_names, "column_names")
    used = {index: held_in[model.features[index].name] for index in model.used_columns}
    check_distinct(list(used.values()), (), "column_names", dialect)
    return used


def scored_columns(names: Mapping[int, str], alias: str | None, dialect: Dialect) -> ScoredColumns:
    """The named columns as SQL, qualified by the alias if there is one."""
    prefix = [] if alias is None else [(alias, "alias")]
    return {
        index: ScoredColumn(dotted([*prefix, (name, "column_names")], dialect))
        for index, name in names.items()
    }


def result_columns(
    defaults: Sequence[str], output_names: object, existing: Collection[str], dialect: Dialect
) -> list[str]:
    """The names, as SQL, of the columns that a query adds to the `existing` ones."""
    names = list(renamed(defaults, output_names, "output_names").values())
    check_distinct(names, existing, "output_names", dialect)
    if dialect.rejected_names:
        is_rejected, fault = dialect.rejected_names
        for name in names:
            if is_rejected(name):
                raise InputError(
                    f"{dialect.name} cannot keep the column name {name!r}, which has {fault}; "
                    "give another with output_names"
                )
    return [quote(name, "output_names", dialect) for name in names]


def _length(name: str, unit: str) -> int:
    if unit == "bytes":
        return len(name.encode("utf-8", "surrogatepass"))
    if unit == "UTF-16 units":
        return len(name.encode("utf-16-le", "surrogatepass")) // 2
    return len(name)


def renamed(names: Sequence[str], changes: object, option: str) -> dict[str, str]:
    """Each name with its new one, from the `changes` that a caller gave as `option`."""
    changes = {} if changes is None else changes
    if not isinstance(changes, Mapping):
        raise InputError(f"{option} must be a dict from name to new name; got {changes!r}")
    for old, new in changes.items():
        if old not in names:
            raise InputError(f"{option} has the unknown name {old!r}; {suggest(old, names)}")
        if not isinstance(new, str) or not new:
            raise InputError(f"{option} must give a new name for {old!r}; got {new!r}")
    return {name: changes.get(name, name) for name in names}


def check_distinct(
    names: Sequence[str], others: Collection[str], option: str, dialect: Dialect
) -> None:
    """Refuse a name that the engine would take for another of them, or for one of the `others`."""
    fold = dialect.fold_case or str
    taken = {fold(name): name for name in others}
    for name in names:
        if fold(name) in taken:
            raise InputError(
                f"the columns {name!r} and {taken[fold(name)]!r} have the same name in "
                f"{dialect.name}; tell them apart with {option}"
            )
        taken[fold(name)] = name
