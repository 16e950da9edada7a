"""The compiled loop that runs any formula over columns of rows.

Code that is generated at run time cannot be cached, so formulas are not compiled one by one. They
become instructions for this interpreter, which applies each instruction to a few hundred rows at
once. That keeps its registers in the processor's first cache, and its loops vectorised.
"""

import math
from enum import IntEnum, auto
from typing import Any

import numpy as np
from numpy import uint64

from sqltree.engines.native.intrinsics import by_address, pointer
from sqltree.engines.native.jit import Ints, kernel, part

VECTOR = 256
"""The rows in one register. A value has 64 bits, and a condition is the integer 0 or 1."""

_PADDING = 8  # registers that lie a power of two apart would stall each other's loads
_CACHE_LINE = 64
_ADDRESS = VECTOR
"""The place in a register that says where its values are: in itself, a column or a constant."""

OP, TARGET, SOURCE_A, SOURCE_B, SOURCE_C, ARGUMENT = range(6)
"""The columns of a program, in which each row is an instruction. The middle four are registers."""
TOTAL, MAGNITUDE = range(2)
"""What `SUM` finds: the total, and the total of the absolute values."""


class Op(IntEnum):
    """What an instruction does. Arithmetic is on doubles unless its name starts with `INT`."""

    LOAD = auto()  # the argument of these seven is the address of a column
    POINT_AT = auto()  # as `LOAD`, without a copy
    LOAD_INT32 = auto()  # to save memory, whole numbers may be stored in 32 bits
    LOAD_INT32_AS_DOUBLE = auto()
    LOAD_FLOAT32 = auto()
    STORE = auto()
    STORE_INT32 = auto()
    SUM = auto()  # the argument is the number of the sum
    FILL = auto()  # the argument is a constant's bits, and in a program the address of its copies
    ADD_CONSTANT = auto()  # the argument of these two holds a constant's bits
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


@kernel(
    *(f"i8(Array({t}, 1, 'C', True))" for t in ("i8", "f8", "i4", "f4")),
    allocates=False,
    is_brief=True,
)
def address_of(column: Any) -> int:
    """NumPy's own way to an array's address takes several times as long."""
    return column.ctypes.data  # type: ignore[no-any-return]


@kernel("b1(i8[::1], i4[::1])", "b1(f8[::1], i4[::1])", allocates=False)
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


def make_registers(count: int) -> Ints:
    """Memory for a program's registers, each of which starts a line of the processor's cache."""
    size = count * (VECTOR + _PADDING)
    memory = np.empty(size + _CACHE_LINE // 8, np.int64)
    skipped = -address_of(memory) % _CACHE_LINE // 8
    return memory[skipped : skipped + size].reshape(count, VECTOR + _PADDING)


@part
def _read_as_both(registers: Ints, register: int) -> tuple[Any, Any]:
    """A register's values, as doubles and as integers."""
    address = registers[uint64(register), _ADDRESS]
    return pointer(address, np.float64), pointer(address, np.int64)


@kernel("void(i8[:, ::1], i8[:, ::1], i8, i8[:, ::1])", allocates=False)
def run(program: Ints, registers: Ints, rows: int, sums: Ints) -> None:
    """Run a program over the first `rows` of its columns. Each `SUM` adds to a row of `sums`."""
    constants = program.view(np.float64)
    for start in range(0, rows, VECTOR):
        n = uint64(min(VECTOR, rows - start))
        for step in range(len(program)):
            op, target = program[step, OP], registers[uint64(program[step, TARGET])]
            argument, constant = program[step, ARGUMENT], constants[step, ARGUMENT]
            if op == Op.FILL or op == Op.POINT_AT:
                target[_ADDRESS] = argument if op == Op.FILL else argument + 8 * start
                continue
            a, int_a = _read_as_both(registers, program[step, SOURCE_A])
            b, int_b = _read_as_both(registers, program[step, SOURCE_B])
            _, int_c = _read_as_both(registers, program[step, SOURCE_C])
            target[_ADDRESS] = target.ctypes.data
            result, int_result = _read_as_both(registers, program[step, TARGET])
            if op == Op.LOAD_INT32:
                narrow = pointer(argument + 4 * start, np.int32)
                for i in range(n):
                    int_result[i] = narrow[i]
            elif op == Op.LOAD_INT32_AS_DOUBLE:
                narrow = pointer(argument + 4 * start, np.int32)
                for i in range(n):
                    result[i] = narrow[i]
            elif op == Op.LOAD_FLOAT32:
                singles = pointer(argument + 4 * start, np.float32)
                for i in range(n):
                    result[i] = singles[i]
            elif op == Op.LOAD:
                column = pointer(argument + 8 * start, np.int64)
                for i in range(n):
                    int_result[i] = column[i]
            elif op == Op.STORE:
                column = pointer(argument + 8 * start, np.int64)
                for i in range(n):
                    column[i] = int_a[i]
            elif op == Op.STORE_INT32:
                narrow = pointer(argument + 4 * start, np.int32)
                for i in range(n):
                    narrow[i] = int_a[i]
            elif op == Op.SUM:
                total = magnitude = 0
                for i in range(n):
                    total += int_a[i]
                    magnitude += abs(int_a[i])
                sums[argument, TOTAL] += total
                sums[argument, MAGNITUDE] += magnitude
            elif op == Op.ADD_CONSTANT:
                for i in range(n):
                    result[i] = a[i] + constant
            elif op == Op.MULTIPLY_CONSTANT:
                for i in range(n):
                    result[i] = a[i] * constant
            elif op == Op.LOOK_UP:
                table = pointer(argument, np.int64)
                for i in range(n):
                    int_result[i] = table[uint64(int_a[i])]
            elif op == Op.ADD:
                for i in range(n):
                    result[i] = a[i] + b[i]
            elif op == Op.SUBTRACT:
                for i in range(n):
                    result[i] = a[i] - b[i]
            elif op == Op.MULTIPLY:
                for i in range(n):
                    result[i] = a[i] * b[i]
            elif op == Op.DIVIDE:
                for i in range(n):
                    result[i] = a[i] / b[i]
            elif op == Op.ABS:
                for i in range(n):
                    result[i] = abs(a[i])
            elif op == Op.FLOOR:
                for i in range(n):
                    result[i] = np.floor(a[i])
            elif op == Op.SQRT:
                for i in range(n):
                    result[i] = math.sqrt(a[i])
            elif op == Op.TIMES_LN:
                for i in range(n):
                    result[i] = a[i] * math.log(b[i]) if a[i] > 0 else 0
            elif op == Op.LESS:
                for i in range(n):
                    int_result[i] = a[i] < b[i]
            elif op == Op.LESS_OR_EQUAL:
                for i in range(n):
                    int_result[i] = a[i] <= b[i]
            elif op == Op.TO_INT:
                for i in range(n):
                    int_result[i] = np.int64(a[i])
            elif op == Op.TO_FLOAT:
                for i in range(n):
                    result[i] = int_a[i]
            elif op == Op.INT_ADD:
                for i in range(n):
                    int_result[i] = int_a[i] + int_b[i]
            elif op == Op.INT_SUBTRACT:
                for i in range(n):
                    int_result[i] = int_a[i] - int_b[i]
            elif op == Op.INT_MULTIPLY:
                for i in range(n):
                    int_result[i] = int_a[i] * int_b[i]
            elif op == Op.INT_REMAINDER:
                for i in range(n):
                    int_result[i] = int_a[i] % int_b[i]
            elif op == Op.INT_LESS:
                for i in range(n):
                    int_result[i] = int_a[i] < int_b[i]
            elif op == Op.INT_LESS_OR_EQUAL:
                for i in range(n):
                    int_result[i] = int_a[i] <= int_b[i]
            elif op == Op.AND:
                for i in range(n):
                    int_result[i] = int_a[i] & int_b[i]
            elif op == Op.OR:
                for i in range(n):
                    int_result[i] = int_a[i] | int_b[i]
            else:  # Op.WHERE
                for i in range(n):
                    then, otherwise = int_b[i], int_c[i]
                    int_result[i] = then if int_a[i] else otherwise


interpret = by_address(run)
"""`run`, for a kernel to call."""
