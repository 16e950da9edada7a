"""A table's definition as Trino shows it, taken apart so that a copy can be made from it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_INNERMOST = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_OPTIONS = re.compile(r"\s(NOT NULL|COMMENT |DEFAULT |WITH _)")
_LOCATION = re.compile(r"(external_|data_)?location = ")
# A connector names a new table's directory after it, and sqltree makes each under a scratch name.
_DEFAULT_LOCATION = re.compile(r"location = '.*/sqltree_[0-9a-f]+_result\d+(-[0-9a-f]+)?/?'")


@dataclass(frozen=True)
class Definition:
    """Each part is SQL. The table's comment is left out."""

    columns: Sequence[str]
    properties: Sequence[str]
    """Without a location that the connector chose, since it will choose another for a copy."""

    @classmethod
    def parse(cls, shown: str) -> Self:
        """`shown` is what SHOW CREATE TABLE gives after its first line, which ends in `(`."""
        end = _mask(shown).index(")")
        columns, rest = shown[:end], shown[end + 1 :]
        properties = []
        if clause := re.search(r"WITH (_+)", _mask(rest)):
            properties = _split(rest[clause.start(1) + 1 : clause.end(1) - 1])
        chosen = [each for each in properties if not _DEFAULT_LOCATION.fullmatch(each)]
        return cls(_split(columns), chosen)

    @property
    def has_chosen_location(self) -> bool:
        return any(map(_LOCATION.match, self.properties))

    def spell_copy(self, types: Mapping[str, str]) -> str:
        """What follows a name in CREATE TABLE. `types` adds or changes columns, by quoted name."""
        columns, added = [], dict(types)
        for column in self.columns:
            name, options = _split_column(column)
            new_type = added.pop(name if name.startswith('"') else f'"{name}"', None)
            columns.append(f"{name} {new_type}{options}" if new_type else column)
        columns += [f"{name} {type_name}" for name, type_name in added.items()]
        properties = f" WITH ({', '.join(self.properties)})" if self.properties else ""
        return f"({', '.join(columns)}){properties}"


def _split_column(column: str) -> tuple[str, str]:
    """Its name, and what follows its type."""
    masked = _mask(column)
    name_end = masked.index(" ")
    options = _OPTIONS.search(masked, name_end + 1)
    return column[:name_end], column[options.start() :] if options else ""


def _split(items: str) -> list[str]:
    return [items[slice(*each.span())].strip() for each in re.finditer("[^,]+", _mask(items))]


def _mask(sql: str) -> str:
    """The same length of text, with underscores for all that is in quotes or brackets."""
    for pattern in (_QUOTED, _INNERMOST):
        while pattern.search(sql):
            sql = pattern.sub(lambda match: "_" * len(match[0]), sql)
    return sql
