"""A recorded formula as a program that the interpreter can run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.native import interpreter
from sqltree.engines.native.algebra import Instruction, Recorder, Result
from sqltree.engines.native.interpreter import (
    ADDRESS,
    ARGUMENT,
    INT32,
    INT32_FOR_DOUBLE,
    OP,
    STORAGE,
    Op,
)
from sqltree.engines.native.jit import Ints


class Program:
    """Computes some terms for every row, stores those in `stored` and adds up those in `summed`."""

    def __init__(
        self,
        recorder: Recorder,
        stored: Sequence[Result] = (),
        summed: Sequence[Result] = (),
        *,
        as_int32: int = 0,
    ) -> None:
        """The first `as_int32` of the stored terms are cut to 32 bits."""
        self._first_output = len(recorder.input_names)  # the outputs are numbered after the inputs
        self._holds_floats = recorder.holds_floats
        self._tables = recorder.tables  # kept alive, since instructions hold their addresses
        self._sum_count = len(summed)
        # Stores come last, so that an output may overwrite an input.
        outputs = [Instruction(Op.SUM, (term.position,), i) for i, term in enumerate(summed)]
        for index, term in enumerate(stored):
            op = Op.STORE_INT32 if index < as_int32 else Op.STORE
            outputs.append(Instruction(op, (term.position,), self._first_output + index))
        self._instructions, self._registers = _assign_registers([*recorder.instructions], outputs)
        loaded = self._instructions[self._instructions[:, OP] == Op.LOAD, ARGUMENT]
        self._inputs = {index: recorder.input_names[index] for index in loaded.tolist()}

    def run(
        self, rows: int, read: Callable[[str], NDArray[Any]], outputs: Sequence[NDArray[Any]] = ()
    ) -> Ints:
        """Fill the `outputs` with the stored terms. Gives each summed one's `TOTAL`, `MAGNITUDE`.

        `read` gives an input column, and is asked only for those that are needed.
        """
        columns = {index: read(name) for index, name in self._inputs.items()}
        columns.update(enumerate(outputs, self._first_output))
        table = np.zeros((2, self._first_output + len(outputs)), np.int64)
        for index, column in columns.items():
            assert len(column) >= rows
            table[ADDRESS, index] = interpreter.address_of(column)
            if column.itemsize == 4 and index in self._inputs:
                table[STORAGE, index] = INT32_FOR_DOUBLE if self._holds_floats[index] else INT32
        sums = np.zeros((self._sum_count, 2), np.int64)
        interpreter.run(self._instructions, self._registers, table, rows, sums)
        return sums


def _assign_registers(
    recorded: Sequence[Instruction], outputs: Sequence[Instruction]
) -> tuple[Ints, int]:
    """The program of the instructions that the outputs need, and how many registers it uses.

    Going backwards, a result gets a register at its last use, and frees it where it is computed.
    No instruction writes a register that it reads, or its loop would not be vectorised.
    """
    instructions = [*recorded, *outputs]
    registers: dict[int, int] = {}  # by the position of the instruction that writes it
    free: list[int] = []
    program, used = [], 0
    for position in reversed(range(len(instructions))):
        is_needed = position >= len(recorded) or position in registers
        if not is_needed:
            continue
        op, sources, argument = instructions[position]
        operands = [0, 0, 0]
        for index, source in enumerate(sources):
            if source not in registers:
                if not free:
                    free.append(used)
                    used += 1
                registers[source] = free.pop()
            operands[index] = registers[source]
        program.append((op, registers.get(position, 0), *operands, argument))
        if position in registers:
            free.append(registers[position])
    return np.array(program[::-1], np.int64).reshape(-1, ARGUMENT + 1), used
