"""Bitmask routing: taking rows down several levels of a tree at once, with no branch.

Each wanted node is one bit of a 64-bit word. For each tested feature, a table gives the nodes that
a row with that code could still reach. The AND of a row's words leaves the bit of its node, or
none. That costs a look-up for each feature, where a CASE costs something for each node.

If more than 64 nodes are wanted, the rows first take some steps in the usual way. Those sort them
into groups that each lead to at most 64, and each group has its own words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sqltree.sql.algebra import Sql, SqlAlgebra
from sqltree.sql.query import Query, Supply
from sqltree.training.binning.codings import Coding, code_name
from sqltree.training.tree.routing import Branch

BITS = 64
CODES = 256
_MAX_GROUPS = 16  # the words of more leave the cache, and DuckDB copies them for each vector

_Steps: TypeAlias = Sequence[Sequence[Branch]]
_Destinations: TypeAlias = list[list[int]]
"""For each slot at some point of a route, the slots at its end that a row could reach."""


@dataclass(frozen=True)
class Bitmasks:
    first_step: int
    """They take this step of the route and all later ones. A row's slot before it is its group."""
    words: dict[int, NDArray[np.uint64]]
    """By feature, at `group * CODES + code`."""
    slots: NDArray[np.intp]
    """The slot that a bit stands for, at `group * BITS + bit`."""


def find_bitmasks(
    steps: _Steps, codings: Sequence[Coding], splits_per_lookup: int
) -> Bitmasks | None:
    """Bitmasks for as many of a route's last steps as they can take. None if they would not pay."""
    destinations = _find_destinations(steps)
    first = 0
    while max(map(len, destinations[first])) > BITS:
        first += 1
    groups = destinations[first]
    rules = [branch.rule for step in steps[first:] for branch in step if branch.rule]
    features = sorted({rule.feature for rule in rules})
    if len(groups) > _MAX_GROUPS or len(rules) <= splits_per_lookup * len(features):
        return None
    if any(codings[feature].last_code >= CODES for feature in features):
        return None

    slots = np.zeros((len(groups), BITS), np.intp)
    for group, members in enumerate(groups):
        slots[group, : len(members)] = members
    words = _build_words(steps[first:], destinations[first:], codings, features)
    return Bitmasks(first, words, slots.ravel())


def add_bitmask_step(
    query: Query, table: str, masks: Bitmasks, columns: Sequence[str], supply: Supply
) -> str:
    """Add the CTEs that take a table's rows from their group to their last `slot`, or drop them."""
    a = SqlAlgebra(query.a.dialect)  # a new one, which collects only the arrays of these look-ups

    def index_in_group(index: Sql, group_size: int) -> Sql:
        is_one_group = len(masks.slots) == BITS
        return index if is_one_group else a.whole(a.column("slot")) * a.constant(group_size) + index

    words = [
        a.look_up(by_code, index_in_group(a.column(code_name(feature)), CODES))
        for feature, by_code in masks.words.items()
    ]
    bit = a.bit_count(Sql("word - 1"))  # the position of the only bit that is set
    has_bit = "word > 0"
    if a.syntax.is_word_signed:
        bit = Sql(f"CASE WHEN word < 0 THEN {BITS - 1} ELSE {bit} END")
        has_bit = "word <> 0"
    slot = a.look_up(masks.slots, index_in_group(bit, BITS))
    if a.arrays:
        table += f" CROSS JOIN {query.add('bitmasks', supply(a.arrays))}"
    query.select("masked", ["*", f"{reduce(a.bit_and, words)} AS word"], table)
    return query.select("arrived", [f"{slot} AS slot", *columns], "masked", f"WHERE {has_bit}")


def _find_destinations(steps: _Steps) -> list[_Destinations]:
    """Those before each step, and after the last."""
    ends = [side for _, *sides in steps[-1] for side in sides if side is not None]
    found = [[[slot] for slot in range(len(ends))]]
    for step in reversed(steps):
        after = found[0]
        before = []
        for _, left, right in step:
            on_left = [] if left is None else after[left]
            on_right = [] if right is None else after[right]
            before.append(on_left + on_right)
        found.insert(0, before)
    return found


def _build_words(
    steps: _Steps,
    destinations: Sequence[_Destinations],
    codings: Sequence[Coding],
    features: Sequence[int],
) -> dict[int, NDArray[np.uint64]]:
    """Start with every bit set. Each split then clears, for a code, those on its other side."""
    groups = destinations[0]
    group_of, bit_of = {}, {}
    full = np.zeros((len(groups), CODES), np.uint64)
    for group, members in enumerate(groups):
        full[group] = 2 ** len(members) - 1
        for position, slot in enumerate(members):
            group_of[slot] = group
            bit_of[slot] = 2**position

    words = {feature: full.copy() for feature in features}
    for step, after in zip(steps, destinations[1:], strict=True):
        for rule, left, right in step:
            if rule is None:
                continue
            goes_left = np.array(rule.sides(codings[rule.feature]))
            for side, goes_elsewhere in ((left, ~goes_left), (right, goes_left)):
                if side is None:
                    continue
                group = group_of[after[side][0]]
                bits = np.uint64(sum(bit_of[slot] for slot in after[side]))
                words[rule.feature][group, np.flatnonzero(goes_elsewhere)] &= ~bits
    return {feature: by_group.ravel() for feature, by_group in words.items()}
