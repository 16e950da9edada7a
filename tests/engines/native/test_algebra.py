"""The interpreter gives a formula's bits, as SQL does."""

import duckdb
import numpy as np
import pyarrow as pa

from sqltree.engines.native.algebra import VECTORS, Recorder
from sqltree.engines.native.program import Program
from sqltree.expr.algebra import absolute, choose_by, nearest
from sqltree.expr.elementary import decays, logarithm
from sqltree.sql.algebra import SqlAlgebra
from sqltree.sql.dialects import DUCKDB
from sqltree.sql.query import Query


def layers(a):
    x, n = a.column("x"), a.column("n")
    yield from decays(a, {"decay": absolute(x)})
    yield from logarithm(a, "ln", a.constant(1.0) + absolute(x), 1_000)
    yield {
        "n": a.remainder(n * n + a.constant(7), 1_009) - n,
        "x": choose_by(
            a, n, [10, 500], [-x, x / a.real(n), a.real(a.one_if(x >= a.constant(0.0)))]
        ),
    }
    yield {"whole": a.whole(nearest(a, x * a.constant(1e6))), "same": a.whole(a.one_if(n == n))}


def test_every_operation_agrees_with_duckdb():
    random = np.random.default_rng(0)
    columns = {"x": random.normal(0, 9, 1_000), "n": np.arange(1, 1_001)}
    query = Query(a := SqlAlgebra(DUCKDB))
    last = query.add_layers("input", list(columns), layers(a))
    relation = duckdb.from_arrow(pa.table(columns))
    expected = relation.query("input", query.finish(f"SELECT * FROM {last}")).fetchnumpy()

    recorder = Recorder({"x": True, "n": False})
    recorder.add_layers(layers(VECTORS))
    found = {name: np.empty_like(values) for name, values in expected.items()}
    program = Program(recorder, [recorder.columns[n] for n in found], [recorder.columns["whole"]])
    [[total, magnitude]] = program.run(1_000, columns.__getitem__, list(found.values())).tolist()
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, err_msg=name)
    assert total == expected["whole"].sum()
    assert magnitude == abs(expected["whole"]).sum()


def test_outputs_may_overwrite_the_inputs_that_they_swap():
    columns = {"x": np.arange(600.0), "y": -np.arange(600.0)}
    recorder = Recorder({"x": True, "y": True})
    program = Program(recorder, [recorder.columns["y"], recorder.columns["x"]])
    program.run(600, columns.__getitem__, [columns["x"], columns["y"]])
    assert (columns["x"][-1], columns["y"][-1]) == (-599, 599)
