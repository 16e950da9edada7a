"""The walk over arrays against the plain walk, bit for bit."""

import gc
import math
import pickle
import random
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import sqltree
from sqltree.model import flat_model, record_scoring
from sqltree.model.columns import Feature, Kind, Pair
from sqltree.model.model import Target
from sqltree.model.outputs import exposure_outputs, leaf_output, score_outputs
from sqltree.model.records import numbers_of
from sqltree.model.tree import CategorySplit, MissingSplit, ThresholdSplit
from sqltree.model.values import to_text
from tests.support import imported
from tests.support.ensembles import KINDS, estimator_of, forest_of, random_ensemble, random_rows
from tests.support.random_models import (
    ARROW_TYPES,
    FEATURES,
    REGRESSION,
    model_of,
    probe_column,
    random_model,
)

pytestmark = pytest.mark.filterwarnings("ignore:column .* (is missing in every row|another scale)")


def is_laid_out(model):
    return record_scoring._usage_of(model).walk is not None


def assert_same_as_plain_walk(model, records):
    """In one long list, in a short one, and one at a time."""
    leaves = [leaf_output(model, tree) for tree in range(len(model.trees))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record_scoring, "_MIN_PATHS", 1)
        record_scoring._usage_of(model).paths_left = 0
        for outputs in (leaves, [*score_outputs(model), *exposure_outputs(model)]):
            for some in (records, records[:3], *([record] for record in records[:40])):
                found = record_scoring.score_records(model, some, outputs)
                expected = np.array(numbers_of(model, some, outputs))
                assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
                assert found.tobytes() == expected.tobytes()
    assert is_laid_out(model)


def probes(kind, number_types):
    if kind.is_number:
        return [value for each in number_types for value in probe_column(kind, each).to_pylist()]
    column = probe_column(kind, ARROW_TYPES[kind])
    if not kind.has_clock:
        return column.to_pylist()
    return [None if n is None else to_text(n, kind) for n in column.cast(pa.int64()).to_pylist()]


def probe_records(seed, features, number_types, rows=150):
    rng = random.Random(seed)
    values = {feature.name: probes(feature.kind, number_types) for feature in features}
    return [{name: rng.choice(each) for name, each in values.items()} for _ in range(rows)]


def random_forest(seed, features):
    trees = tuple(random_model(seed * 10 + tree, features).trees[0] for tree in range(8))
    return replace(random_model(0, features), estimator="RandomForestRegressor", trees=trees)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "types", [[pa.float64()], [pa.int64()], [pa.float32(), pa.int64(), pa.decimal128(38, 3)]]
)
def test_every_kind_of_column_and_number(seed, types):
    model = random_forest(seed, FEATURES)
    assert_same_as_plain_walk(model, probe_records(seed, FEATURES, types))


def test_pairs():
    columns = [Feature(str(kind), kind) for kind in Kind if kind.is_number]
    pairs = [Pair(0, "+", 1), Pair(1, "-", 2)]
    features = [*columns, *(Feature(str(pair), Kind.FLOAT, pair=pair) for pair in pairs)]
    records = probe_records(0, columns, [pa.float64(), pa.int64(), pa.decimal128(38, 3)])
    assert_same_as_plain_walk(random_forest(0, features), records)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("trees", [3, 15, 48, 258])
def test_the_order_of_additions(kind, trees):
    model = random_ensemble(kind, trees, depth=2)
    assert_same_as_plain_walk(model, random_rows(8).to_pylist())


@pytest.mark.parametrize("kind", ["forest-three", "boosting-three"])
def test_many_classes(kind):
    model = random_ensemble(kind, 40, target=Target("y", Kind.INTEGER, tuple(range(20))))
    assert_same_as_plain_walk(model, random_rows(10).to_pylist())


@pytest.mark.parametrize("kind", KINDS)
def test_a_record_alone_has_the_bits_that_it_has_in_a_table(kind):
    estimator, table = estimator_of(random_ensemble(kind), backend="duckdb"), random_rows(200)
    predict = estimator.predict_proba if estimator.model_.is_classifier else estimator.predict
    alone = np.concatenate([predict(record) for record in table.to_pylist()])
    assert alone.tobytes() == predict(table).tobytes()


def test_several_blocks(monkeypatch):
    monkeypatch.setattr(record_scoring, "_BLOCK_CELLS", 18 * 7)
    assert_same_as_plain_walk(random_ensemble("boosting-three"), random_rows(50).to_pylist())


def test_an_exposure():
    model = random_ensemble("boosting-regression")
    exposure = Feature("years", Kind.FLOAT, is_exposure=True)
    years = [0.5, 2, None, Decimal("0.1"), -1.0]
    records = [row | {"years": years[row["id"] % 5]} for row in random_rows().to_pylist()]
    assert_same_as_plain_walk(replace(model, features=(*model.features, exposure)), records)


def test_a_very_deep_tree():
    steps = [item for n in range(1500) for item in (ThresholdSplit(0, n, False), (n / 7,))]
    model = model_of([Feature("x", Kind.INTEGER)], [*steps, (-1.0,)])
    assert_same_as_plain_walk(model, [{"x": x} for x in (0, 7, 8, 9, 700, 1499, 1500, None)])


def test_trees_without_a_split():
    assert_same_as_plain_walk(forest_of([[(-0.0,)]] * 20, REGRESSION), [{}] * 40)


def test_splits_that_list_a_few_of_many_categories():
    names = [f"c{n:04}" for n in range(2000)]
    splits = [CategorySplit(0, tuple(names), True, False), MissingSplit(0)]
    splits += [CategorySplit(0, (names[n], names[-n]), n % 2 == 0, n % 3 == 0) for n in range(1, 9)]
    trees = [[split, (0.0,), (math.sqrt(at + 1),)] for at, split in enumerate(splits)]
    model = forest_of(trees, REGRESSION, (Feature("x", Kind.STRING, True),))
    values = [None, "unseen", *names[:10], *names[-10:]]
    assert_same_as_plain_walk(model, [{"x": value} for value in values])


@pytest.mark.parametrize("categories", [(3, 4), (2**53, 2**53 + 1)])
def test_a_double_is_every_category_that_rounds_to_it(categories):
    trees = [[CategorySplit(0, (each,), True, False), (0.0,), (1.0,)] for each in categories]
    model = forest_of(trees, REGRESSION, (Feature("x", Kind.INTEGER, True),))
    values = [*categories, *map(float, categories), *map(Decimal, categories), 3.5, None]
    assert_same_as_plain_walk(model, [{"x": value} for value in values])


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_an_imported_model(zero_as_missing):
    lightgbm = pytest.importorskip("lightgbm")
    X, signal = imported.frame()
    theirs = lightgbm.LGBMRegressor(
        n_estimators=20, zero_as_missing=zero_as_missing, n_jobs=1, verbosity=-1
    )
    model = sqltree.from_lightgbm(theirs.fit(X, signal)).model_
    records = X[:60].to_dict("records")
    floats = list(X.select_dtypes("float"))
    records += [records[0] | dict.fromkeys(floats, value) for value in imported.SPECIAL]
    assert_same_as_plain_walk(model, records)


def test_the_compiled_loops_read_the_same_layout():
    traversal = pytest.importorskip("sqltree.engines.native.traversal")
    assert (traversal.NODE_SIZE, traversal.LISTED) == (flat_model.NODE_SIZE, flat_model.LISTED)


def test_arrays_are_laid_out_only_once_they_pay():
    estimator = estimator_of(random_ensemble("boosting-binary"))
    records = random_rows().to_pylist()
    first, pickled = estimator.predict_proba(records[0]), pickle.dumps(estimator)
    assert not is_laid_out(estimator.model_)
    for _ in range(10):
        assert estimator.predict_proba(records[0]).tobytes() == first.tobytes()
    assert is_laid_out(estimator.model_)
    assert pickle.dumps(estimator) == pickled
    assert estimator.predict_proba([]).shape == (0, 2)
    model = weakref.ref(estimator.model_)
    del estimator
    gc.collect()
    assert model() is None


def test_threads_share_a_model():
    records = random_rows(200).to_pylist()
    model = random_ensemble("boosting-three")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(estimator_of(model).decision_function, records))
    assert np.concatenate(found).tolist() == numbers_of(model, records, score_outputs(model))


def test_records_need_neither_numba_nor_arrow(tmp_path):
    estimator_of(random_ensemble("boosting-binary")).save(path := tmp_path / "model.json")
    program = f"""
import sys, sqltree
sqltree.load({str(path)!r}).predict({random_rows().to_pylist()!r})
assert not {{"numba", "pyarrow"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
