"""Makes random choices that are the same on every engine, whatever the order of the rows.

A row's draw is a pseudo-random integer below `PRIME`. To make it, the row's values are hashed, the
rows that share a hash are numbered in the order of their values, and the seed, the hash and that
number are mixed. So copies of a row get independent draws, and the hash may be weak.

`PRIME` has 31 bits, so that every product fits a signed 64-bit integer.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping, MutableSequence, Sequence
from itertools import accumulate

from sqltree.expr.algebra import Algebra, Layer, T, absolute, step, total

PRIME = 2**31 - 1
HASH, NUMBER, DRAW = "row_hash", "occurrence", "draw"
"""The columns of a row's hash, its number among the rows with that hash, and its draw."""
TAKEN = "taken"
"""The column of the condition that a row is in a sample."""
COPIES_BITS = 4
"""A bootstrap takes a row fewer than `2 ** COPIES_BITS` times."""

# Changing any of these would change which rows every sample takes, and so the models.
_ROUNDS = 5  # of squaring and adding a salt
_ROUND_WITH_NUMBER = 1
"""The round that adds `NUMBER`. By then neighbouring hashes are far apart, so rows that differ in
both do not meet, and enough rounds remain to part rows that differ only in their number."""
_FACTOR_BITS = 20  # a value of 31 bits times such a factor leaves room to add thousands of them
_SCRAMBLING_FACTOR = 0x45D9F3B  # from Thomas Mueller's search for hashes that mix well
_DOUBLE_BITS = 53  # in a double's significand


def salt(*parts: object) -> int:
    """A pseudo-random constant from 1 to `PRIME - 1` that depends only on the arguments."""
    digest = hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest) % (PRIME - 1) + 1


def draw_threshold(share: float) -> int:
    """The value below which this share of all draws fall."""
    return round(share * PRIME)


def double_word(a: Algebra[T], real: T) -> T:
    """An integer that stands for a double in a hash, since not every engine can read its bits.

    The fourth root squeezes magnitudes together, so that those from about 1e-40 to 1e40 still
    differ once they are mapped to between 0 and 1, and that fraction is scaled to an integer.
    """
    one = a.constant(1.0)
    fraction = one / (one + a.sqrt(a.sqrt(absolute(real))))
    word = a.whole(a.floor(fraction * a.constant(2.0**_DOUBLE_BITS)))
    return a.where(real < a.constant(0.0), -word, word)


def hash_staged_row(a: Algebra[T], integers: Mapping[str, int], doubles: Sequence[str]) -> T:
    """The sum of these columns, each times its own pseudo-random factor.

    `integers` has each one's greatest value. Rows with equal codes are interchangeable in a fit,
    so their codes serve as well as values. The sum is wide, so that few other rows need numbering.
    """
    terms = []
    for name, greatest in integers.items():
        is_narrow = greatest.bit_length() <= _FACTOR_BITS
        factor = salt(name) if is_narrow else _narrow_salt(name)
        terms.append(a.whole(a.column(name)) * a.constant(factor))
    for name in doubles:
        # Engines disagree on the sign of a negative number's remainder, so it is taken twice.
        signed = a.remainder(double_word(a, a.column(name)), PRIME)
        word = a.remainder(signed + a.constant(PRIME), PRIME)
        terms.append(word * a.constant(_narrow_salt(name)))
    return total(terms)


def _narrow_salt(name: str) -> int:
    return 1 + salt(name) % (1 << _FACTOR_BITS)


def row_draws(a: Algebra[T], seed: int) -> Iterator[Layer[T]]:
    """Layers that mix the seed, `HASH` and `NUMBER` into `DRAW`."""
    draw = a.remainder(a.column(HASH) + a.constant(salt(seed)), PRIME)
    for index in range(_ROUNDS):
        mixed = draw * draw + a.constant(salt(seed, index))
        if index == _ROUND_WITH_NUMBER:
            mixed = mixed + a.column(NUMBER)
        yield {DRAW: a.remainder(mixed, PRIME)}
        draw = a.column(DRAW)


def redraw(a: Algebra[T], samples: Sequence[int | str], which: T) -> T:
    """A row's draw for the sample called `samples[which]`.

    `DRAW` is well mixed already, so it is enough to give each sample its own linear map of it.
    """
    positions = range(1, len(samples))
    factor = step(a, which, positions, [salt("factor", sample) for sample in samples])
    offset = step(a, which, positions, [salt("offset", sample) for sample in samples])
    return a.remainder(a.column(DRAW) * factor + offset, PRIME)


def poisson_thresholds(mean: float) -> list[int]:
    """Thresholds for a Poisson bootstrap, which takes a row once for each that its draw reaches.

    On many rows that matches sampling with replacement, and it depends on no other row.
    """
    chances = [math.exp(-mean) * mean**k / math.factorial(k) for k in range(2**COPIES_BITS - 1)]
    thresholds = [draw_threshold(at_most_k) for at_most_k in accumulate(chances)]
    reachable = [threshold for threshold in thresholds if threshold < PRIME]
    return reachable or [PRIME - 1]  # however small the mean, some draw must take a row


# A node's features. Compiled loops call these functions too, so they use only 63-bit integers.


def child_seed(seed: int, side: int) -> int:
    """The seed of a node's left child, whose `side` is 0, or of its right child."""
    return scramble(seed + 1 + side)


def shuffle_front(items: MutableSequence[int], count: int, seed: int) -> None:
    """Move a random choice of `count` items to the front, by Fisher and Yates's shuffle."""
    for place in range(count):
        seed = scramble(seed + 3)  # neither child has this seed
        other = place + seed % (len(items) - place)
        items[place], items[other] = items[other], items[place]


def scramble(number: int) -> int:
    """A hash of 32 bits. Multiplying carries low bits upward, and shifting brings them back."""
    for _ in range(2):
        number = (number ^ (number >> 16)) * _SCRAMBLING_FACTOR % 2**32
    return number ^ (number >> 16)


def draw_features(seed: int, features: int, count: int) -> frozenset[int]:
    """Draw `count` of the features for the node with this seed."""
    shuffled = list(range(features))
    shuffle_front(shuffled, count, seed)
    return frozenset(shuffled[:count])
