"""Which fold a row is in, by arithmetic that gives the same answer on every engine.

A row's values are hashed. The rows of each hash are numbered in the order of their values, and
the seed, the hash and that number are mixed into a draw. So every row has a draw of its own,
whether it is a copy of another or merely collides with one, and the hash may be weak.

All of it is done modulo a 31-bit prime, so that every product fits a signed 64-bit integer.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

from sqltree.model.columns import Field, Kind
from sqltree.training.algebra import Algebra, Term, step, total
from sqltree.training.keys import TARGET, key_name
from sqltree.training.truth import Truth

HASH, NUMBER, FOLD = "row_hash", "occurrence", "fold"
END_DIGITS = 18
"""How many of a text's hexadecimal digits are read at either end."""
HEX_LETTERS, LETTER_DIGITS = "abcdef", "135790"

_PRIME = 2**31 - 1
_MOST_SCALE = 38
_ROUNDS = 5


class Hashing(Algebra, Protocol):
    def remainder(self, whole: Term, modulus: int) -> Term:
        """As a 64-bit integer. That of a negative number may have either sign."""

    def text_words(self, text: Term) -> Sequence[Term]:
        """Of the text's UTF-8 in hexadecimal: the length, the first `END_DIGITS` and the last.

        Digits are read as decimal, after `HEX_LETTERS` are replaced by `LETTER_DIGITS`.
        """


@dataclass(frozen=True)
class Deal:
    """A division of a source's rows into folds."""

    columns: tuple[Field, ...]
    """Every usable column, in the source's order."""
    truth: Truth
    seed: int
    edges: tuple[int, ...]
    """The draw at which each fold but the first starts."""

    @classmethod
    def of(cls, fields: Iterable[Field], truth: Truth, seed: int, ends: Iterable[float]) -> Self:
        """`ends` has, for each fold but the last, the share of the rows in it and those before."""
        usable = tuple(field for field in fields if field.name and field.kind)
        return cls(usable, truth, seed, tuple(round(end * _PRIME) for end in ends))

    @property
    def folds(self) -> int:
        return len(self.edges) + 1

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.columns]

    @cached_property
    def keys(self) -> dict[str, Field]:
        """The key columns, in the order by which rows of one hash are numbered, NULL last.

        That is by name, since partitioning a table moves its columns.
        """
        roles = {field.name: key for key, field in self.truth.fields.items()}
        fields = sorted(self.columns, key=lambda f: (roles.get(f.name) == TARGET, f.name))
        return {roles.get(f.name, key_name(index)): f for index, f in enumerate(fields)}

    def hash(self, a: Hashing) -> Term:
        """From the key columns. A NULL adds nothing, so a column of them need not have a type."""
        terms = []
        for key, field in self.keys.items():
            name = None if key == TARGET else field.name  # an array of targets has none
            for position, word in enumerate(_words(a, a.column(key), field)):
                # Scaled to the finest unit, so that the column's own does not matter.
                factor = _salt(name, position) * 10 ** (_MOST_SCALE - field.scale) % _PRIME
                positive = a.remainder(word, _PRIME) + a.constant(_PRIME)
                mixed = positive * a.constant(factor) + a.constant(_salt(name, position, "offset"))
                terms.append(a.or_else(a.remainder(mixed, _PRIME), a.constant(0)))
        return a.remainder(total(terms), _PRIME)

    def draws(self, a: Hashing) -> Iterator[tuple[str, Term]]:
        """Columns to add in turn to the keys, `HASH` and `NUMBER`. The last is `FOLD`.

        Rows are numbered from 1. One that does not count has its standing in place of a fold.
        """
        draw = a.remainder(a.column(HASH) + a.constant(_salt(self.seed)), _PRIME)
        for turn in range(_ROUNDS):
            mixed = draw * draw + a.constant(_salt(self.seed, turn))
            if turn == 1:
                mixed = mixed + a.column(NUMBER)
            yield f"draw{turn}", a.remainder(mixed, _PRIME)
            draw = a.column(f"draw{turn}")
        yield FOLD, self.truth.standing(a, step(a, draw, self.edges, range(self.folds)))


def _words(a: Hashing, key: Term, field: Field) -> Sequence[Term]:
    if field.kind is Kind.STRING:
        return a.text_words(key)
    if field.kind is not Kind.FLOAT:
        return [key]
    # Engines share no way to read a double's bits. This keeps many of them from 1e-40 to 1e40.
    one = a.constant(1.0)
    squeezed = one / (one + a.sqrt(a.sqrt(abs(key))))
    word = a.whole(a.floor(squeezed * a.constant(2.0**53)))
    return [a.where(key < a.constant(0.0), -word, word)]


def _salt(*parts: object) -> int:
    digest = hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest) % (_PRIME - 1) + 1
