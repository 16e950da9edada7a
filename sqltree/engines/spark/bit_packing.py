"""Columns of small whole numbers, kept side by side in 64-bit words.

Spark pays by the column, not by the byte, to write a cache and to read it. A checkpoint gives every
column eight bytes.
"""

from collections.abc import Iterator, Mapping
from typing import Self

from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.dialects import SPARK
from sqltree.training.binning.codings import code_name
from sqltree.training.plan import Plan

_BITS = 63  # so that no word is negative


class BitPacking:
    def __init__(self, greatest: Mapping[str, int]) -> None:
        """Each of these columns holds numbers from 0 to its greatest, and no NULL."""
        self._greatest = greatest
        self._shifts_by_word = _assign_bits(greatest)
        self._words_by_column = {
            name: word for word, shifts in self._shifts_by_word.items() for name in shifts
        }
        self.words = list(self._shifts_by_word)
        """Their names. Rows sort by them as they do by the columns."""

    @classmethod
    def for_codes(cls, plan: Plan) -> Self:
        return cls({code_name(i): coding.last_code for i, coding in enumerate(plan.codings)})

    def pack(self) -> Iterator[str]:
        """The select items that put words in place of the columns, and keep all others."""
        yield f"* EXCEPT ({', '.join(self._greatest)})"
        for word, shifts in self._shifts_by_word.items():
            parts = [f"shiftleft(CAST({name} AS BIGINT), {by})" for name, by in shifts.items()]
            # It is never NULL, but Spark has to be told, or it tests for that at every use.
            yield f"coalesce({' | '.join(parts)}, 0) AS {word}"

    def unpack(self) -> Iterator[str]:
        """The select items that give the columns back."""
        a = SqlAlgebra(SPARK)
        for name, greatest in self._greatest.items():
            yield f"{a.narrow(self.extract(name), greatest)} AS {name}"

    def extract(self, name: str) -> Sql:
        """One column, in 64 bits."""
        word = self._words_by_column[name]
        mask = 2 ** self._greatest[name].bit_length() - 1
        return Sql(f"(shiftright({word}, {self._shifts_by_word[word][name]}) & {mask})")


def _assign_bits(greatest: Mapping[str, int]) -> dict[str, dict[str, int]]:
    """Fill the words in turn, from the top. Gives each word's columns and their lowest bits."""
    words: list[dict[str, int]] = [{}]
    free_bits = _BITS
    for column, number in greatest.items():
        if number.bit_length() > free_bits:
            words.append({})
            free_bits = _BITS
        free_bits -= number.bit_length()
        words[-1][column] = free_bits
    return {f"word{index}": shifts for index, shifts in enumerate(words)}
