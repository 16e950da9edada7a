"""NumPy gives a formula's values, as SQL does."""

import duckdb
import numpy as np
import pyarrow as pa

from sqltree.expr.algebra import absolute, nearest
from sqltree.expr.arrays import ArrayAlgebra
from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.dialects import DUCKDB


def terms(a):
    x, n, zero = a.column("x"), a.column("n"), a.constant(0.0)
    return [
        a.sqrt(absolute(x)) / a.real(n),
        a.whole(nearest(a, x)) + a.remainder(n, 7),
        a.times_ln(a.where(x > zero, x, zero), a.where(x > zero, x, zero)),
        a.one_if(a.is_present(x) & (x > zero)),
        a.or_else(a.exp(x), zero),
    ]


def test_operations_agree_with_duckdb():
    columns = {"x": np.random.default_rng(0).normal(0, 3, 100), "n": np.arange(1, 101)}
    items = ", ".join(map(str, terms(SqlAlgebra(DUCKDB))))
    rows = duckdb.from_arrow(pa.table(columns)).project(items).fetchall()
    np.testing.assert_allclose(np.column_stack(terms(ArrayAlgebra(columns))), rows, rtol=1e-14)


def test_a_table_is_looked_up_from_zero():
    assert ArrayAlgebra().look_up((1.5, 2.5), np.array([1, 0, 1])).tolist() == [2.5, 1.5, 2.5]
