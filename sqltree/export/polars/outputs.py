"""Builds a model's outputs as Polars expressions, computing each of its trees only once."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import polars as pl

from sqltree.export.polars.algebra import POLARS, layered
from sqltree.export.polars.columns import conform_column
from sqltree.export.polars.trees import (
    Columns,
    TreeExpressions,
    leaf_result,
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
    def built_for(dtypes: tuple[pl.DataType, ...]) -> pl.Expr:
        typed = {
            index: conform_column(name, pl.col(f"in{index}"), dtype)
            for index, name, dtype in zip(model.used_columns, names, dtypes, strict=True)
        }
        check_fields(model, (field for _, field in typed.values()))
        return _expression(model, output, typed)

    def score(columns: Sequence[pl.Series]) -> pl.Series:
        batch = {f"in{i}": column for i, column in zip(model.used_columns, columns, strict=True)}
        expression = built_for(tuple(column.dtype for column in columns))
        return pl.DataFrame(batch).select(expression).to_series()

    # `pl.col` would take some names for regular expressions.
    inputs = [pl.selectors.by_name(held_in[name]).as_expr() for name in names]
    return pl.map_batches(inputs, score, result_type(output), is_elementwise=True)


def with_outputs(
    rows: pl.LazyFrame, model: Model, outputs: Mapping[str, Output], columns: Columns
) -> pl.LazyFrame:
    """Add the `outputs` to a scan, along with the leaves and scores that they are made from."""
    return layered(rows, _steps(model, outputs, columns, pl.col))


def _expression(model: Model, output: Output, columns: Columns) -> pl.Expr:
    if output.reading is OutputKind.LEAF:
        return leaf_result(TreeExpressions(model, columns).leaf(output.index), output)
    first, *others = _steps(model, {"result": output}, columns, pl.field)
    fields = pl.struct(value.alias(name) for name, value in first.items())
    for step in others:
        fields = fields.struct.with_fields(**step)
    return fields.struct.field("result")


def _steps(
    model: Model, outputs: Mapping[str, Output], columns: Columns, read: Callable[[str], pl.Expr]
) -> list[Layer[pl.Expr]]:
    trees, combination = TreeExpressions(model, columns), Combination(model)
    leaves: dict[str, pl.Expr] = {}
    scores: dict[str, pl.Expr] = {}
    shared: list[Layer[pl.Expr]] = []

    def leaf_of(tree: int) -> pl.Expr:
        if (name := f"leaf{tree}") not in leaves:
            leaves[name] = trees.leaf(tree)
        return read(name)

    def score_of(score: int) -> pl.Expr:
        def addend(tree: int) -> pl.Expr:
            addends = combination.addends(tree, score)
            if combination.is_forest and combination.count > 1:
                return leaf_result(leaf_of(tree), Output(Kind.FLOAT, addends))
            return trees.double(tree, addends)

        if (name := f"score{score}") not in scores:
            scores[name] = combination.score(_DOUBLES, score, addend)
        return read(name)

    def store(name: str, term: pl.Expr) -> pl.Expr:
        shared.append({name: term})
        return read(name)

    @cache
    def probabilities() -> Callable[[int], pl.Expr]:
        return combination.probabilities(_DOUBLES, score_of, store)

    def result(output: Output) -> pl.Expr:
        if output.reading is OutputKind.LEAF:
            return leaf_result(leaf_of(output.index), output)
        if output.reading is OutputKind.SCORE:
            return -score_of(output.index) if output.is_negated else score_of(output.index)
        if output.reading is OutputKind.RESPONSE and model.is_classifier:
            return probabilities()(output.index)
        if output.reading is OutputKind.RESPONSE:
            factor = None if model.exposure is None else read(_EXPOSURE)
            response: pl.Expr = combination.response(_DOUBLES, score_of, output.index, factor)
            return response
        if output.reading is OutputKind.EXPOSURE:
            return read(_EXPOSURE)
        return leaf_result(_vote(combination, score_of, output.cutoff).cast(pl.UInt32), output)

    if model.exposure is not None:
        scores[_EXPOSURE] = _as_double(*columns[model.exposure])
    results = {name: result(output) for name, output in outputs.items()}
    return [step for step in (leaves, scores, *shared, results) if step]


def _as_double(column: pl.Expr, field: Field) -> pl.Expr:
    # Polars 1.x misses a decimal's nearest double, unless it parses the digits.
    return (column.cast(pl.String) if field.kind is Kind.DECIMAL else column).cast(
        pl.Float64, strict=not field.is_untyped
    )


def _vote(combination: Combination, score_of: Callable[[int], pl.Expr], cutoff: float) -> pl.Expr:
    if combination.count == 1:
        return score_of(0) > cutoff
    return pl.concat_list(map(score_of, range(combination.count))).list.arg_max()


class _Doubles:
    def constant(self, value: float) -> pl.Expr:
        return POLARS.constant(value)

    def exp(self, term: pl.Expr) -> pl.Expr:
        return term.exp()

    def greatest(self, terms: Sequence[pl.Expr]) -> pl.Expr:
        return pl.max_horizontal(terms)

    def clamp(self, term: pl.Expr, bound: float) -> pl.Expr:
        return term.clip(-bound, bound)

    def unless_negative(self, term: pl.Expr) -> pl.Expr:
        return pl.when((term >= 0) & term.is_not_nan()).then(term)


_DOUBLES = _Doubles()
