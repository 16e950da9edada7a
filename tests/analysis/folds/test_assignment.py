"""Which rows go to which fold."""

from datetime import date, time
from decimal import Decimal
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqltree.engines.folds import FoldAssignment
from sqltree.engines.resources import Resources
from sqltree.engines.selection import open_engine
from sqltree.sources import open_source
from sqltree.training.counted_rows import Labels
from tests.support.versions import writable

ROWS = 2_000
KINDS = {
    "float": pa.array([0.0, -0.0, 0.1, -0.1, 5e-324, 1e-300, 1e308, np.inf, -np.inf, np.nan, None]),
    "float32": pa.array([0.1, 0.2, 3e38, None], pa.float32()),
    "integer": pa.array([0, -1, 2**31 - 1, 2**63 - 1, -(2**63), None]),
    "unsigned": pa.array([0, 7, 2**64 - 1], pa.uint64()),
    "decimal": pa.array([Decimal("-1.25"), Decimal("3.5"), None]),
    "wide": pa.array([Decimal(10**36) / 7, -Decimal(10**35)], pa.decimal128(38, 1)),
    "boolean": pa.array([True, False, None]),
    "text": pa.array(["", "a", "é", "😀", "a\0", *(f"{'x' * 9}{c}{'x' * 9}" for c in "aBé"), None]),
    "date": pa.array([date(1, 1, 1), date(2024, 2, 29), None]),
    "time": pa.array([time(0), time(1, 2, 3, 4), None]),
    "instant": pa.array([-1, 0, 1_700_000_000_123_456_789], pa.timestamp("ns", "Asia/Tokyo")),
}


@pytest.fixture
def folds_of(tmp_path):
    """Each fold's rows as sorted text, from the named columns."""

    def assignment(data, backend="duckdb", seed=0, names=None, memory=None):
        source = open_source(data)
        [target] = [field for field in source.fields if field.name == "y"]
        assignment = FoldAssignment.from_fields(
            source.fields, Labels(target, None, True), seed, [1 / 3, 2 / 3]
        )
        directory = Path(mkdtemp(dir=tmp_path))
        paths = [directory / f"{fold}.parquet" for fold in range(3)]
        with open_engine(backend, Resources(memory)) as engine:
            engine.write_folds(source, assignment, paths)
        frames = (pq.read_table(path, columns=names or ["y"]).to_pylist() for path in paths)
        return [sorted(tuple(row.values()) for row in frame) for frame in frames]

    return assignment


def drawn(kinds, labels):
    random = np.random.default_rng(0)
    columns = {kind: KINDS[kind].take(random.integers(0, len(KINDS[kind]), ROWS)) for kind in kinds}
    return writable(pa.table(columns | {"y": random.integers(0, labels, ROWS)}))


@pytest.mark.parametrize("kind", KINDS)
def test_backends_agree_on_every_kind_in_any_order(folds_of, kind):
    table = drawn([kind], labels=50)
    assert folds_of(table) == folds_of(table[::-1], "polars")


def test_a_wide_table_is_planned_without_the_search_that_grows_with_its_square(folds_of, caplog):
    columns = np.random.default_rng(0).random((60, 50))
    table = pa.table({f"x{i}": column for i, column in enumerate(columns)} | {"y": range(50)})
    with caplog.at_level("DEBUG", "sqltree.sql"):
        assert folds_of(table) == folds_of(table, "polars")
    assert "SET disabled_optimizers = 'common_subexpressions" in caplog.text


def test_rows_that_collide_are_told_apart_by_their_values(folds_of):
    table = pa.table(
        {"text": [f"{'x' * 9}{i % 700}é{'x' * 9}" for i in range(ROWS)], "y": [0] * ROWS}
    )
    folds = folds_of(table, names=["text"])
    assert folds == folds_of(table[::-1], names=["text"])
    assert folds == folds_of(table[::-1], "polars", names=["text"])


def test_layout_and_units_do_not_matter(folds_of, backend, tmp_path):
    instants = pa.array(np.arange(ROWS) * 10**9, pa.timestamp("us"))
    table = drawn(["text", "decimal", "float32"], labels=ROWS).append_column("at", instants)
    table = table.add_column(0, "part", pa.array(np.arange(ROWS) % 3))
    other = table.set_column(2, "decimal", table["decimal"].cast(pa.decimal128(30, 9)))
    other = other.set_column(5, "at", instants.cast(pa.timestamp("ns")))
    pq.write_to_dataset(other[::-1], tmp_path / "parts", partition_cols=["part"])
    assert folds_of(tmp_path / "parts", backend) == folds_of(table)


@pytest.mark.filterwarnings("ignore:Polars cannot enforce")
def test_buckets_and_chunks_do_not_matter(folds_of):
    values = np.maximum(np.arange(300_000) - 200_000, 0)
    table = pa.table({"x": values % 7, "y": values})
    assert folds_of(table.to_reader(), "polars", memory=16 * 10**6) == folds_of(table)


def test_copies_are_drawn_independently(folds_of, backend):
    folds = folds_of(pa.table({"y": np.arange(3_000).repeat(2)}), backend)
    assert [len(fold) for fold in folds] == pytest.approx([2_000] * 3, abs=120)
    together = sum(len(fold) - len(set(fold)) for fold in folds)
    assert together == pytest.approx(1_000, abs=90)


def test_seeds_and_neighbouring_values_are_independent(folds_of):
    table = pa.table({"y": np.arange(6_000)})
    first, second = ({y for (y,) in folds_of(table, seed=seed)[0]} for seed in (0, 1))
    assert len(first & second) == pytest.approx(6_000 / 9, abs=85)
    assert len(first & {y + 1 for y in first}) == pytest.approx(6_000 / 9, abs=100)
