"""Columns of small whole numbers, kept side by side in 64-bit words.

Spark pays by the column, not by the byte, to write a cache and to read it. A checkpoint gives every
column eight bytes.
"""

from collections.abc import Iterator, Mapping

from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.dialects import SPARK

_BITS = 63  # so that no word is negative


class BitPacking:
    def __init__(self, greatest: Mapping[str, int]) -> None:
        """Each of these columns holds numbers from 0 to its greatest, and no NULL."""
        self._greatest = greatest
        self._shifts_by_word = _assign_bits(greatest)

    def pack(self) -> Iterator[str]:
        """The select items that pack the columns into words."""
        yield f"* EXCEPT ({', '.join(self._greatest)})"
        for word, shifts in self._shifts_by_word.items():
            parts = [f"shiftleft(CAST({name} AS BIGINT), {by})" for name, by in shifts.items()]
            yield f"{' | '.join(parts)} AS {word}"

    def unpack(self) -> Iterator[str]:
        """The select items that give the columns back."""
        a = SqlAlgebra(SPARK)
        for word, shifts in self._shifts_by_word.items():
            for name, shift in shifts.items():
                greatest = self._greatest[name]
                mask = 2 ** greatest.bit_length() - 1
                number = f"shiftright({word}, {shift}) & {mask}"
                yield f"{a.narrow(number, greatest)} AS {name}"
        yield f"* EXCEPT ({', '.join(self._shifts_by_word)})"


def _assign_bits(greatest: Mapping[str, int]) -> dict[str, dict[str, int]]:
    """Fill the words in turn. Gives each word's columns, and the lowest bit of each."""
    words: list[dict[str, int]] = [{}]
    used_bits = 0
    for column, number in greatest.items():
        if used_bits + number.bit_length() > _BITS:
            words.append({})
            used_bits = 0
        words[-1][column] = used_bits
        used_bits += number.bit_length()
    return {f"word{index}": shifts for index, shifts in enumerate(words)}
