"""Assigns rows to folds by their values alone, the same on any engine and in any row order.

By default each row falls into a fold by its own random draw, which `sqltree.training.draws`
explains. With groups, strata or times, the rows are instead sorted, and the sorted rows are cut
into folds. A row's *place* is what it is sorted by: its time, or its own or its group's draw. Rows
that have the same place stay together, and each stratum is sorted and cut apart from the others.

Cutting can leave a fold empty, if the rows are few or some places hold many. An assignment that
`deals` instead merges neighbouring places into a bounded number of *blocks*, brings their sizes to
Python, and deals them out to the folds.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self, TypeVar

from sqltree.expr.algebra import T, step, total
from sqltree.expr.relation import ROWS, Relation, RowAlgebra, overall, running, sums
from sqltree.model.columns import Field, Kind
from sqltree.training.counted_rows import STATUS, Labels, RowStatus, is_counted
from sqltree.training.draws import (
    DRAW,
    HASH,
    NUMBER,
    PRIME,
    double_word,
    draw_threshold,
    row_draws,
    salt,
)
from sqltree.training.keys import TARGET, key_name

_Rows = TypeVar("_Rows", bound=Relation)

FOLD = "fold"
MIN_ROWS = 2
"""The fewest in a fold, since R² needs two."""

_GROUP_KEY, _TIME, _PLACE, _BLOCK = "grp", "moment", "place", "block"
# A group may hold several labels, so its least and its greatest together are its stratum.
_FIRST_LABEL, _LAST_LABEL = "first_label", "last_label"
_STRATUM = (_FIRST_LABEL, _LAST_LABEL)
_PLACES = 2**20  # for the rows of one label, so that there are few enough to sort
_BLOCKS = 512.0  # a stratum with no more places than this has a block for each
_MAX_SCALE = 38  # the most decimal places that a column can have


@dataclass(frozen=True)
class FoldAssignment:
    """A division of a source's rows into folds."""

    columns: tuple[Field, ...]
    """Every usable column, in the source's order."""
    labels: Labels
    seed: int
    ends: tuple[float, ...]
    """The cumulative share of the rows at which each fold but the last ends."""
    groups: Field | None = None
    time: Field | None = None
    stratify: bool = False
    deals: bool = False
    """Whether to deal blocks of rows out, which is slower than cutting but fills every fold."""
    carried: frozenset[str] = frozenset()
    """The names of those of the `columns` that are only copied, and so are in no hash."""

    @classmethod
    def from_fields(
        cls, fields: Iterable[Field], labels: Labels, seed: int, ends: Iterable[float]
    ) -> Self:
        """An assignment of single rows at random, which leaves out the unusable columns."""
        usable = tuple(field for field in fields if field.name and field.kind)
        return cls(usable, labels, seed, tuple(ends))

    @property
    def folds(self) -> int:
        return len(self.ends) + 1

    @property
    def names(self) -> list[str]:
        """The columns that are read and written to the folds, with any groups and times."""
        return [field.name for field in self.columns]

    @property
    def draws_rows(self) -> bool:
        """Whether each row has a draw of its own, for which it needs `HASH` and `NUMBER`."""
        return not (self.groups or self.time)

    @cached_property
    def keys(self) -> dict[str, Field]:
        """The key columns, in the order that sorts rows with the same hash (NULL last).

        The order is by name, because partitioning a table moves its columns.
        """
        if not self.draws_rows:
            given = {_GROUP_KEY: self.groups, _TIME: self.time}
            return self.labels.fields | {key: field for key, field in given.items() if field}
        roles = {field.name: key for key, field in self.labels.fields.items()}
        hashed = (field for field in self.columns if field.name not in self.carried)
        target_last = sorted(hashed, key=lambda f: (roles.get(f.name) == TARGET, f.name))
        return {roles.get(field.name, key_name(at)): field for at, field in enumerate(target_last)}

    def hash(self, a: RowAlgebra[T]) -> T:
        """A row's hash, from its key columns."""
        return _hash(a, self.keys)

    def with_folds(self, rows: _Rows) -> _Rows:
        """Add `FOLD` to rows that have their keys. A row that does not count gets its status."""
        a = rows.a
        further = {RowStatus.NO_TIME: a.is_present(a.column(_TIME))} if self.time else {}
        rows = rows.with_columns({STATUS: self.labels.status(a, further)})
        if self.draws_rows:
            rows = rows.with_columns(*row_draws(a, self.seed))
        if self.draws_rows and not (self.stratify or self.deals):
            fold = step(a, a.column(DRAW), list(map(draw_threshold, self.ends)), range(self.folds))
        else:
            rows = self._with_places(rows.stored())
            places = rows.filter(is_counted(a)).grouped([*_STRATUM, _PLACE], {})
            places = self._deal(places) if self.deals else self._cut(places)
            rows = rows.joined(places.select(*_STRATUM, _PLACE, FOLD).stored(), [*_STRATUM, _PLACE])
            fold = a.column(FOLD)
        return rows.with_columns({FOLD: a.where(is_counted(a), fold, a.column(STATUS))})

    def _with_places(self, rows: _Rows) -> _Rows:
        """Add each row's stratum, and its place within that stratum."""
        a = rows.a
        label = a.column(TARGET) if self.stratify else a.constant(0)
        if not self.groups:
            place = a.column(_TIME) if self.time else a.remainder(a.column(DRAW), _PLACES)
            return rows.with_columns(dict.fromkeys(_STRATUM, label) | {_PLACE: place})
        aggregates = {_FIRST_LABEL: ("min", label), _LAST_LABEL: ("max", label)}
        if self.time:  # by its last row, so that no model trains on anything later than its fold
            aggregates[_PLACE] = ("max", a.column(_TIME))
        groups = rows.filter(is_counted(a)).grouped([_GROUP_KEY], aggregates)
        if not self.time:
            groups = groups.with_columns({HASH: _hash(a, {_GROUP_KEY: self.groups})})
            groups = groups.numbered(NUMBER, HASH, [_GROUP_KEY])
            groups = groups.with_columns(*row_draws(a, self.seed), {_PLACE: a.column(DRAW)})
        return rows.joined(groups.select(_GROUP_KEY, *_STRATUM, _PLACE).stored(), [_GROUP_KEY])

    def _cut(self, places: _Rows) -> _Rows:
        """Each place goes to the fold in which the middle of its rows lies."""
        a = places.a
        places = places.accumulated(_STRATUM, _PLACE, [ROWS])
        fold = step(a, _share_at_middle(a, ROWS), self.ends, range(self.folds))
        return places.with_columns({FOLD: fold})

    def _deal(self, places: _Rows) -> _Rows:
        """Each place goes to the fold that its block is dealt to."""
        a = places.a
        places = _add_blocks(places).stored()
        blocks = places.grouped([*_STRATUM, _BLOCK], sums(a, "size"))
        blocks = blocks.with_columns({"all_blocks": a.constant(0)})
        blocks = blocks.numbered(NUMBER, "all_blocks", [*_STRATUM, _BLOCK]).stored()
        sizes = {block[NUMBER]: block["size"] for block in blocks.select(NUMBER, "size").fetch()}
        shares = [high - low for low, high in pairwise([0.0, *self.ends, 1.0])]
        deal = _deal_in_order if self.time else _deal_by_size
        folds = deal([sizes[number] for number in sorted(sizes)], shares)
        fold = a.look_up(tuple(folds), a.whole(a.column(NUMBER)) - a.constant(1))
        blocks = blocks.with_columns({FOLD: fold}).select(*_STRATUM, _BLOCK, FOLD)
        return places.joined(blocks, [*_STRATUM, _BLOCK])


def _add_blocks(places: _Rows) -> _Rows:
    """A block of neighbours ends after a small share of either its stratum's rows or places."""
    a = places.a
    places = places.with_columns({"size": a.column(ROWS), "single": a.whole(a.constant(1))})
    places = places.accumulated(_STRATUM, _PLACE, ["size", "single"])
    by_rows = a.floor(_share_at_middle(a, "size") * a.constant(_BLOCKS))
    by_places = a.floor(_share_at_middle(a, "single") * a.constant(_BLOCKS))
    places = places.with_columns({_BLOCK: by_rows + by_places})
    return places.select(*_STRATUM, _PLACE, _BLOCK, "size")


def _share_at_middle(a: RowAlgebra[T], name: str) -> T:
    """The share of an accumulated column's total that lies before the middle of each place."""
    own = a.real(a.column(name))
    so_far = a.real(a.column(running(name)))
    return (so_far - own * a.constant(0.5)) / a.real(a.column(overall(name)))


def _deal_by_size(sizes: Sequence[int], shares: Sequence[float]) -> list[int]:
    """Each block's fold. The largest that is left goes to the fold furthest from its share."""
    loads, folds = [0] * len(shares), [0] * len(sizes)

    def fullness(fold: int) -> tuple[bool, float, float]:
        return loads[fold] >= MIN_ROWS, loads[fold] / shares[fold], -shares[fold]

    for block in sorted(range(len(sizes)), key=lambda block: -sizes[block]):
        folds[block] = min(range(len(shares)), key=fullness)
        loads[folds[block]] += sizes[block]
    return folds


def _deal_in_order(sizes: Sequence[int], shares: Sequence[float]) -> list[int]:
    """Each fold takes its share of the rows that are left, but leaves enough for those after it."""
    folds: list[int] = []
    for fold, limit in enumerate(_latest_ends(sizes, len(shares))):
        first = len(folds)
        wanted = sum(sizes[first:]) * shares[fold] / sum(shares[fold:])
        load = 0
        for size in sizes[first:limit]:
            if load >= MIN_ROWS and load + size / 2 >= wanted:
                break
            folds.append(fold)
            load += size
    return folds


def _latest_ends(sizes: Sequence[int], folds: int) -> list[int]:
    """For each fold, the block before which it must end."""
    ends = [len(sizes)]
    while len(ends) < folds:
        end, load = ends[-1], 0
        while end and load < MIN_ROWS:
            end -= 1
            load += sizes[end]
        ends.append(end)
    return ends[::-1]


def _hash(a: RowAlgebra[T], keys: Mapping[str, Field]) -> T:
    """A hash of the key columns. NULL adds nothing, so its type does not matter."""
    terms = []
    for key, field in keys.items():
        name = None if key in (TARGET, _GROUP_KEY) else field.name  # may be an array, with no name
        for position, word in enumerate(_words(a, a.column(key), field)):
            # Scaled to the finest unit, so that the column's own unit does not matter.
            factor = salt(name, position) * 10 ** (_MAX_SCALE - field.scale) % PRIME
            positive = a.remainder(word, PRIME) + a.constant(PRIME)
            mixed = positive * a.constant(factor) + a.constant(salt(name, position, "offset"))
            terms.append(a.or_else(a.remainder(mixed, PRIME), a.constant(0)))
    return a.remainder(total(terms), PRIME)


def _words(a: RowAlgebra[T], key: T, field: Field) -> Sequence[T]:
    """The integers that stand for a key in the hash."""
    if field.kind is Kind.STRING:
        return a.text_words(key)
    return [double_word(a, key) if field.kind is Kind.FLOAT else key]
