import random

import duckdb
import pyarrow as pa
import pytest

from sqltree.expr.algebra import EXACT
from sqltree.expr.limbs import Limbs
from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.dialects import DUCKDB


@pytest.mark.parametrize(("bits", "rows"), [(20, 500), (62, 500), (200, 500), (90, 10**12)])
def test_summed_limbs_are_the_exact_sum(bits, rows):
    draw = random.Random(bits)
    numbers = [float(round(draw.uniform(-1, 1) * 2 ** draw.randint(0, bits))) for _ in range(499)]
    numbers.append(2.0**bits)
    limbs, a = Limbs.for_sum(bits, rows), SqlAlgebra(DUCKDB)
    terms = limbs.split(a, a.column("x"))
    data = duckdb.from_arrow(pa.table({"x": numbers}))
    split = data.select(", ".join(map(str, terms))).fetchall()
    assert limbs.join(EXACT, list(map(sum, zip(*split, strict=True)))) == sum(map(int, numbers))
    assert max(abs(limb) for row in split for limb in row) * rows < 2**63
