"""A number for each category, so that a split tests one bit and lists no value.

A value that no split lists has the number 1, a missing one 2, and the categories follow. A row's
number is a sum of terms, each of which looks its value up among some of the categories and gives 0
for any other. So a long list can be spread over several statements.

Where the numbers are few, a row holds the bit of its number, and a split is one mask.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sqltree.export.sql.conditions import Conditions, ScoredColumn
from sqltree.model.columns import Kind, Value
from sqltree.model.tree import CategorySplit, MissingSplit, ThresholdSplit
from sqltree.sql.dialects import Dialect
from sqltree.sql.quoting import is_plain, text

_UNLISTED, _MISSING, _FIRST = 1, 2, 3
_MASK_BITS = 53  # MySQL holds the bit as a double, which MariaDB rounds if it is any higher
_MAX_BRANCHES = 41  # three levels of CASE then hold 65,535 categories


class CategoryNumbers:
    """Numbers the categories that a model lists for one feature, and tests sets of them."""

    def __init__(
        self, listed: Iterable[Value], trained: Kind, column: ScoredColumn, dialect: Dialect
    ) -> None:
        as_given = Conditions(trained, column, dialect)
        self._is_missing = as_given.goes(MissingSplit(0), left=False, may_be_missing=True)
        self._has_nan = as_given.has_nan
        # A search rules NaN out once, before it compares anything.
        self._conditions = Conditions(trained, replace(column, may_be_nan=False), dialect)
        self._kind = trained
        self._dialect = dialect
        # Categories that the column cannot tell apart share a number, and one that it cannot hold
        # has none.
        constants = {each: tuple(self._conditions.equals(each)) for each in sorted(listed)}
        distinct = {held: each for each, held in constants.items() if held}
        self._categories = sorted(distinct.values(), key=self._is_looked_up)
        self._constants = [constants[each][0] for each in self._categories]
        numbers = {constants[each]: at for at, each in enumerate(self._categories, _FIRST)}
        self._numbers = {each: numbers[held] for each, held in constants.items() if held}
        self._has_masks = _FIRST + len(self._categories) <= _MASK_BITS

    def terms(self, max_categories: float = math.inf, max_bytes: float = math.inf) -> list[str]:
        """What adds up to a row's number. The limits are on the constants of one term."""
        terms = [f"CASE WHEN {self._is_missing} THEN {_MISSING} ELSE {_UNLISTED} END"]
        for run in self._runs(max_categories, max_bytes):
            if self._is_looked_up(self._categories[run.start]):
                terms.append(self._lookup(run))
            elif self._has_nan:
                terms.append(f"CASE WHEN {self._is_missing} THEN 0 ELSE {self._search(run)} END")
            else:
                terms.append(self._search(run))
        return terms

    def compared_constants(self) -> list[str]:
        """The SQL of each category that the `terms` compare a value with, and do not look up."""
        pairs = zip(self._categories, self._constants, strict=True)
        return [constant for category, constant in pairs if not self._is_looked_up(category)]

    def code(self, number: str) -> str:
        """What a row holds for the conditions to test, given the SQL for its number."""
        return self._dialect.compact.bit.format(number) if self._has_masks else number

    def goes(self, split: CategorySplit, code: str, *, left: bool) -> str:
        """The condition for one side of a split, on the column that holds a row's `code`."""
        # For each number, whether a row that has it goes to this side. No row has 0.
        is_set = np.full(_FIRST + len(self._categories), split.categories_left != left)
        in_split = [self._numbers[each] for each in split.categories if each in self._numbers]
        is_set[in_split] = split.categories_left == left
        is_set[_MISSING] = split.missing_left == left
        is_set[0] = False
        if self._has_masks:
            mask = sum(1 << number for number in np.flatnonzero(is_set).tolist())
            return self._dialect.compact.mask_test.format(bit=code, mask=mask)
        as_bits = self._bit_test(is_set, code)
        # The fewer of the two sides may be quicker to list.
        are_members = bool(2 * is_set.sum() <= len(is_set))
        listed = np.flatnonzero(is_set[1:] == are_members) + 1
        if len(listed) > max(len(as_bits) // 16, 1):
            return as_bits
        numbers = Conditions(Kind.INTEGER, ScoredColumn(code, may_be_nan=False), self._dialect)
        few = CategorySplit(0, tuple(listed.tolist()), are_members, missing_left=False)
        return numbers.goes(few, left=True, may_be_missing=False)

    def _bit_test(self, is_set: NDArray[np.bool_], number: str) -> str:
        """Test one of many bits, which are written four to a character."""
        nibbles = np.pad(is_set, (0, -len(is_set) % 4)).reshape(-1, 4) @ [1, 2, 4, 8]
        letters = (nibbles + ord("@")).astype(np.uint8).tobytes().decode()
        digits = np.packbits(is_set).tobytes().hex()
        return self._dialect.compact.set_test.format(number=number, hex=digits, letters=letters)

    def _is_looked_up(self, category: Value) -> bool:
        has_lookup = self._kind is Kind.STRING and bool(self._dialect.compact.string_lookup)
        return has_lookup and is_plain(str(category), self._dialect)

    def _runs(self, max_categories: float, max_bytes: float) -> Iterator[range]:
        """Positions of neighbouring categories that are found in the same way."""
        start = size = 0
        ways = list(map(self._is_looked_up, self._categories))
        for at, constant in enumerate(self._constants):
            length = len(constant.encode(errors="surrogatepass"))
            is_full = at - start >= max_categories or size + length > max_bytes
            if at > start and (is_full or ways[at] != ways[start]):
                yield range(start, at)
                start, size = at, 0
            size += length
        if self._constants:
            yield range(start, len(self._constants))

    def _lookup(self, run: range) -> str:
        assert self._dialect.compact.string_lookup
        offsets = {self._categories[at]: _offset(at) for at in run}
        found = self._dialect.compact.string_lookup.format(
            key=self._conditions.category_operand,
            strings=", ".join(self._constants[at] for at in run),
            numbers=", ".join(map(str, offsets.values())),
            first=_offset(run.start),
            json=text(
                json.dumps(offsets, ensure_ascii=False, separators=(",", ":")), self._dialect
            ),
        )
        return f"coalesce({found}, 0)"

    def _search(self, run: range) -> str:
        """A CASE that first finds a category's group, so that few comparisons are made."""
        if len(run) > _MAX_BRANCHES:
            size = math.ceil(len(run) / min(_MAX_BRANCHES, math.isqrt(len(run))))
            groups = (run[at : at + size] for at in range(0, len(run), size))
            return self._case("", [(self._is_in(group), self._search(group)) for group in groups])
        if self._kind is Kind.STRING:
            subject = f" {self._conditions.category_operand}"
            return self._case(subject, [(self._constants[at], _offset(at)) for at in run])
        return self._case("", [(self._is_in(range(at, at + 1)), _offset(at)) for at in run])

    def _is_in(self, group: range) -> str:
        """Whether a value that is in no earlier group may be in this one."""
        listed = tuple(self._categories[group.start : group.stop])
        if self._kind is Kind.INTEGER and len(listed) > 1:
            up_to = ThresholdSplit(0, listed[-1], missing_left=False)
            return self._conditions.goes(up_to, left=True, may_be_missing=False)
        among = CategorySplit(0, listed, categories_left=True, missing_left=False)
        return self._conditions.goes(among, left=True, may_be_missing=True)

    def _case(self, subject: str, branches: Sequence[tuple[str, object]]) -> str:
        whens = " ".join(f"WHEN {test} THEN {result}" for test, result in branches)
        return self._dialect.own_method.format(f"CASE{subject} {whens} ELSE 0 END")


def _offset(position: int) -> int:
    """What a category adds to the number of an unlisted value."""
    return _FIRST + position - _UNLISTED
