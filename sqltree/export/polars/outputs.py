"""Builds a model's outputs as Polars expressions, computing each of its trees only once."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property

import polars as pl

from sqltree.export.polars.algebra import POLARS, layered
from sqltree.export.polars.columns import conform_column
from sqltree.export.polars.trees import (
    Columns,
    TreeExpressions,
    add_derived,
    look_up_result,
    result_type,
)
from sqltree.export.sql.names import renamed
from sqltree.expr.algebra import Layer
from sqltree.model.columns import Field, Kind
from sqltree.model.matching import check_fields
from sqltree.model.model import Model
from sqltree.model.outputs import Output, OutputKind
from sqltree.model.scores import Combination

_EXPOSURE = "exposure"


def model_expression(model: Model, output: Output, column_names: object = None) -> pl.Expr:
    """An expression that gives `output` for each row of a query whose types are not known yet.

    An exact comparison depends on the column's type, and no stable call reveals that while Polars
    plans. So the expression is a function of each batch, which runs the one built for its types.
    """
    held_in = renamed([feature.name for feature in model.inputs], column_names, "column_names")
    if not model.used_columns:
        return _expression(model, output, {})
    names = [model.features[index].name for index in model.used_columns]

    @cache
    def built_for(dtypes: tuple[pl.DataType, ...]) -> tuple[Layer[pl.Expr], pl.Expr]:
        typed = {
            index: conform_column(name, pl.col(f"in{index}"), dtype)
            for index, name, dtype in zip(model.used_columns, names, dtypes, strict=True)
        }
        check_fields(model, (field for _, field in typed.values()))
        derived, columns = add_derived(model, typed)
        return derived, _expression(model, output, columns)

    def score(columns: Sequence[pl.Series]) -> pl.Series:
        batch = {f"in{i}": column for i, column in zip(model.used_columns, columns, strict=True)}
        derived, expression = built_for(tuple(column.dtype for column in columns))
        return pl.DataFrame(batch).with_columns(**derived).select(expression).to_series()

    # `pl.col` would take some names for regular expressions.
    inputs = [pl.selectors.by_name(held_in[name]).as_expr() for name in names]
    return pl.map_batches(inputs, score, result_type(output), is_elementwise=True)


def with_outputs(
    rows: pl.LazyFrame, model: Model, outputs: Mapping[str, Output], columns: Columns
) -> pl.LazyFrame:
    """Add the `outputs` to a scan, along with the leaves and scores that they are made from."""
    derived, columns = add_derived(model, columns)
    return layered(rows, [derived, *_OutputLayers(model, columns, pl.col).build(outputs)])


def _expression(model: Model, output: Output, columns: Columns) -> pl.Expr:
    """An expression cannot add columns, so its layers are the fields of a struct."""
    first, *others = _OutputLayers(model, columns, pl.field).build({"result": output})
    fields = pl.struct(value.alias(name) for name, value in first.items())
    for layer in others:
        fields = fields.struct.with_fields(**layer)
    return fields.struct.field("result")


class _OutputLayers:
    """Builds layers of columns, each from those before: leaves, scores, and then the outputs.

    A leaf or a score is added when an output first asks for it. `read` refers to one by its name.
    """

    def __init__(self, model: Model, columns: Columns, read: Callable[[str], pl.Expr]) -> None:
        self._model, self._columns, self._read = model, columns, read
        self._trees = TreeExpressions(model, columns)
        self._combination = Combination(model)
        self._leaves: dict[str, pl.Expr] = {}
        self._scores: dict[str, pl.Expr] = {}
        self._shared: list[Layer[pl.Expr]] = []

    def build(self, outputs: Mapping[str, Output]) -> list[Layer[pl.Expr]]:
        if self._model.exposure is not None:
            self._scores[_EXPOSURE] = _as_double(*self._columns[self._model.exposure])
        results = {name: self._output(output) for name, output in outputs.items()}
        return [layer for layer in (self._leaves, self._scores, *self._shared, results) if layer]

    def _output(self, output: Output) -> pl.Expr:
        match output.reading:
            case OutputKind.LEAF:
                return look_up_result(self._leaf(output.index), output)
            case OutputKind.SCORE:
                score = self._score(output.index)
                return -score if output.is_negated else score
            case OutputKind.RESPONSE:
                return self._response(output.index)
            case OutputKind.EXPOSURE:
                return self._read(_EXPOSURE)
            case OutputKind.CONSTANT:
                return look_up_result(pl.lit(0, pl.UInt32), output)
            case OutputKind.CLASS:
                return look_up_result(self._vote(output.cutoff).cast(pl.UInt32), output)

    def _leaf(self, tree: int) -> pl.Expr:
        name = f"leaf{tree}"
        if name not in self._leaves:
            self._leaves[name] = self._trees.leaf(tree)
        return self._read(name)

    def _score(self, score: int) -> pl.Expr:
        name = f"score{score}"
        if name not in self._scores:
            self._scores[name] = self._combination.score(
                POLARS, score, lambda tree: self._addend(tree, score)
            )
        return self._read(name)

    def _addend(self, tree: int, score: int) -> pl.Expr:
        by_leaf = self._combination.addends(tree, score)
        if self._combination.is_forest and self._combination.count > 1:
            # The tree adds to every score, so its leaf is found once and then looked up.
            return look_up_result(self._leaf(tree), Output(Kind.FLOAT, by_leaf))
        return self._trees.double(tree, by_leaf)

    def _response(self, label: int) -> pl.Expr:
        if self._model.is_classifier:
            return self._probability_of(label)
        exposure = None if self._model.exposure is None else self._read(_EXPOSURE)
        response: pl.Expr = self._combination.response(POLARS, self._score, label, exposure)
        return response

    @cached_property
    def _probability_of(self) -> Callable[[int], pl.Expr]:
        return self._combination.probabilities(POLARS, self._score, self._store)

    def _store(self, name: str, term: pl.Expr) -> pl.Expr:
        self._shared.append({name: term})
        return self._read(name)

    def _vote(self, cutoff: float) -> pl.Expr:
        count = self._combination.count
        if count == 1:
            return self._score(0) > cutoff
        return pl.concat_list(self._score(score) for score in range(count)).list.arg_max()


def _as_double(column: pl.Expr, field: Field) -> pl.Expr:
    if field.kind is Kind.DECIMAL:
        column = column.cast(pl.String)  # otherwise Polars 1.x misses the nearest double
    return column.cast(pl.Float64, strict=not field.is_untyped)
