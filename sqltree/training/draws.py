"""Makes random choices that are the same on every engine, whatever the order of the rows.

A row's draw is a pseudo-random integer below `PRIME`. To make it, the row's values are hashed, the
rows that share a hash are numbered in the order of their values, and the seed, the hash and that
number are mixed. So duplicates and collisions get independent draws, and the hash may be weak.

`PRIME` has 31 bits, so that every product fits a signed 64-bit integer.
"""

import hashlib
import math
import random
from collections.abc import Iterator, Sequence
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


def hash_staged_row(a: Algebra[T], integers: Sequence[str], doubles: Sequence[str]) -> T:
    """The sum of these columns, each times its own pseudo-random factor, modulo `PRIME`.

    Rows with equal codes are interchangeable in a fit, so their codes serve as well as values.
    """
    words = {name: a.whole(a.column(name)) for name in integers}
    for name in doubles:
        # Engines disagree on the sign of a negative number's remainder, so it is taken twice.
        signed = a.remainder(double_word(a, a.column(name)), PRIME)
        words[name] = a.remainder(signed + a.constant(PRIME), PRIME)
    terms = [word * a.constant(salt(name) % 2**_FACTOR_BITS + 1) for name, word in words.items()]
    return a.remainder(total(terms), PRIME)


def row_draws(a: Algebra[T], seed: int) -> Iterator[Layer[T]]:
    """Layers that mix the seed, `HASH` and `NUMBER` into `DRAW`."""
    draw = a.remainder(a.column(HASH) + a.constant(salt(seed)), PRIME)
    for index in range(_ROUNDS):
        mixed = draw * draw + a.constant(salt(seed, index))
        if index == _ROUND_WITH_NUMBER:
            mixed = mixed + a.column(NUMBER)
        yield {DRAW: a.remainder(mixed, PRIME)}
        draw = a.column(DRAW)


def redraw(a: Algebra[T], samples: Sequence[int], which: T) -> T:
    """A row's draw for the sample numbered `samples[which]`.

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


def draw_features(seed: int, path: str, features: int, count: int) -> frozenset[int]:
    """Draw `count` of the features for the node with this path."""
    generator = random.Random(salt(seed, path))
    # Only `random()` is promised to be the same in every Python version, and `sample` is not.
    shuffled = sorted(range(features), key=lambda _: generator.random())
    return frozenset(shuffled[:count])
