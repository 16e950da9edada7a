"""The compiled loop that runs any formula over columns of rows.

Code that is generated at run time cannot be cached, so formulas are not compiled one by one. They
become instructions for this interpreter, which applies each instruction to a few hundred rows at
once. That keeps its registers in the processor's first cache, and its loops vectorised.
"""

import math
from enum import IntEnum, auto
from typing import Any

import numba
import numpy as np
from numpy import uint64

from sqltree.engines.native.intrinsics import pointer
from sqltree.engines.native.jit import Ints, kernel

VECTOR = 256
"""The rows in one register. A value has 64 bits, and a condition is the integer 0 or 1."""

AS_IS, INT32, INT32_FOR_DOUBLE = range(3)
"""How a column is stored: in 64 bits, or to save memory as 32-bit integers, which are loaded as
integers or as doubles."""
OP, TARGET, SOURCE_A, SOURCE_B, SOURCE_C, ARGUMENT = range(6)
"""The columns of a program, in which each row is an instruction. The middle four are registers."""
ADDRESS, STORAGE = range(2)
"""The rows of the table that describes the columns."""
TOTAL, MAGNITUDE = range(2)
"""What `SUM` finds: the total, and an OR of the absolute values, which has the largest's bits."""


class Op(IntEnum):
    """What an instruction does. Arithmetic is on doubles unless its name starts with `INT`."""

    LOAD = auto()  # the argument of these four is the index of a column
    STORE = auto()
    STORE_INT32 = auto()
    SUM = auto()
    FILL = auto()  # the argument of these three holds a constant's bits
    ADD_CONSTANT = auto()
    MULTIPLY_CONSTANT = auto()
    LOOK_UP = auto()  # the argument is the address of a table
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    ABS = auto()
    FLOOR = auto()
    SQRT = auto()
    TIMES_LN = auto()
    LESS = auto()
    LESS_OR_EQUAL = auto()
    TO_INT = auto()
    TO_FLOAT = auto()
    INT_ADD = auto()
    INT_SUBTRACT = auto()
    INT_MULTIPLY = auto()
    INT_REMAINDER = auto()
    INT_LESS = auto()
    INT_LESS_OR_EQUAL = auto()
    AND = auto()
    OR = auto()
    WHERE = auto()


@kernel("i8(i8[::1])", "i8(f8[::1])", "i8(i4[::1])")
def address_of(column: Any) -> int:
    """NumPy's own way to an array's address takes several times as long."""
    return column.ctypes.data  # type: ignore[no-any-return]


@kernel("b1(i8[::1], i4[::1])", "b1(f8[::1], i4[::1])")
def narrow_into(values: Any, narrow: Any) -> bool:
    """Copy the values into 32-bit integers, and say whether that lost nothing."""
    for start in range(0, len(values), VECTOR):
        source, target, lost = values[start : start + VECTOR], narrow[start:], 0
        for i in range(uint64(len(source))):
            target[i] = source[i] if abs(source[i]) < 2**31 else 0
            lost += target[i] != source[i]  # a branch would keep the loop from being vectorised
        if lost:
            return False
    return True


@kernel("void(i8[:, ::1], i8, i8[:, ::1], i8, i8[:, ::1])")
def run(program: Ints, registers: int, columns: Ints, rows: int, sums: Ints) -> None:
    """Run a program over the first `rows` of some columns. Each `SUM` adds to a row of `sums`."""
    addresses, storage = columns[ADDRESS], columns[STORAGE]
    # `ints` and `floats` are the same registers, seen as either type.
    ints = np.empty((registers, VECTOR), np.int64)
    floats, constants = ints.view(np.float64), program.view(np.float64)
    for start in range(0, rows, VECTOR):
        n = uint64(min(VECTOR, rows - start))
        for step in range(len(program)):
            op = program[step, OP]
            argument, constant = program[step, ARGUMENT], constants[step, ARGUMENT]
            t, a = uint64(program[step, TARGET]), uint64(program[step, SOURCE_A])
            b, c = uint64(program[step, SOURCE_B]), uint64(program[step, SOURCE_C])
            if op == Op.LOAD and storage[argument] == INT32:
                narrow = numba.carray(pointer(addresses[argument] + 4 * start), VECTOR, np.int32)
                for i in range(n):
                    ints[t, i] = narrow[i]
            elif op == Op.LOAD and storage[argument] == INT32_FOR_DOUBLE:
                narrow = numba.carray(pointer(addresses[argument] + 4 * start), VECTOR, np.int32)
                for i in range(n):
                    floats[t, i] = narrow[i]
            elif op == Op.LOAD:
                column = numba.carray(pointer(addresses[argument] + 8 * start), VECTOR, np.int64)
                for i in range(n):
                    ints[t, i] = column[i]
            elif op == Op.STORE:
                column = numba.carray(pointer(addresses[argument] + 8 * start), VECTOR, np.int64)
                for i in range(n):
                    column[i] = ints[a, i]
            elif op == Op.STORE_INT32:
                narrow = numba.carray(pointer(addresses[argument] + 4 * start), VECTOR, np.int32)
                for i in range(n):
                    narrow[i] = ints[a, i]
            elif op == Op.SUM:
                total = magnitude = 0
                for i in range(n):
                    total += ints[a, i]
                    magnitude |= abs(ints[a, i])
                sums[argument, TOTAL] += total
                sums[argument, MAGNITUDE] |= magnitude
            elif op == Op.FILL:
                for i in range(n):
                    ints[t, i] = argument
            elif op == Op.ADD_CONSTANT:
                for i in range(n):
                    floats[t, i] = floats[a, i] + constant
            elif op == Op.MULTIPLY_CONSTANT:
                for i in range(n):
                    floats[t, i] = floats[a, i] * constant
            elif op == Op.LOOK_UP:
                table = numba.carray(pointer(argument), 1, np.int64)
                for i in range(n):
                    ints[t, i] = table[uint64(ints[a, i])]
            elif op == Op.ADD:
                for i in range(n):
                    floats[t, i] = floats[a, i] + floats[b, i]
            elif op == Op.SUBTRACT:
                for i in range(n):
                    floats[t, i] = floats[a, i] - floats[b, i]
            elif op == Op.MULTIPLY:
                for i in range(n):
                    floats[t, i] = floats[a, i] * floats[b, i]
            elif op == Op.DIVIDE:
                for i in range(n):
                    floats[t, i] = floats[a, i] / floats[b, i]
            elif op == Op.ABS:
                for i in range(n):
                    floats[t, i] = abs(floats[a, i])
            elif op == Op.FLOOR:
                for i in range(n):
                    floats[t, i] = np.floor(floats[a, i])
            elif op == Op.SQRT:
                for i in range(n):
                    floats[t, i] = math.sqrt(floats[a, i])
            elif op == Op.TIMES_LN:
                for i in range(n):
                    floats[t, i] = floats[a, i] * math.log(floats[b, i]) if floats[a, i] > 0 else 0
            elif op == Op.LESS:
                for i in range(n):
                    ints[t, i] = floats[a, i] < floats[b, i]
            elif op == Op.LESS_OR_EQUAL:
                for i in range(n):
                    ints[t, i] = floats[a, i] <= floats[b, i]
            elif op == Op.TO_INT:
                for i in range(n):
                    ints[t, i] = np.int64(floats[a, i])
            elif op == Op.TO_FLOAT:
                for i in range(n):
                    floats[t, i] = ints[a, i]
            elif op == Op.INT_ADD:
                for i in range(n):
                    ints[t, i] = ints[a, i] + ints[b, i]
            elif op == Op.INT_SUBTRACT:
                for i in range(n):
                    ints[t, i] = ints[a, i] - ints[b, i]
            elif op == Op.INT_MULTIPLY:
                for i in range(n):
                    ints[t, i] = ints[a, i] * ints[b, i]
            elif op == Op.INT_REMAINDER:
                for i in range(n):
                    ints[t, i] = ints[a, i] % ints[b, i]
            elif op == Op.INT_LESS:
                for i in range(n):
                    ints[t, i] = ints[a, i] < ints[b, i]
            elif op == Op.INT_LESS_OR_EQUAL:
                for i in range(n):
                    ints[t, i] = ints[a, i] <= ints[b, i]
            elif op == Op.AND:
                for i in range(n):
                    ints[t, i] = ints[a, i] & ints[b, i]
            elif op == Op.OR:
                for i in range(n):
                    ints[t, i] = ints[a, i] | ints[b, i]
            else:  # Op.WHERE
                for i in range(n):
                    then, otherwise = ints[b, i], ints[c, i]
                    ints[t, i] = then if ints[a, i] else otherwise
