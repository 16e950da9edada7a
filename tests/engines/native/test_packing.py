"""Sums that are packed side by side come back whole, whatever their signs and widths."""

import random

import pytest

numba = pytest.importorskip("numba")

from sqltree.engines.native.packing import choose_packing, read_field  # noqa: E402


@numba.njit
def read(word, shift, width):
    return read_field(word, shift, width)


@pytest.mark.parametrize("seed", range(4))
def test_each_field_holds_the_extremes_of_its_sum(seed):
    rng = random.Random(seed)
    for _ in range(500):
        bounds = [2 ** rng.choice([0, 1, rng.randrange(62)]) - 1 for _ in range(6)]
        fields = choose_packing(bounds, blocks=1).fields.tolist()
        sums = [rng.choice([-bound, 0, bound]) for bound in bounds]
        words = [0] * len(fields)
        for total, (word, shift, _) in zip(sums, fields, strict=True):
            words[word] += total << shift
        assert [read(words[word], shift, width) for word, shift, width in fields] == sums
