"""A recorded formula as a program that the interpreter can run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.native import interpreter
from sqltree.engines.native.algebra import Instruction, Recorder, Result
from sqltree.engines.native.interpreter import ARGUMENT, OP, VECTOR, Op
from sqltree.engines.native.jit import Ints


class Program:
    """Computes some terms for every row, stores those in `stored` and adds up those in `summed`."""

    def __init__(
        self, recorder: Recorder, stored: Sequence[Result] = (), summed: Sequence[Result] = ()
    ) -> None:
        self._tables = recorder.tables  # kept alive, since instructions hold their addresses
        self._sum_count = len(summed)
        # Stores come last, so that an output may overwrite an input.
        outputs = [Instruction(Op.SUM, (term.position,), i) for i, term in enumerate(summed)]
        outputs += [Instruction(Op.STORE, (term.position,)) for term in stored]
        self._instructions, self.registers = _assign_registers([*recorder.instructions], outputs)
        self._first_store = len(self._instructions) - len(stored)
        fills = self._instructions[:, OP] == Op.FILL
        self._constants = self._instructions[fills, ARGUMENT].repeat(VECTOR)
        offsets = np.arange(0, self._constants.nbytes, 8 * VECTOR)
        self._instructions[fills, ARGUMENT] = interpreter.address_of(self._constants) + offsets
        self._loads: list[tuple[int, str, bool]] = []
        """Each instruction that loads a column, the column's name, and if it holds doubles."""
        for step in np.flatnonzero(self._instructions[:, OP] == Op.LOAD).tolist():
            column = self._instructions[step, ARGUMENT]
            self._loads.append((step, recorder.input_names[column], recorder.holds_floats[column]))
        # An input that is stored as it is needs a copy, or an earlier store might overwrite it.
        if all(term.position >= len(recorder.input_names) for term in stored):
            self._instructions[[step for step, _, _ in self._loads], OP] = Op.POINT_AT

    def run(
        self, rows: int, read: Callable[[str], NDArray[Any]], outputs: Sequence[NDArray[Any]] = ()
    ) -> Ints:
        """Fill the `outputs` with the stored terms. Gives each summed one's `TOTAL`, `MAGNITUDE`.

        `read` gives an input column, and is asked only for those that are needed.
        """
        inputs = {name: read(name) for _, name, _ in self._loads}
        assert all(len(column) >= rows for column in (*inputs.values(), *outputs))
        sums = np.zeros((self._sum_count, 2), np.int64)
        registers = interpreter.make_registers(self.registers)
        interpreter.run(self.bind(inputs, outputs), registers, rows, sums)
        return sums

    def bind(self, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[NDArray[Any]]) -> Ints:
        """The instructions with these columns' addresses. Keep both them and the program alive.

        An output of 32-bit integers gets the low bits of its term.
        """
        bound = self._instructions.copy()
        for step, name, holds_floats in self._loads:
            bound[step, ARGUMENT] = interpreter.address_of(inputs[name])
            if inputs[name].dtype == np.float32:
                bound[step, OP] = Op.LOAD_FLOAT32
            elif inputs[name].itemsize == 4:
                bound[step, OP] = Op.LOAD_INT32_AS_DOUBLE if holds_floats else Op.LOAD_INT32
        for step, column in enumerate(outputs, self._first_store):
            bound[step, ARGUMENT] = interpreter.address_of(column)
            if column.itemsize == 4:
                bound[step, OP] = Op.STORE_INT32
        return bound


def _assign_registers(
    recorded: Sequence[Instruction], outputs: Sequence[Instruction]
) -> tuple[Ints, int]:
    """The program of the instructions that the outputs need, and how many registers it uses.

    Going backwards, a result gets a register at its last use, and frees it where it is computed.
    No instruction writes a register that it reads, or its loop would not be vectorised. Register 0
    stands in wherever an instruction has no such operand, or no result.
    """
    instructions = [*recorded, *outputs]
    registers: dict[int, int] = {}  # by the position of the instruction that writes it
    free: list[int] = []
    program, used = [], 1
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
