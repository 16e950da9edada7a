import math
import random
from bisect import bisect_right

import duckdb
import pytest

from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.query import inline
from sqltree.training.binning.codings import Bins
from sqltree.training.binning.edge_lookup import build_edge_lookup

DRAWS = {
    "normal": lambda draw: draw.gauss(0, 1),
    "heavy tail": lambda draw: math.exp(draw.gauss(0, 30)),
    "any double": lambda draw: draw.choice([-1, 1]) * 2.0 ** draw.uniform(-1074, 1023),
    "crowded": lambda draw: (
        draw.choice([-math.inf, 0.0, 1e9, math.inf]) + draw.randrange(9) / 2**23
    ),
    "small integers": lambda draw: draw.randrange(-20, 20),
    "64 bits": lambda draw: draw.choice([-(2**63) + 99, 2**53, 2**63 - 99]) + draw.randrange(-9, 9),
    "128 bits": lambda draw: draw.randrange(-(10**37), 10**37) >> draw.randrange(120),
}


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 3, 255])
@pytest.mark.parametrize("name", DRAWS)
def test_it_finds_the_bin_that_a_binary_search_does(name, count):
    draw = random.Random(count)
    lows = tuple(sorted({DRAWS[name](draw) for _ in range(count)}))
    keys = [*lows, *(DRAWS[name](draw) for _ in range(200))]
    if isinstance(lows[0], float):
        key_type, keys = "DOUBLE", keys + [math.nextafter(low, -math.inf) for low in lows]
    else:
        key_type, keys = "HUGEINT" if "128" in name else "BIGINT", keys + [low - 1 for low in lows]
    a = SqlAlgebra(DUCKDB)
    edge_lookup = build_edge_lookup("x", Bins(lows, lows, has_missing=True))
    code = edge_lookup.code(a, edge_lookup.edges_below(a))
    table = inline(a, {"x": (key_type, [*keys, None])})
    found = duckdb.sql(f"SELECT x, {code} FROM ({table}), ({inline(a, a.arrays)})").fetchall()
    assert dict(found) == {None: 0} | {key: max(1, bisect_right(lows, key)) for key in keys}
