import random

import duckdb
import pyarrow as pa
import pytest

from sqltree.sqlgen.fit.spelling import DUCKDB_SPELLING
from sqltree.sqlgen.fit.terms import SqlAlgebra
from sqltree.training.algebra import EXACT
from sqltree.training.limbs import Limbs


@pytest.mark.parametrize(("bits", "rows"), [(20, 500), (62, 500), (200, 500), (90, 10**12)])
def test_summed_limbs_are_the_exact_sum(bits, rows):
    draw = random.Random(bits)
    numbers = [float(round(draw.uniform(-1, 1) * 2 ** draw.randint(0, bits))) for _ in range(499)]
    numbers.append(2.0**bits)
    limbs, a = Limbs.holding(bits, rows), SqlAlgebra(DUCKDB_SPELLING)
    terms = limbs.split(a, a.column("x"))
    data = duckdb.from_arrow(pa.table({"x": numbers}))
    split = data.select(", ".join(map(str, terms))).fetchall()
    assert limbs.join(EXACT, list(map(sum, zip(*split, strict=True)))) == sum(map(int, numbers))
    assert max(abs(limb) for row in split for limb in row) * rows < 2**63
