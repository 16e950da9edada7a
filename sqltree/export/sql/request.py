"""What a caller asked to export, and the pieces of SQL that every form makes from it."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

from sqltree.errors import InputError, listing
from sqltree.export.reasons import Reasons
from sqltree.export.sql.assembler import expression
from sqltree.export.sql.conditions import ScoredColumns
from sqltree.export.sql.names import feature_columns, quote, quote_path, scored_columns
from sqltree.model import format as model_format
from sqltree.model.classes import class_names, class_of_interest
from sqltree.model.columns import Kind
from sqltree.model.model import Model
from sqltree.model.outputs import Output, named_outputs, resolve_output
from sqltree.sql.dialects import Dialect
from sqltree.sql.names import path_parts


@dataclass(frozen=True)
class ExportRequest:
    """The arguments of `to_sql`. Each is checked where it is first used."""

    model: Model
    dialect: Dialect
    output: str | Sequence[str] | None = None
    label: object = None
    threshold: float | None = None
    table: str | Sequence[str] | None = None
    name: str | Sequence[str] | None = None
    alias: str | None = None
    column_names: Mapping[str, str] | None = None
    output_names: Mapping[str, str] | None = None
    keep: str | Sequence[str] | None = None
    replace: bool = False
    reasons: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.replace, bool):
            raise InputError(f"replace must be True or False; got {self.replace!r}")

    @cached_property
    def result(self) -> Output:
        """The one output of an expression or a routine."""
        first, *others = self._output_names or ["prediction"]
        if others:
            raise InputError(
                f"this form has one result, and got the outputs {listing([first, *others])}; "
                "export one at a time, or all in form 'select', 'view' or 'table'"
            )
        return resolve_output(self.model, first, self.label, self.threshold)

    @cached_property
    def results(self) -> dict[str, Output]:
        """The columns that a query adds, by their default names."""
        is_only_for_reasons = self.wanted_reasons and not self._outputs_need_class
        label = None if is_only_for_reasons else self.label
        return named_outputs(self.model, self._output_names, label, self.threshold)

    @cached_property
    def wanted_reasons(self) -> Reasons | None:
        return Reasons.parse(self.model, self.reasons, self.label)

    @cached_property
    def added_kinds(self) -> dict[str, Kind]:
        """The kind of each of the `results`, and then of the reasons' columns, by default name."""
        kinds = {name: output.kind for name, output in self.results.items()}
        if self.wanted_reasons:
            kinds.update(zip(self.wanted_reasons.names, cycle((Kind.STRING, Kind.FLOAT))))
        return kinds

    @property
    def needs_query(self) -> bool:
        """Whether it asks for more than an expression can give."""
        has_options = self.keep is not None or self.output_names is not None
        return has_options or bool(self.wanted_reasons) or len(self._output_names or ()) > 1

    @cached_property
    def kept(self) -> list[str] | None:
        """The table's columns that a query gives, unless it gives all."""
        return None if self.keep is None else _names(self.keep, "keep")

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the model's file."""
        return model_format.digest(self.model)

    @cached_property
    def tag(self) -> str:
        """A word that occurs nowhere in the model or in any name: it is their hash."""
        paths = [list(path_parts(path, "name")) for path in (self.name, self.table) if path]
        others = self.alias, self.output_names, self.kept
        hashed = ascii((self.digest, paths, list(self.columns.values()), others))
        return f"sqltree_{hashlib.sha256(hashed.encode()).hexdigest()[:12]}"

    @property
    def comment(self) -> str:
        return f"/* {self._description} */"

    @property
    def comment_literal(self) -> str:
        """The same as a string, for an engine's catalog. None of its characters needs escaping."""
        return f"'{self._description}'"

    @cached_property
    def _description(self) -> str:
        """What traces a statement, a view or a table back to its model."""
        trees = self.model.trees
        leaves = sum(len(tree.leaves) for tree in trees)
        size = f"{len(trees):,} trees" if len(trees) > 1 else "1 tree"
        size += f", {leaves:,} leaves" if leaves > 1 else ", 1 leaf"
        facts = [size, f"model file SHA-256 {self.digest}"]
        if (name := self._class_in_question()) is not None:
            # Any other character might end the comment, or mean something to a client.
            plain = re.sub(r"[^A-Za-z0-9 _.+-]", lambda found: f"<U+{ord(found[0]):04X}>", name)
            facts.insert(1, f"class of interest {plain}")
        return f"sqltree {self.model.estimator}: {'; '.join(facts)}"

    def _class_in_question(self) -> str | None:
        """The class that a threshold, or a column with no class in its name, is about."""
        if not (self._outputs_need_class or self.wanted_reasons):
            return None
        if self.label is None and len(self.model.target.classes) != 2:
            return None
        index = class_of_interest(self.model, self.label)
        return None if index is None else class_names(self.model.target)[index]

    @property
    def _outputs_need_class(self) -> bool:
        outputs = self._output_names or ()
        return self.threshold is not None or "probability" in outputs or "score" in outputs

    @cached_property
    def _output_names(self) -> list[str] | None:
        if self.output is None:
            return None
        names = _names(self.output, "output")
        if not names:
            raise InputError("output is an empty list; name at least one, or leave it out")
        return names

    @cached_property
    def columns(self) -> dict[int, str]:
        """The name of each column that scoring needs, by its feature's index."""
        return feature_columns(self.model, self.column_names, self.dialect)

    @cached_property
    def quoted_columns(self) -> dict[int, str]:
        return {
            index: quote(name, "column_names", self.dialect) for index, name in self.columns.items()
        }

    @cached_property
    def scored_columns(self) -> ScoredColumns:
        return scored_columns(self.columns, self.alias, self.dialect)

    def expression(self) -> str:
        """The SQL for the requested output."""
        return expression(self.model, self.result, self.dialect, self.scored_columns)

    def create(self, kind: str) -> str:
        """The start of the statement that defines `name`."""
        verb = self.dialect.create_or_replace if self.replace else "CREATE"
        if verb is None:
            raise InputError(
                f"{self.dialect.name} cannot replace a {kind.lower()}; "
                "leave out replace, and drop the old one first"
            )
        return f"{verb} {kind} {quote_path(self.name, 'name', self.dialect)}"


def _names(given: object, option: str) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{option} must be a name or a list of names; got {given!r}")
    for at, name in enumerate(names):
        if name in names[:at]:
            raise InputError(f"{option} has {name!r} twice")
    return list(names)
