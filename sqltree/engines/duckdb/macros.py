"""A model as plain macros over a row, which any DuckDB client can call.

Each macro carries a comment that names its model. That is how sqltree knows what it may replace:
a macro that the user creates, also over one of these, has no such comment.
"""

from collections.abc import Sequence
from enum import StrEnum

from sqltree.engines.duckdb.catalog import Catalog, qualified
from sqltree.errors import InputError, listing
from sqltree.export.sql.assembler import macro_body
from sqltree.export.sql.case import literals
from sqltree.export.sql.conditions import ScoredColumn, ScoredColumns
from sqltree.model.classes import class_names, class_of_interest, is_class_in_doubt
from sqltree.model.columns import Kind
from sqltree.model.model import Method, Model
from sqltree.model.outputs import Output, probability_output, resolve_output
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.dialects.common import ascii_lower
from sqltree.sql.quoting import literal, text

_SUFFIXES = ("", "_probability", "_leaf")
# The parser rewrites calls of these, so a macro could be created but would never be called.
_REWRITTEN = ("ifnull", "date", "try", "unlist")


class Origin(StrEnum):
    """What created a model's macros."""

    REGISTER = "register"
    FIT = "sqltree_fit"

    def comment(self, name: str) -> str:
        return f"sqltree model {ascii_lower(name)}, made by {self}"


def register(connection: object, name: str, model: Model) -> None:
    catalog = Catalog(connection)
    with catalog.transaction():
        create_macros(catalog, name, model, Origin.REGISTER)


def macro_names(name: str) -> list[str]:
    """The names that a model of this name reserves, whatever its task."""
    return [name + suffix for suffix in _SUFFIXES]


def create_macros(catalog: Catalog, name: str, model: Model, origin: Origin) -> None:
    """Create or replace the model's macros in the current schema, in the caller's transaction."""
    check_available(catalog, name, origin)
    definitions = _definitions(name, model)
    drop_macros(catalog, name)
    for macro, definition in definitions.items():
        catalog.run(f"CREATE MACRO {catalog.here(macro)}{definition}")
        catalog.run(f"COMMENT ON MACRO {catalog.here(macro)} IS {_text(origin.comment(name))}")


def drop_macros(catalog: Catalog, name: str) -> bool:
    """Drop the model's own macros from the current schema, and say whether there were any."""
    comments = [origin.comment(name) for origin in Origin]
    macros = catalog.run(
        "SELECT DISTINCT database_name, schema_name, function_name FROM duckdb_functions() "
        "WHERE database_name = current_database() AND schema_name = current_schema() "
        "AND list_contains(?, comment)",
        comments,
    )
    for macro in macros:
        catalog.run(f"DROP MACRO {qualified(*macro)}")
    return bool(macros)


def check_available(catalog: Catalog, name: object, origin: Origin) -> None:
    """Refuse a name under which the model would replace or hide something, or be hidden."""
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"the model's name must be text that is not empty; got {name!r}")
    if catalog.is_read_only:
        raise InputError(f"cannot create model {name!r}: the current database is read-only")
    keywords = "SELECT list(keyword_name) FROM duckdb_keywords() WHERE keyword_category <> ?"
    reserved_words = catalog.value(keywords, "unreserved")
    if ascii_lower(name) in (*_REWRITTEN, *reserved_words):
        raise InputError(f"{name!r} is a word of SQL; choose another name for the model")
    own_comments = [each.comment(name) for each in Origin]
    if clash := find_clash(catalog, macro_names(name), own_comments):
        raise InputError(f"model {name!r} would replace or hide {clash}; choose another name")
    if origin is Origin.REGISTER and _was_fitted_here(catalog, name):
        raise InputError(
            f"model {name!r} was made by sqltree_fit, and its macros must match the stored model; "
            "choose another name, or call sqltree_drop first"
        )


def find_clash(catalog: Catalog, names: Sequence[str], comments: Sequence[str]) -> str | None:
    """Describe a visible function that has one of the names, and none of the comments."""
    wanted = {ascii_lower(name) for name in names}
    functions = catalog.run(
        "SELECT database_name, schema_name, function_name, internal, comment "
        "FROM duckdb_functions() WHERE list_contains(list_transform(?, lambda n: lower(n)), "
        "lower(function_name)) AND (internal OR in_search_path(database_name, schema_name))",
        names,
    )
    for database, schema, function, is_internal, comment in functions:
        if ascii_lower(function) in wanted and comment not in comments:
            if is_internal:
                return f"the built-in function {function!r}"
            return f"the macro {qualified(database, schema, function)}"
    return None


def _was_fitted_here(catalog: Catalog, name: str) -> bool:
    sql = (
        "SELECT 1 FROM duckdb_functions() WHERE database_name = current_database() "
        "AND schema_name = current_schema() AND comment = ?"
    )
    return bool(catalog.run(sql, Origin.FIT.comment(name)))


def _definitions(name: str, model: Model) -> dict[str, str]:
    """What follows each macro's name in CREATE MACRO."""
    prediction, probability, leaf = macro_names(name)
    columns = {
        index: ScoredColumn(f"struct_extract(input_row, {_text(model.features[index].name)})")
        for index in model.used_columns
    }

    def of_row(output: str) -> str:
        return f"(input_row) AS\n{macro_body(model, [resolve_output(model, output)], columns)}"

    overloads = {prediction: [of_row("prediction")]}
    if model.method is Method.TREE:
        overloads[leaf] = [of_row("leaf")]
    if model.is_classifier:
        overloads[probability] = [f"(input_row, label) AS\n{_probability_of_label(model, columns)}"]
    if len(model.target.classes) == 2:
        at_threshold = _label_at_threshold(model, columns)
        overloads[prediction].append(f"(input_row, threshold) AS\n{at_threshold}")
        overloads[probability].append(of_row("probability"))
    return {macro: ",\n".join(definitions) for macro, definitions in overloads.items()}


def _label_at_threshold(model: Model, columns: ScoredColumns) -> str:
    """The body of the macro that takes a `threshold`."""
    if is_class_in_doubt(model):
        first, second = class_names(model.target)
        complaint = (
            f"threshold could be about {first!r} or {second!r}; fit with pos_label={first!r}, "
            f"or compare a probability yourself, as in <name>_probability(row, {first!r}) > 0.1"
        )
        return macro_body(model, [], columns, lambda _: f"error({_text(complaint)})")
    labels = Output(model.target.kind, dict(enumerate(model.target.classes)))
    otherwise, above = literals(labels, DUCKDB).values()
    if class_of_interest(model) == 0:
        above, otherwise = otherwise, above

    def compare(probabilities: list[str]) -> str:
        return (
            "CASE WHEN (threshold > 0 AND threshold < 1) IS NOT TRUE\n"
            "THEN error('threshold must be a probability between 0 and 1')\n"
            f"WHEN {probabilities[0]} > CAST(threshold AS DOUBLE)\n"
            f"THEN {above} ELSE {otherwise} END"
        )

    return macro_body(model, [resolve_output(model, "probability")], columns, compare)


def _probability_of_label(model: Model, columns: ScoredColumns) -> str:
    """The body of the macro that takes a `label`."""
    kind, classes = model.target.kind, model.target.classes
    given = 'CAST(label AS VARCHAR) COLLATE "binary"' if kind is Kind.STRING else "label"
    advice = _text(f" is not a class; choose from {listing(class_names(model.target))}")
    refusal = f"error(concat('label ', coalesce(CAST(label AS VARCHAR), 'NULL'), {advice}))"

    def choose(probabilities: list[str]) -> str:
        branches = "".join(
            f"WHEN {given} = {literal(label, kind, DUCKDB)} THEN\n{probability}\n"
            for label, probability in zip(classes, probabilities, strict=True)
        )
        return f"CASE\n{branches}ELSE {refusal}\nEND"

    outputs = [probability_output(model, index) for index in range(len(classes))]
    return macro_body(model, outputs, columns, choose)


def _text(value: str) -> str:
    return text(value, DUCKDB)
