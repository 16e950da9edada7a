"""Puts together the SQL that scores rows, for exports, macros and the engines alike.

A row's columns are prepared, its trees are added up into scores, and the outputs are derived from
those. Each tree is written, and computed, once. The forms differ only in their `Scope`, which is
where they keep the values in between.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sqltree.export.sql.bindings import Binding, new_binding, select_items
from sqltree.export.sql.case import case_expression
from sqltree.export.sql.conditions import ScoredColumns
from sqltree.export.sql.outputs import OutputWriter
from sqltree.export.sql.reasons import ReasonColumns, ReasonWriter
from sqltree.export.sql.scopes import (
    ExportedQueryScope,
    ExpressionScope,
    GivenScoresScope,
    MacroScope,
    Scope,
    SubqueryScope,
)
from sqltree.export.sql.selects import Select
from sqltree.model.model import Model
from sqltree.model.outputs import Output, OutputKind
from sqltree.sql import limits
from sqltree.sql.algebra import Sql
from sqltree.sql.dialects import Dialect

_WITHOUT_SCORES = (OutputKind.LEAF, OutputKind.CONSTANT)
_MAX_RANKS = 50  # each takes a join, of which MySQL allows 61
_SHORTER = (
    "form='select', which is several times shorter, "
    "or train a smaller model with n_estimators, max_depth or min_samples_leaf"
)


def assemble(outputs: Sequence[Output], scope: Scope) -> list[str]:
    """The SQL of each output, which may read values that this stores in the scope."""
    from_scores = [output for output in outputs if output.reading not in _WITHOUT_SCORES]
    has_response = any(output.reading is OutputKind.RESPONSE for output in outputs)
    rereads_score = has_response and scope.model.link.rereads_score
    if len(from_scores) > 1 or rereads_score or scope.always_stores_scores:

        def store(binding: Binding) -> Sql:
            return scope.store(binding)[0]

        return OutputWriter(scope.sums).write_from_scores(outputs, scope.store_scores(), store)

    reads_one_tree = not from_scores and len({output.index for output in outputs}) <= 1
    if reads_one_tree:  # it shares nothing, so it is laid out for reading, on the bare columns
        model, dialect, columns = scope.model, scope.dialect, scope.columns
        return [case_expression(model, output, dialect, columns) for output in outputs]

    writer = OutputWriter(scope.sums)
    written = [scope.enclose(writer.write_alone(output)) for output in outputs]
    scope.store_trees()
    return written


def expression(model: Model, output: Output, dialect: Dialect, columns: ScoredColumns) -> str:
    """One output as a bare expression. A model beyond the dialect's limits is refused."""

    def write(indent: str) -> str:
        scope = ExpressionScope(model, dialect, columns, indent)
        return scope.finish(*assemble([output], scope))

    sql = write(indent="  ")
    if not limits.fits(sql, dialect, spare=limits.STATEMENT_BYTES):
        sql = write(indent="")
    limits.check_size(sql, dialect, _SHORTER)
    return sql


def macro_body(
    model: Model,
    outputs: Sequence[Output],
    columns: ScoredColumns,
    combine: Callable[[list[str]], str] = lambda written: written[0],
) -> str:
    """A DuckDB expression that `combine` makes from the SQL of the outputs."""
    scope = MacroScope(model, columns)
    return scope.finish(combine(assemble(outputs, scope)))


def exported_query(
    model: Model,
    outputs: Mapping[str, Output],
    dialect: Dialect,
    columns: ScoredColumns,
    unscored: Select,
    reasons: ReasonColumns | None = None,
) -> Select:
    """The `unscored` query with the outputs and any reasons added, under their quoted names.

    Outputs come first: if the table has a `prediction` too, some engines rename the later one.
    """
    scope = ExportedQueryScope(model, dialect, columns, unscored)
    if reasons is None:
        items = _assemble_items(outputs, scope)
        return replace(scope.select, added=items)
    scope.share_leaves()
    writer = ReasonWriter(scope.sums, reasons)
    written = assemble([*outputs.values(), *writer.needed_outputs], scope)
    results = dict(zip(outputs, written, strict=False))
    results |= writer.decode(_store_ranking(writer, scope, written[len(outputs) :]))
    return replace(scope.select, added=select_items(results))


def _store_ranking(
    writer: ReasonWriter, scope: ExportedQueryScope, needed: Sequence[str]
) -> list[Sql]:
    """Each row's greatest keys, in order. `needed` is the SQL of the writer's `needed_outputs`."""
    if not writer.ranks:
        return []
    if writer.ranks > _MAX_RANKS:
        raise limits.TooLargeError(
            f"one query can rank {_MAX_RANKS} reasons", f"ask for fewer than {writer.ranks:,}"
        )

    def store(noun: str, value: Sql) -> Sql:
        return scope.store(new_binding(noun, [value], scope.columns))[0]

    vote = store("vote", Sql(needed[0])) if needed else None
    sums = [scope.sums.total(writer.key_terms(column, vote)) for column in writer.columns]
    keys = scope.store_sums(
        replace(new_binding("key", sums, scope.columns), one_for_each="columns")
    )
    return writer.rank(keys, store)


def scored_rows(
    model: Model,
    outputs: Mapping[str, Output],
    dialect: Dialect,
    columns: ScoredColumns,
    rows: str,
    kept: Sequence[str] = (),
    scores: Sequence[str] | None = None,
) -> str:
    """An engine's own SELECT of the `kept` items, and then of the outputs under their names.

    `rows` is a query with internal column names, which `columns` and `kept` know as `input`.
    If it has already computed the scores, `scores` is the SQL that reads each of them.
    """
    unscored = Select(f"({rows}) AS input", "input", kept=())
    if scores is None:
        scope = SubqueryScope(model, dialect, columns, unscored)
    else:
        scope = GivenScoresScope(model, dialect, columns, unscored, scores)
    items = _assemble_items(outputs, scope)
    return replace(scope.select, added=[*kept, *items]).sql(dialect)


def _assemble_items(outputs: Mapping[str, Output], scope: Scope) -> list[str]:
    written = assemble(list(outputs.values()), scope)
    return select_items(dict(zip(outputs, written, strict=True)))
