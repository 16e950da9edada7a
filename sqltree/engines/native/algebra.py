"""The algebra that turns a formula into instructions for the interpreter.

A formula builds a tree of `Expression`s. A `Recorder` then gives each its type, and records each
distinct operation once. Staged rows hold no NULL, so neither does any expression.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.native.interpreter import Op
from sqltree.expr.algebra import Key, Layer

# Operations are named by their instruction for doubles. These also have one for integers.
_FOR_INTEGERS = {
    Op.ADD: Op.INT_ADD,
    Op.SUBTRACT: Op.INT_SUBTRACT,
    Op.MULTIPLY: Op.INT_MULTIPLY,
    Op.LESS: Op.INT_LESS,
    Op.LESS_OR_EQUAL: Op.INT_LESS_OR_EQUAL,
    Op.AND: Op.AND,
    Op.OR: Op.OR,
    Op.INT_REMAINDER: Op.INT_REMAINDER,
}
_WITH_CONSTANT = {Op.ADD: Op.ADD_CONSTANT, Op.MULTIPLY: Op.MULTIPLY_CONSTANT}
_COMPARISONS = (Op.LESS, Op.LESS_OR_EQUAL)


class Expression:
    """An operation and its operands. Its type is not known until it is recorded."""

    __slots__ = ("op", "operands", "value")
    __hash__ = object.__hash__  # by identity, since `==` builds another expression

    def __init__(self, op: Op, *operands: "Expression", value: Any = None) -> None:
        """`value` is a column's name, a constant, or a table to look up in."""
        self.op = op
        self.operands = operands
        self.value = value

    def __add__(self, other: "Expression") -> "Expression":
        return Expression(Op.ADD, self, other)

    def __sub__(self, other: "Expression") -> "Expression":
        return Expression(Op.SUBTRACT, self, other)

    def __mul__(self, other: "Expression") -> "Expression":
        return Expression(Op.MULTIPLY, self, other)

    def __truediv__(self, other: "Expression") -> "Expression":
        return Expression(Op.DIVIDE, self, other)

    def __neg__(self) -> "Expression":
        return self * VECTORS.constant(-1)

    def __abs__(self) -> "Expression":
        return Expression(Op.ABS, self)

    def __lt__(self, other: "Expression") -> "Expression":
        return Expression(Op.LESS, self, other)

    def __le__(self, other: "Expression") -> "Expression":
        return Expression(Op.LESS_OR_EQUAL, self, other)

    def __gt__(self, other: "Expression") -> "Expression":
        return other < self

    def __ge__(self, other: "Expression") -> "Expression":
        return other <= self

    def __eq__(self, other: "Expression") -> "Expression":  # type: ignore[override]
        return (self <= other) & (other <= self)

    def __and__(self, other: "Expression") -> "Expression":
        return Expression(Op.AND, self, other)

    def __or__(self, other: "Expression") -> "Expression":
        return Expression(Op.OR, self, other)


class VectorAlgebra:
    """The `Algebra` whose terms are `Expression`s."""

    def column(self, name: str) -> Expression:
        return Expression(Op.LOAD, value=name)

    def constant(self, value: Key) -> Expression:
        return Expression(Op.FILL, value=value)

    def real(self, whole: Expression, *, wide: bool = False) -> Expression:
        return Expression(Op.TO_FLOAT, whole)

    def times_ln(self, factor: Expression, argument: Expression) -> Expression:
        return Expression(Op.TIMES_LN, factor, argument)

    def floor(self, real: Expression) -> Expression:
        return Expression(Op.FLOOR, real)

    def sqrt(self, real: Expression) -> Expression:
        return Expression(Op.SQRT, real)

    def whole(self, term: Expression) -> Expression:
        return Expression(Op.TO_INT, term)

    def remainder(self, whole: Expression, modulus: int) -> Expression:
        return Expression(Op.INT_REMAINDER, whole, self.constant(modulus))

    def is_present(self, term: Expression) -> Expression:
        return self.constant(1)

    def where(self, condition: Expression, then: Expression, otherwise: Expression) -> Expression:
        return Expression(Op.WHERE, condition, then, otherwise)

    def one_if(self, condition: Expression) -> Expression:
        return condition

    def or_else(self, term: Expression, if_null: Expression) -> Expression:
        return term

    def look_up(
        self, table: Sequence[int | float] | NDArray[np.integer], index: Expression
    ) -> Expression:
        dtype = np.float64 if isinstance(table[0], float) else np.int64
        return Expression(Op.LOOK_UP, index, value=np.array(table, dtype))


VECTORS = VectorAlgebra()


class Instruction(NamedTuple):
    op: Op
    sources: tuple[int, ...]
    """The positions of the earlier instructions whose results it reads."""
    argument: int = 0
    """As `Op` says, but that a column is known by its index until a program is bound."""


class Result(NamedTuple):
    """What one instruction computes: doubles, or else 64-bit integers."""

    position: int
    """Where the instruction is among those recorded."""
    is_float: bool
    constant: int | float | None = None
    """The value, if it is the same in every row."""


class Recorder:
    """Lists the instructions that compute some expressions, from named input columns."""

    def __init__(self, inputs: Mapping[str, bool]) -> None:
        """`inputs` says of each column that formulas may read whether it holds doubles."""
        self.input_names = list(inputs)
        self.holds_floats = list(inputs.values())
        self.instructions: dict[Instruction, int] = {}
        """In order, each with its position."""
        self.tables: list[NDArray[Any]] = []
        """What `LOOK_UP` points into, which must live as long as the program."""
        self.columns = {
            name: self._emit(Op.LOAD, (), index, is_float=is_float)
            for index, (name, is_float) in enumerate(inputs.items())
        }
        """What each column's name stands for: an input, or the last layer to compute it."""

    def add_layers(self, layers: Iterable[Layer[Expression]]) -> list[str]:
        """Add each layer's terms to the `columns`. Gives the names of the last layer's."""
        layer: Layer[Expression] = {}
        for layer in layers:
            self.columns.update(zip(layer, self.record(layer.values()), strict=True))
        return list(layer)

    def record(self, expressions: Iterable[Expression]) -> list[Result]:
        known: dict[Expression, Result] = {}

        def visit(expression: Expression) -> Result:
            if expression not in known:
                operands = [visit(operand) for operand in expression.operands]
                known[expression] = self._apply(expression.op, operands, expression.value)
            return known[expression]

        return [visit(expression) for expression in expressions]

    def _apply(self, op: Op, operands: Sequence[Result], value: Any) -> Result:
        if op is Op.LOAD:
            return self.columns[value]
        if op is Op.FILL:
            return self._constant(value)
        first = operands[0]
        if op is Op.TO_FLOAT:
            return self._as_float(first)
        if op is Op.TO_INT:
            return self._emit(op, operands, is_float=False) if first.is_float else first
        if op is Op.LOOK_UP:
            self.tables.append(value)
            return self._emit(op, operands, value.ctypes.data, is_float=value.dtype.kind == "f")
        if op is Op.WHERE:
            return self._where(*operands)
        if op in _FOR_INTEGERS and not (first.is_float or operands[1].is_float):
            return self._emit(_FOR_INTEGERS[op], operands, is_float=False)
        return self._on_floats(op, [self._as_float(operand) for operand in operands])

    def _where(self, condition: Result, then: Result, otherwise: Result) -> Result:
        is_float = then.is_float or otherwise.is_float
        if is_float:
            then, otherwise = self._as_float(then), self._as_float(otherwise)
        return self._emit(Op.WHERE, [condition, then, otherwise], is_float=is_float)

    def _on_floats(self, op: Op, operands: Sequence[Result]) -> Result:
        if op in _WITH_CONSTANT:  # the constant goes in the instruction, which saves a register
            left, right = operands
            if right.constant is not None:
                return self._emit(_WITH_CONSTANT[op], [left], _bits(right.constant), is_float=True)
            if left.constant is not None:
                return self._emit(_WITH_CONSTANT[op], [right], _bits(left.constant), is_float=True)
        return self._emit(op, operands, is_float=op not in _COMPARISONS)

    def _constant(self, value: int | float) -> Result:
        filled = self._emit(Op.FILL, (), _bits(value), is_float=isinstance(value, float))
        return Result(filled.position, filled.is_float, value)

    def _as_float(self, result: Result) -> Result:
        if result.is_float:
            return result
        if result.constant is not None:
            return self._constant(float(result.constant))
        return self._emit(Op.TO_FLOAT, [result], is_float=True)

    def _emit(
        self, op: Op, operands: Sequence[Result], argument: int = 0, *, is_float: bool
    ) -> Result:
        """Add an instruction, unless an equal one is there already."""
        instruction = Instruction(op, tuple([operand.position for operand in operands]), argument)
        position = self.instructions.setdefault(instruction, len(self.instructions))
        return Result(position, is_float)


def _bits(value: int | float) -> int:
    """The 64-bit integer that has the same bits as the value."""
    return struct.unpack("q", struct.pack("d", value))[0] if isinstance(value, float) else value
